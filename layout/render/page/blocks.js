// The bytes: a box for each block. What the step is about is marked as a `highlight`.

import { drawArrows } from "./arrows.js";
import { around, classes, find, findAll, h, present, toggle } from "./dom.js";
import { FOLDED, HIGHLIGHTS_ONLY, UNFOLDED, foremost, overflows, reveal } from "./fitting.js";
import { range } from "./geometry.js";
import { drawRows } from "./rows.js";
import { counted } from "./text.js";
import { bitsOf, versionAt } from "./timeline.js";

const BLOCKS_SHOWN = 24;
const ROWS_ALL_OPEN = 34;
const ROWS_THAT_MAY_FIT = 120;
const ROWS_THAT_MAY_FIT_LARGE = 30;
const ROOTS = ["TensorImpl", "bytes"];

/** @param {View} view */
export function drawBlocks(view) {
  const { step, memory } = view;
  const all = [...memory.values()].map((version) => look(view, version));
  if (!all.some((each) => each.isHighlight)) {
    const first = all.find(
      (each) => each.number === step.about.find((number) => memory.has(number)),
    );
    if (first) first.isHighlight = first.headIsHighlight = true;
  }
  const isPointedOut = step.speaks && step.named;
  const active = new Set([
    ...all
      .filter((each) => each.isHighlight || (each.step >= step.scene && !isPointedOut))
      .map((each) => each.number),
    ...step.about.slice(0, 1),
  ]);
  for (const number of [...active]) {
    active.add(
      memory.get(number)?.rows.find((row) => row.path.endsWith("outOfLineStorage_"))?.target,
    );
  }
  const fits = all.reduce((sum, each) => sum + each.rows.length, 0) <= ROWS_ALL_OPEN;
  const most =
    view.folding === HIGHLIGHTS_ONLY ? all.filter((each) => each.isHighlight).length : Infinity;
  /** @param {Look} each */
  const interest = (each) =>
    each.step + (each.isHighlight ? 2e9 : 0) + (active.has(each.number) ? 1e9 : 0);
  const [shown, more] = foremost(view, "blocks", all, Math.min(most, BLOCKS_SHOWN), interest);
  /** @type {HTMLElement[][]} */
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
    columns.map((column) => column.length > 0 && h("div.column", {}, column)),
  );
  // Arrows need to measure the board, and one that is folded and drawn again never gets that far.
  requestAnimationFrame(() => board.isConnected && drawArrows(board, memory));
  return board;
}

/** A block's version, with how the step bears on it. Narration keeps its scene's changes marked.
 * @param {View} view @param {Version} version @returns {Look}
 */
function look(view, version) {
  const { step } = view;
  const { number } = version.block;
  const since = step.speaks ? step.scene : step.index;
  const isFresh = version.step >= since && !["snapshot", "start"].includes(step.op);
  const old = isFresh ? versionAt(version.block, since - 1) : undefined;
  const mentions = (step.named ?? []).filter(([block]) => block === number).map(([, bits]) => bits);
  const named = version.rows.filter((row) => mentions.flat().includes(row.bit));
  const isNamed = mentions.some((bits) => !bits.length);
  /** @param {Row} row */
  const differs = (row) =>
    !!old && !version.freed && bitsOf(row, old.bytes) !== bitsOf(row, version.bytes);
  const spans = Object.entries({ source: step.source, dest: step.dest });
  /** @param {number} at */
  const marksAt = (at) =>
    spans.flatMap(([mark, span]) => {
      const [block, offset, nbytes] = span ?? [];
      return block === number && at >= offset && at < offset + nbytes ? [mark] : [];
    });
  /** @param {Row} row */
  const isCopied = (row) => range(row.stop - row.start).some((i) => marksAt(row.start + i).length);
  /** @param {Row} row */
  const matters = (row) =>
    isNamed || named.includes(row) || (!step.speaks && (differs(row) || isCopied(row)));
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
    isNamed,
    headIsHighlight,
    isHighlight,
  };
}

/** @param {View} view @param {Look} version @param {boolean} openByDefault */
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
    view.data.realAddresses && `at ${block.address}`,
  ];
  const variable = names.filter((name) => name !== `#${number}`).join(", ") || block.variable;
  const head = toggle(
    view,
    `head.${classes({ highlight: version.headIsHighlight, named: version.isNamed })}`,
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

/** Draw large, and fold as little as brings all the highlights into view. Did they fit?
 * @param {HTMLElement} pane @param {(folding: number) => void} refold
 */
export function arrangeBlocks(pane, refold) {
  const rowCount = () => pane.querySelectorAll(".row").length;
  /** bytes.css gives the sizes a meaning only where the window is wide. @param {string} size */
  const resize = (size) => (pane.dataset.size = size);
  /** @param {number} folding */
  function fitsWhen(folding) {
    if (folding) refold(folding);
    if (rowCount() > ROWS_THAT_MAY_FIT && folding < HIGHLIGHTS_ONLY) return false;
    return revealHighlights(pane);
  }
  resize("large");
  const hasWidth = findAll(pane, ".column:has(.row)").length < 2;
  if (hasWidth && rowCount() <= ROWS_THAT_MAY_FIT_LARGE && !overflows(pane)) return true;
  resize("medium");
  if ([UNFOLDED, FOLDED, HIGHLIGHTS_ONLY].some(fitsWhen)) return true;
  resize("small");
  return revealHighlights(pane);
}

/** @param {HTMLElement} pane */
function revealHighlights(pane) {
  const highlights = findAll(pane, ".highlight");
  const blocks = highlights.map((highlight) => around(highlight, ".block"));
  if (reveal(pane, blocks)) return true;
  // A block's title stays at the top of the pane while its rows scroll under it.
  const hasRows = highlights.some((highlight) => !highlight.matches(".head"));
  pane.scrollTop = 0;
  return reveal(pane, highlights, hasRows ? find(blocks[0], ".head").offsetHeight : 0);
}
