// The picture: a card for each memory, with its tensors' grids over its own flat run of elements.

import { drawElement, drawStorage, fold, shade, valuesIn, writtenIn } from "./cells.js";
import { around, classes, find, findAll, h, present } from "./dom.js";
import { FOLDED, foremost, overflows, reveal, revealInPane, revealSideways } from "./fitting.js";
import { indicesOf } from "./geometry.js";
import { walkable } from "./pointing.js";
import { tuple } from "./text.js";
import { bitsOf } from "./timeline.js";

const [CARDS_SHOWN, TENSORS_SHOWN] = [8, 6];
/** Laying out cells is what a step spends its time on, so more than this are not tried twice. */
const CELLS_THAT_MAY_FIT = 400;
const HIT = ":is(.changed, .written)";
const SCALES = [2, 1.6, 1.3, 1];
/** @type {Record<string, string>} */
const ORDERS = {
  is_contiguous_: "contiguous",
  is_channels_last_contiguous_: "channels-last",
  is_channels_last_3d_contiguous_: "channels-last 3d",
};

/** @param {View} view */
export function drawPicture(view) {
  const { about } = view.step;
  /** @type {Map<number, Tensor>} */
  const tensors = new Map();
  for (const tensor of view.tensors.toSorted((a, b) => a.block - b.block || a.step - b.step)) {
    const { name, labels = [] } = tensors.get(tensor.block) ?? tensor;
    tensors.set(tensor.block, { ...tensor, name, labels: [...labels, tensor.label] });
  }
  if (!tensors.size) return h("p.nothing", {}, "No tensor has a name at this step.");
  // When a tensor loses its last name, the subject is whatever else uses its storage.
  const left = view.earlier.find((tensor) => tensor.block === about[0])?.storage ?? undefined;
  const subject =
    tensors.get(about.find((number) => tensors.has(number))) ??
    [...tensors.values()].find((tensor) => tensor.storage === left);
  /** @param {Tensor} tensor */
  const interest = (tensor) =>
    tensor === subject ? Infinity : tensor.step + (about.includes(tensor.block) ? 1e9 : 0);
  // A storage's data can move, and then its latest tensor knows where to.
  const latest = view.tensors.toSorted((a, b) => a.step - b.step);
  const memories = new Map(latest.map((tensor) => [tensor.storage, tensor.memory]));
  const cards = Map.groupBy(tensors.values(), (tensor) => memories.get(tensor.storage) ?? tensor);
  const [shown, more] = foremost(view, "storages", [...cards.values()], CARDS_SHOWN, (sharers) =>
    Math.max(...sharers.map(interest)),
  );
  return h(
    `div.picture.${classes({ "one-family": view.families < 2 })}`,
    {},
    shown.map((sharers) => drawCard(view, sharers, subject, interest)),
    more,
  );
}

/** @param {View} view @param {Tensor[]} tensors @param {Tensor} subject
 * @param {(tensor: Tensor) => number} interest
 */
function drawCard(view, tensors, subject, interest) {
  const storages = present([...new Set(tensors.map((tensor) => tensor.storage))]);
  const placed = tensors.filter((tensor) => tensor.shape.drawn && !tensor.freed);
  // The memory is drawn in the dtype of the tensor under discussion.
  const lead = placed.includes(subject) ? subject : (placed[0] ?? tensors[0]);
  const lengths = [lead, ...placed].map(({ shape }) => (shape.drawn ? BigInt(shape.nbytes) : 0n));
  const before = view.earlier.filter((each) => storages.includes(each.storage) && each.shape.drawn);
  /** @type {Card} */
  const card = {
    ...{ view, storages, subject, placed, lead },
    nbytes: lengths.reduce((most, length) => (length > most ? length : most)),
    values: valuesIn(placed),
    earlier: valuesIn(before),
    written: writtenIn(placed.filter((tensor) => tensor.step >= view.step.scene)),
    cells: [],
  };
  const [shown, more] = foremost(view, `tensors ${storages[0]}`, tensors, TENSORS_SHOWN, interest);
  const figures = shown.map((tensor) => drawTensor(card, tensor));
  const freed = tensors.every(
    (each) => each.freed && (view.memory.get(each.storage)?.freed ?? true),
  );
  const strip = storages.length > 0 && drawStorage(card, freed);
  const chars = Math.max(1, ...card.cells.map((cell) => cell.chars));
  return h(
    `section.card.${shade(card)}.${classes({ freed })}`,
    { "data-storage": storages[0], "data-family": lead.family, style: { "--chars": chars } },
    h("div.figures", {}, figures, more),
    strip,
  );
}

