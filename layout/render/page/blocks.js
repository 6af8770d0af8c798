// Blocks as boxes of bytes, a row to a field.

const BLOCKS_SHOWN = 24;
const ROWS_THAT_FIT = 34;
const ROOTS = ["TensorImpl", "bytes"];
const arrowed = (text) => text.replace("->", "→");

/** `view` has the step, the memory, what the reader has opened, and `redraw`. */
function drawBlocks(view) {
  const { step, memory, opened } = view;
  const all = [...memory.values()];
  const active = new Set(all.filter((version) => version.step >= step.scene));
  if (step.source && memory.has(step.source[0])) active.add(memory.get(step.source[0]));
  for (const version of [...active]) {
    const spilled = memory.get(rowOf(version, "outOfLineStorage_")?.target);
    if (spilled) active.add(spilled);
  }
  const fits = all.reduce((sum, version) => sum + version.rows.length, 0) <= ROWS_THAT_FIT;
  const recent = all.sort((a, b) => active.has(b) - active.has(a) || b.step - a.step);
  const shown = opened.get("all") ? recent : recent.slice(0, BLOCKS_SHOWN);
  const columns = [[], []];
  for (const version of shown.sort((a, b) => a.block.number - b.block.number)) {
    const { kind, segment, variable } = version.block;
    const isRoot = ROOTS.includes(kind) || segment === "stack" || variable;
    const justFreed = version.step === step.index && step.op !== "line";
    const open = version.freed ? justFreed : fits || active.has(version);
    columns[isRoot || (!segment && version.block.number === 1) ? 0 : 1].push(
      drawBlock(view, version, open),
    );
  }
  if (all.length > BLOCKS_SHOWN) {
    const hidden = all.length - BLOCKS_SHOWN;
    const label = opened.get("all") ? "Show only recent blocks" : `Show ${hidden} older blocks`;
    columns[0].push(toggle(view, "more", "all", !!opened.get("all"), label));
  }
  return columns.map((column) => h("div.column", {}, column));
}

function toggle(view, name, key, open, ...children) {
  const onclick = () => {
    view.opened.set(key, !open);
    view.redraw();
  };
  return h(
    `button.${name}`,
    { type: "button", "aria-expanded": open, "data-key": key, onclick },
    children,
  );
}

function drawBlock(view, version, openByDefault) {
  const { block, freed, shape } = version;
  const open = view.opened.get(`${block.number}`) ?? openByDefault;
  const isNew = !version.old && version.step === view.step.index && view.step.op !== "snapshot";
  const about = [
    `${block.nbytes} bytes`,
    block.segment === "heap" ? "" : block.segment,
    view.releases.size > 1 && `torch ${block.release}`,
    view.realAddresses && `at ${block.address}`,
    !open && shape && `${tuple(shape.sizes)} by ${tuple(shape.strides)}`,
  ];
  const head = toggle(
    view,
    "head",
    `${block.number}`,
    open,
    h("b", {}, `#${block.number} ${block.kind}`),
    block.variable && h("code.variable", {}, block.variable),
    (freed || isNew) && h("span.badge", {}, freed ? "freed" : "new"),
    h("span.about", {}, about.filter(Boolean).join(", ")),
  );
  const rest = block.nbytes - block.kept;
  return h(
    `section.block.${freed ? "freed" : ""}.${isNew ? "news" : ""}`,
    { "data-block": block.number },
    head,
    open && drawRows(view, version),
    open && rest > 0 && h("div.rest", {}, `and ${rest} bytes that are not shown`),
  );
}

function drawRows(view, version) {
  const lines = [];
  for (const row of version.rows) {
    const last = lines.at(-1);
    if (row.kind === "bit" && last?.[0].start === row.start) last.push(row);
    else lines.push([row]);
  }
  const groupOf = (line) => line?.[0].path.match(/^([^.]+)\./)?.[1];
  let current;
  return lines.map((line) => {
    const group = line[0].state === "padding" ? undefined : groupOf(line);
    const starts = group && group !== current;
    if (line[0].state !== "padding") current = group;
    return [starts && h("div.group", {}, group), drawLine(view, version, line, group)];
  });
}

