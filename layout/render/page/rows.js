// The rows of a block: an offset, the bytes, and the field that they belong to.

import { classes, h, toggle } from "./dom.js";
import { FOLDED, HIGHLIGHTS_ONLY, UNFOLDED } from "./fitting.js";
import { range } from "./geometry.js";
import { pointable } from "./pointing.js";
import { counted } from "./text.js";
import { bitsOf } from "./timeline.js";

const LINES_NEVER_FOLDED = 8;
/** @param {string} text */
const arrowed = (text) => text.replace("->", "→");
/** A long name may wrap between its words. @param {string} name */
const breakable = (name) => name.split(/(?<=[_:])(?=[a-z])/i).map((part) => [part, h("wbr")]);
/** @type {Record<string, string>} */
const STATES = {
  dead: "Not in use: it keeps whatever was last written there.",
  unwritten: "Nothing has been written there yet.",
  padding: "Bytes that no field uses, left so that the next field is aligned.",
  gone: "Its block has been freed.",
};

/** @param {View} view @param {Look} version */
export function drawRows(view, version) {
  // A line is one field; or one byte, with all the bit-fields in it.
  const lines = [...Map.groupBy(version.rows, (row) => row.start).values()];
  const key = `rows ${version.number}`;
  const isLong = lines.length > (view.folding === FOLDED ? LINES_NEVER_FOLDED : 0);
  const folds = view.folding > UNFOLDED && version.isHighlight && isLong && !view.opened.get(key);
  /** @param {Row} row */
  const isOutline = (row) =>
    view.folding === FOLDED && version.headIsHighlight && (row.role || row.target);
  /** @param {Row[]} line */
  const isKept = (line) =>
    !folds || line.some((row) => version.highlights.has(row) || isOutline(row));
  const kept = lines.filter(isKept);
  let current = "";
  const drawn = kept.map((line) => {
    const group = line[0].path.match(/^([^.]+)\./)?.[1];
    const starts = group && group !== current;
    if (line[0].state !== "padding") current = group;
    return [starts && h("div.group", {}, group), drawLine(view, version, line, group, folds)];
  });
  const left = lines.length - kept.length;
  return [drawn, left > 0 && toggle(view, "unfold", key, false, `${counted(left, "other row")}`)];
}

/** @param {View} view @param {Look} version @param {Row[]} line
 * @param {string} group @param {boolean} folds
 */
function drawLine(view, version, line, group, folds) {
  const [row] = line;
  const { old, differs, marksAt, freed } = version;
  const isFlags = row.kind === "bit";
  const changed = line.some(differs);
  const was = changed && !isFlags && old.rows.find((each) => each.bit === row.bit)?.value;
  const state = freed ? "gone" : row.state;
  const marks = marksAt(row.start);

  const bytes = range(row.stop - row.start).map((i) => {
    const at = row.start + i;
    const isChanged = changed && old.bytes[at] !== version.bytes[at];
    return h(
      `span.byte.${state}.${marksAt(at).join(".")}.${classes({ changed: isChanged })}`,
      { "data-offset": at, style: i ? {} : { "grid-column-start": (at % 8) + 1 } },
      version.bytes[at].toString(16).padStart(2, "0"),
    );
  });

  const key = `${version.number}:${row.start}`;
  const hasBits = (isFlags || row.kind === "word") && state === "live";
  const open = hasBits && (view.opened.get(key) ?? startsOpen(view, version, line));
  const set = line.filter(
    (each) => isFlags && each.state === "live" && bitsOf(each, version.bytes),
  );
  const label = h(
    "span.label",
    {},
    h("span.name", {}, isFlags ? "flags" : row.role || breakable(row.path.split(".").at(-1))),
    !freed && !isFlags && row.value && h("span.value", {}, breakable(arrowed(row.value))),
    ["dead", "unwritten"].includes(state) && h("span.note", {}, state),
    was && was !== row.value && h("span.was", {}, `was ${arrowed(was)}`),
    marks.map((mark) => h(`span.mark.${mark}`, {}, mark === "source" ? "from" : "to")),
    hasBits && toggle(view, "open-bits", key, open, "bits"),
    hasBits &&
      isFlags &&
      !open &&
      h("span.note", {}, breakable(set.map((each) => each.path).join(", ") || "none set")),
  );
  const highlight = line.some((each) => version.highlights.has(each));
  const named = !(isFlags && open) && line.some((each) => version.named.includes(each));
  const node = h(
    `div.row.${state}.${classes({ touched: changed, member: group, highlight, named })}`,
    {
      "data-field": isFlags ? undefined : row.path,
      "data-target": (!freed && row.target) || undefined,
    },
    h("span.offset", {}, row.start),
    h(`span.bytes.${marks.join(".")}`, {}, bytes),
    label,
  );
  const about = isFlags
    ? { path: "flags", doc: "one byte that several small fields share. Open its bits to see them" }
    : row;
  const flags =
    folds && !view.opened.get(key) ? line.filter((each) => version.highlights.has(each)) : line;
  return [
    explained(view, node, about, state),
    open &&
      h(
        "div.bits",
        {},
        isFlags ? flags.map((each) => drawFlag(view, version, each)) : drawWord(row, version),
      ),
  ];
}

/** @param {View} view @param {HTMLElement} node
 * @param {{path: string, doc: string}} field @param {string} state
 */
function explained(view, node, { path, doc }, state) {
  node.tabIndex = 0;
  const text = () => [
    h("b", {}, path),
    doc ? `: ${doc}. ` : ": ",
    STATES[state] ?? (!doc && "bytes of data."),
  ];
  return pointable(view, node, () => ({ lit: [node], text: text() }));
}

/** Bits start out open in a lone SymInt, for a flag that matters now, and where a tag was stored.
 * @param {View} view @param {Look} version @param {Row[]} line
 */
function startsOpen(view, version, line) {
  if (line[0].kind === "bit") return line.some((row) => version.highlights.has(row));
  if (view.folding === HIGHLIGHTS_ONLY) return false;
  return version.block.kind === "SymInt" || (!!line[0].target && version.differs(line[0]));
}

/** @param {View} view @param {Look} version @param {Row} row */
function drawFlag(view, version, row) {
  const digits = bitsOf(row, version.bytes).toString(2).padStart(row.width, "0");
  const pattern = digits.padEnd(row.width + (row.bit & 7), "·").padStart(8, "·");
  const marks = { highlight: version.highlights.has(row), named: version.named.includes(row) };
  const node = h(
    `div.flag.${row.state}.${classes(marks)}`,
    { "data-field": row.path },
    h(`span.pattern.${classes({ changed: version.differs(row) })}`, {}, pattern),
    h("span.name", {}, row.path),
    h("span.value", {}, row.value),
  );
  return explained(view, node, row, row.state);
}

/** A SymInt's 64 bits, highest first. @param {Row} row @param {Look} version */
function drawWord(row, version) {
  const digits = bitsOf(row, version.bytes).toString(2).padStart(64, "0");
  const isPointer = digits.startsWith("10");
  const top = isPointer ? version.block.tag.length : 2;
  const spaced = digits.match(/.{8}/g).join(" ");
  const meaning = isPointer ? "the tag; the rest is an address" : "not 10, so this is an integer";
  return [
    h("div.word", {}, h("b", {}, spaced.slice(0, top)), spaced.slice(top)),
    h("div.note", {}, `top bits ${digits.slice(0, top)}: ${meaning}`),
  ];
}
