// The bytes: a box for each block. What the step is about is marked as a `highlight`.

const BLOCKS_SHOWN = 24;
const ROWS_ALL_OPEN = 34;
const ROWS_THAT_MAY_FIT = 120;
const ROOTS = ["TensorImpl", "bytes"];

function drawBlocks(view) {
  const { step, memory, opened } = view;
  const all = [...memory.values()].map((version) => look(view, version));
  if (!all.some((each) => each.isHighlight)) {
    const first = all.find(
      (each) => each.number === view.about.find((number) => memory.has(number)),
    );
    if (first) first.isHighlight = first.headIsHighlight = true;
  }
  const active = new Set([
    ...all
      .filter((each) => each.isHighlight || each.step >= step.scene.start)
      .map((each) => each.number),
    ...view.about.slice(0, 1),
  ]);
  for (const number of [...active]) {
    active.add(
      memory.get(number)?.rows.find((row) => row.path.endsWith("outOfLineStorage_"))?.target,
    );
  }
  const fits = all.reduce((sum, each) => sum + each.rows.length, 0) <= ROWS_ALL_OPEN;
  const most =
    view.folding === HIGHLIGHTS_ONLY ? all.filter((each) => each.isHighlight).length : Infinity;
  const interest = (each) => each.isHighlight * 2e9 + active.has(each.number) * 1e9 + each.step;
  const [shown, more] = foremost(view, "blocks", all, Math.min(most, BLOCKS_SHOWN), interest);
  const columns = [[], []];
  for (const each of shown) {
    const { kind, segment, variable } = each.block;
    const isRoot = ROOTS.includes(kind) || segment === "stack" || variable;
    const wanted = [fits || active.has(each.number), each.isHighlight, each.highlights.size > 0][
      view.folding
    ];
    const open = each.freed
      ? !view.folding && each.step === step.index && step.op !== "line"
      : wanted;
    columns[isRoot || (!segment && each.number === 1) ? 0 : 1].push(drawBlock(view, each, open));
  }
  if (!columns[0].length) columns[0].push(columns[1].shift());
  columns[0].push(more);
  const style = classes({ tight: view.folding === HIGHLIGHTS_ONLY });
  const board = h(
    `div.board.${style}`,
    {},
    columns.map((column) => h("div.column", {}, column)),
  );
  // Arrows need to measure the board, and one that is folded and drawn again never gets that far.
  requestAnimationFrame(() => board.isConnected && drawArrows(board, memory));
  return board;
}

/** A block's version, with how the step bears on it. Narration keeps its scene's changes marked. */
function look(view, version) {
  const { step } = view;
  const { number } = version.block;
  const since = step.speaks ? step.scene.start : step.index;
  const isFresh = version.step >= since && !["snapshot", "start"].includes(step.op);
  const old = isFresh ? versionAt(version.block, since - 1) : undefined;
  const named = view.named.filter((each) => each.block === number).flatMap((each) => each.rows);
  const differs = (row) =>
    !!old && !version.freed && bitsOf(row, old.bytes) !== bitsOf(row, version.bytes);
  const marksAt = (at) =>
    ["source", "dest"].filter((mark) => {
      const [block, offset, nbytes] = step[mark] ?? [];
      return block === number && at >= offset && at < offset + nbytes;
    });
  const isCopied = (row) => range(row.stop - row.start).some((i) => marksAt(row.start + i).length);
  const matters = (row) =>
    step.speaks ? named.includes(row) : named.includes(row) || differs(row) || isCopied(row);
  const highlights = new Set(version.freed ? [] : version.rows.filter(matters));
  const isNew = isFresh && !old;
  const headIsHighlight = !step.speaks && isFresh && (isNew || version.freed || !highlights.size);
  const isHighlight = headIsHighlight || highlights.size > 0;
  return {
    ...version,
    number,
    old,
    named,
    differs,
    marksAt,
    highlights,
    isNew,
    headIsHighlight,
    isHighlight,
  };
}

function drawBlock(view, version, openByDefault) {
  const { block, number, freed, isNew } = version;
  const open = view.opened.get(`block ${number}`) ?? openByDefault;
  const names = view.tensors
    .filter((tensor) => tensor.block === number)
    .map((tensor) => tensor.label);
  const about = [
    counted(block.nbytes, "byte"),
    block.segment === "heap" ? "" : block.segment,
    view.releases.size > 1 && `torch ${block.release}`,
    view.realAddresses && `at ${block.address}`,
  ];
  const variable = names.filter((name) => name !== `#${number}`).join(", ") || block.variable;
  const head = toggle(
    view,
    `head.${classes({ highlight: version.headIsHighlight })}`,
    `block ${number}`,
    open,
    h("b", {}, `#${number} ${block.kind}`),
    variable && h("code.variable", {}, variable),
    (freed || isNew) && h("span.badge", {}, freed ? "freed" : "new"),
    h("span.about", {}, present(about).join(", ")),
  );
  const rest = block.nbytes - block.kept;
  return h(
    `section.block.${classes({ freed, news: isNew })}`,
    { "data-block": number },
    head,
    open && drawRows(view, version),
    open && rest > 0 && h("div.rest", {}, `and ${counted(rest, "byte")} that are not shown`),
  );
}

/** Fold as little as will bring all of the step's highlights into view together. Did they fit? */
function arrangeBlocks(pane, refold) {
  return [UNFOLDED, FOLDED, HIGHLIGHTS_ONLY].some((folding) => {
    if (folding) refold(folding);
    const isCrowded = pane.querySelectorAll(".row").length > ROWS_THAT_MAY_FIT;
    if (isCrowded && folding < HIGHLIGHTS_ONLY) return false;
    const highlights = [...pane.querySelectorAll(".highlight")];
    const blocks = highlights.map((highlight) => highlight.closest(".block"));
    if (reveal(pane, blocks)) return true;
    // A block's title stays at the top of the pane while its rows scroll under it.
    const hasRows = highlights.some((highlight) => !highlight.matches(".head"));
    pane.scrollTop = 0;
    return reveal(pane, highlights, hasRows ? blocks[0].firstChild.offsetHeight : 0);
  });
}