/** One field; or one byte, with all the bit-fields in it. */
function drawLine(view, version, line, group) {
  const [row] = line;
  const isFlags = row.kind === "bit";
  const old = version.step === view.step.index && !version.freed ? version.old : undefined;
  const differs = (each, from) =>
    !!from && bitsOf(each, from.bytes) !== bitsOf(each, version.bytes);
  const changed = line.some((each) => differs(each, old));
  const was = changed && !isFlags && old.rows.find((each) => each.bit === row.bit);
  const within = (span, at) =>
    span?.[0] === version.block.number && at >= span[1] && at < span[1] + span[2];
  const marks = (at) =>
    [within(view.step.source, at) && "source", within(view.step.dest, at) && "dest"].filter(
      Boolean,
    );
  const state = version.freed ? "gone" : row.state;

  const bytes = range(row.stop - row.start).map((i) => {
    const at = row.start + i;
    const classes = [state, old && old.bytes[at] !== version.bytes[at] && "changed", ...marks(at)];
    const byte = h(`span.byte.${classes.filter(Boolean).join(".")}`, { "data-offset": at });
    byte.append(version.bytes[at].toString(16).padStart(2, "0"));
    if (!i) byte.style.gridColumnStart = (at % 8) + 1;
    return byte;
  });

  const name = isFlags ? "flags" : row.path.split(".").at(-1);
  const value = version.freed || isFlags ? "" : row.value;
  const set = line.filter((each) => each.state === "live" && bitsOf(each, version.bytes));
  const key = `${version.block.number}:${row.start}`;
  const hasBits = (isFlags || row.kind === "word") && state === "live";
  const open = hasBits && (view.opened.get(key) ?? invitesALook(view, version, line));

  const label = h(
    "span.label",
    {},
    h("span.name", {}, row.role || name),
    value && h("span.value", {}, arrowed(value)),
    ["dead", "unwritten"].includes(state) && h("span.note", {}, state),
    was && was.value && was.value !== row.value && h("span.was", {}, `was ${arrowed(was.value)}`),
    marks(row.start).map((mark) => h(`span.mark.${mark}`, {}, mark === "source" ? "from" : "to")),
    hasBits && toggle(view, "open-bits", key, open, "bits"),
    isFlags &&
      state === "live" &&
      !open &&
      h("span.note", {}, set.map((each) => each.path).join(", ") || "none set"),
  );
  return [
    h(
      `div.row.${state}.${changed ? "touched" : ""}.${group ? "member" : ""}`,
      {
        title: isFlags ? undefined : [row.path, row.doc].filter(Boolean).join(": "),
        "data-target": (!version.freed && row.target) || undefined,
      },
      h("span.offset", {}, row.start),
      h(`span.bytes.${marks(row.start).join(".")}`, {}, bytes),
      label,
    ),
    open &&
      (isFlags ? drawFlags(line, version, (each) => differs(each, old)) : drawWord(row, version)),
  ];
}

/** Bits start out open in a lone SymInt, and where this scene flipped a flag or stored a tag. */
function invitesALook(view, version, line) {
  if (version.block.kind === "SymInt") return true;
  const before = version.block.versions.findLast((each) => each.step < view.step.scene);
  const flipped =
    before && line.some((row) => bitsOf(row, before.bytes) !== bitsOf(row, version.bytes));
  return !!flipped && (line[0].kind === "bit" || !!line[0].target);
}

function drawFlags(line, version, changed) {
  return h(
    "div.bits",
    {},
    line.map((row) => {
      const digits = bitsOf(row, version.bytes).toString(2).padStart(row.width, "0");
      const pattern = digits.padEnd(row.width + (row.bit & 7), "·").padStart(8, "·");
      return h(
        `div.flag.${row.state}`,
        { title: row.doc },
        h(`span.pattern.${changed(row) ? "changed" : ""}`, {}, pattern),
        h("span.name", {}, row.path),
        h("span.value", {}, row.value),
      );
    }),
  );
}

/** A SymInt's 64 bits, highest first. */
function drawWord(row, version) {
  const digits = bitsOf(row, version.bytes).toString(2).padStart(64, "0");
  const isPointer = digits.startsWith("10");
  const top = isPointer ? version.block.tag.length : 2;
  const spaced = digits.match(/.{8}/g).join(" ");
  const meaning = isPointer ? "the tag; the rest is an address" : "not 10, so this is an integer";
  return h(
    "div.bits",
    {},
    h("div.word", {}, h("b", {}, spaced.slice(0, top)), spaced.slice(top)),
    h("div.note", {}, `top bits ${digits.slice(0, top)}: ${meaning}`),
  );
}