/** @param {Card} card @param {Tensor} tensor */
function drawTensor(card, tensor) {
  const { shape, block, freed, labels } = tensor;
  const { rows = [], bytes } = card.view.memory.get(block) ?? {};
  const orders = rows.filter((row) => ORDERS[row.path] && bitsOf(row, bytes));
  const about = [
    ...shape.about,
    shape.drawn && (orders.map((row) => ORDERS[row.path]).join(" and ") || "not contiguous"),
  ];
  const facts = {
    sizes: shape.sized && tuple(shape.sizes),
    strides: shape.strides.length && tuple(shape.strides),
    offset: shape.offset !== "0" && shape.offset,
    version: tensor.version,
    storage: card.storages.length > 1 && `#${tensor.storage}`,
  };
  /** @param {[string, Children]} fact */
  const fact = ([name, value]) => !!value && h("span", {}, `${name} `, h("b", {}, value));
  const mentioned = card.view.step.about.includes(block);
  return h(
    `figure.tensor.${classes({ subject: tensor === card.subject, mentioned, freed })}`,
    { "data-tensor": block },
    h(
      "figcaption",
      {},
      h("b.names", {}, labels.join(", ")),
      freed ? h("span.badge", {}, "freed") : h("span.about", {}, present(about).join(", ")),
      !freed && h("div.facts", {}, Object.entries(facts).map(fact)),
    ),
    !freed && shape.drawn && drawGrid(card, tensor),
    !freed && shape.note && h("p.caption", {}, shape.note),
  );
}

/** The last two dimensions make a table, and there is one table for each index of the others.
 * @param {Card} card @param {Tensor} tensor
 */
function drawGrid(card, tensor) {
  const { geometry, drawn, start } = tensor.shape;
  if (drawn.includes(0)) return h("p.caption", {}, "It has no elements.");
  const count = drawn.reduce((product, size) => product * size, 1);
  const folded = fold(card.view, `grid ${tensor.block}`, [tensor], count);
  if (folded) return folded;
  const [outer, inner] = [drawn.slice(0, -2), drawn.slice(-2)];
  const tables = indicesOf(outer, start).map((lead) => {
    const cells = indicesOf(inner, start.slice(-2)).map((rest) =>
      drawElement(card, tensor, [...lead, ...rest]),
    );
    const style = { "--columns": inner.at(-1) ?? 1 };
    return h(
      "div",
      {},
      lead.length > 0 && h("div.caption", {}, `[${lead.join(", ")}]`),
      h(`div.cells.${inner.length === 2 ? "matrix" : ""}`, { style }, cells),
    );
  });
  const slices = drawn.map((size, dim) =>
    size < geometry.sizes[dim] ? `${start[dim] || ""}:${(start[dim] ?? 0) + size}` : ":",
  );
  const part = `${start.length ? "the part" : "the corner"} [${slices.join(", ")}]`;
  return [
    slices.some((each) => each !== ":") && h("p.caption", {}, `Only ${part} is drawn.`),
    walkable(card.view, h("div.slices", {}, tables)),
  ];
}

/** Draw as large as will fit, and bring what the step is about into view.
 * @param {HTMLElement} pane @param {(folding: number) => void} refold @param {number} largest
 */
export function arrangePicture(pane, refold, largest) {
  /** @param {number} scale */
  const fitsAt = (scale) => {
    pane.style.setProperty("--scale", `${scale}`);
    return ![pane, ...findAll(pane, ".slices, .strip")].some(overflows);
  };
  const mayFit = () => pane.querySelectorAll(".cell").length <= CELLS_THAT_MAY_FIT && fitsAt(1);
  pane.classList.remove("crowded");
  if (!mayFit()) refold(FOLDED);
  if (mayFit()) SCALES.filter((scale) => scale <= largest).some(fitsAt);
  else {
    pane.style.setProperty("--scale", "0.85");
    pane.classList.add("crowded");
  }
  const subject = find(pane, ".tensor.subject");
  if (!subject) return;
  const card = around(subject, ".card");
  const mentioned = findAll(pane, ".tensor.mentioned").map((node) => around(node, ".card"));
  const covered = find(card, ".storage")?.offsetHeight;
  reveal(pane, mentioned) || reveal(pane, card) || reveal(pane, subject, 0, covered);
  const stored = find(card, `.stored${HIT}`) ?? find(card, ".stored.reached");
  if (stored) reveal(stored.parentElement, stored);
  for (const grid of findAll(card, ".slices")) revealSideways(grid, find(grid, HIT));
  const changed = find(subject, HIT);
  if (changed) revealInPane(changed);
}
