// The cells of a card: the elements of its grids, and the places of its storage.

import { classes, h, present, toggle } from "./dom.js";
import { UNFOLDED, reveal } from "./fitting.js";
import { bytesOf, indicesAt, indicesOf, placeOf, placesIn, range } from "./geometry.js";
import { pointable, walkable } from "./pointing.js";
import { counted } from "./text.js";

const CELLS_NEVER_FOLDED = 32;
const WHOLE_STORAGE = 256n;
const HOLDERS_LISTED = 6;
const UNWRITTEN = "?";

/** A byte reads differently through each dtype, and through a view that conjugates or negates.
 * @param {Shape} shape @param {bigint} place
 */
const valueKey = (shape, place, isRaw = false) =>
  `${shape.dtype} ${isRaw ? "" : shape.lazy} ${place}`;

/** The keys of the elements that a tensor's grid has. @param {Shape} shape */
const drawnKeys = (shape) =>
  indicesOf(shape.drawn, shape.start).map((index) => valueKey(shape, placeOf(shape, index)));

/** All that these tensors recorded of their memory, as [brief, exact] texts by `valueKey`.
 * @param {Tensor[]} tensors
 */
export function valuesIn(tensors) {
  /** @type {Card["values"]} */
  const known = new Map();
  /** @type {(key: string, texts: CellText) => void} */
  const keep = (key, texts) => known.set(key, [texts[0], texts.at(-1)]);
  for (const { shape, values, stored } of tensors.toSorted((a, b) => a.step - b.step)) {
    stored?.forEach((texts, place) => keep(valueKey(shape, BigInt(place), true), texts));
    if (values) drawnKeys(shape).forEach((key, i) => keep(key, values[i]));
  }
  return known;
}

/** For each element that these tensors say was written, whether it is known to have changed.
 * @param {Tensor[]} tensors
 */
export function writtenIn(tensors) {
  /** @type {Card["written"]} */
  const known = new Map();
  for (const { shape, written, isCompared } of tensors.filter((each) => each.written.length)) {
    const keys = drawnKeys(shape);
    for (const i of written) known.set(keys[i], isCompared);
  }
  return known;
}

/** A button in place of many cells, if room is short and the step is not about their tensors.
 * @param {View} view @param {string} key @param {Tensor[]} tensors @param {number} count
 */
export function fold(view, key, tensors, count) {
  const { about } = view.step;
  const matters = !about.length || tensors.some((each) => about.includes(each.block));
  const folds =
    view.folding > UNFOLDED && !matters && count > CELLS_NEVER_FOLDED && !view.opened.get(key);
  return folds && toggle(view, "more", key, false, "Show its elements");
}

/** @param {Card} card @param {string} key */
function valueAt(card, key) {
  const [[brief, exact], [, was]] = [card.values.get(key) ?? [], card.earlier.get(key) ?? []];
  if (exact === UNWRITTEN)
    return { brief, marks: { unwritten: true }, remark: "Nothing has been written there yet." };
  const changed = card.written.get(key) || (!!exact && !!was && was !== exact);
  const written = !changed && card.written.has(key);
  const marks = { changed, written, valueless: !exact, rounded: brief !== exact };
  return { brief, exact, marks, remark: changed && was && was !== UNWRITTEN && `It was ${was}.` };
}

/** @type {(tensor: Tensor, index: unknown[]) => string} */
const elementName = (tensor, index) => `${tensor.name}[${index.join(", ") || "()"}]`;

/** @param {Card} card @param {Tensor} tensor @param {number[]} index */
export function drawElement(card, tensor, index) {
  const { shape } = tensor;
  const place = placeOf(shape, index);
  const { brief = `@${place}`, exact, marks, remark } = valueAt(card, valueKey(shape, place));
  const [start, stop] = bytesOf(shape, place);
  const outside = start < 0n || stop > BigInt(shape.nbytes);
  const name = elementName(tensor, index);
  const node = h(
    `span.cell.element.${classes({ outside, ...marks })}`,
    { "data-index": index.join(), "data-place": place, "aria-label": name },
    brief,
  );
  return addCell(card, { node, start, stop, chars: brief.length }, () => {
    const terms = [shape.offset, ...index.map((i, dim) => `${i}×${shape.strides[dim]}`)];
    return [
      h("b", {}, name, exact && ` = ${exact}`),
      ` is at ${terms.join(" + ")} = ${place}, or byte ${start}`,
      outside ? ", outside the storage. " : ". ",
      remark,
    ];
  });
}

/** @param {Card} card @param {boolean} freed */
export function drawStorage(card, freed) {
  const { view, lead, nbytes, placed, storages } = card;
  const length = placed.length ? nbytes / BigInt(lead.shape.itemsize) : 0n;
  let next = 0n;
  /** @param {bigint} place */
  const gapTo = (place) =>
    place > next && h("span.gap", {}, `… ${(place - next).toLocaleString("en")} more`);
  const places = placesToDraw(card, length);
  const size = length > WHOLE_STORAGE ? Infinity : places.length;
  const folded = fold(view, `strip ${storages[0]}`, placed, size);
  const cells = (folded ? [] : places).map((place) => {
    const gap = gapTo(place);
    next = place + 1n;
    return [gap, drawStored(card, place)];
  });
  const about = [
    storages.length > 1 && "over the same memory",
    lead.shape.drawn ? counted(nbytes, "byte") : `${lead.shape.nbytes} bytes`,
    length > 0n && counted(length, "element"),
    !freed && lead.freed && "still in use",
  ];
  return h(
    "div.storage",
    {},
    h(
      "div.title",
      {},
      h("b", {}, `${storages.length > 1 ? "storages" : "storage"} #${storages.join(", #")}`),
      freed && h("span.badge", {}, "freed"),
      h("span.about", {}, present(about).join(", ")),
    ),
    folded,
    cells.length > 0 && walkable(view, h("div.cells.strip", {}, cells, gapTo(length))),
  );
}

/** All of a small storage. Of a large one, the places that the grids reach, or else the first.
 * @param {Card} card @param {bigint} length
 */
function placesToDraw({ cells, lead }, length) {
  if (length <= WHOLE_STORAGE) return range(length).map(BigInt);
  const reached = cells.flatMap((cell) => placesIn(lead.shape, cell.start, cell.stop));
  const inside = [...new Set(reached)].filter((place) => place >= 0n && place < length);
  return inside.length ? inside.sort((a, b) => (a < b ? -1 : 1)) : [0n];
}

/** @param {Card} card @param {bigint} place */
function drawStored(card, place) {
  const { shape } = card.lead;
  const { brief, exact, marks, remark } = valueAt(card, valueKey(shape, place, true));
  const [start, stop] = bytesOf(shape, place);
  /** The indices of a tensor that lie in these bytes. A null one stands for "undecided".
   * @type {(tensor: Tensor, most: number) => bigint[][]}
   */
  const held = (tensor, most) =>
    placesIn(tensor.shape, start, stop).flatMap((each) => indicesAt(tensor.shape, each, most));
  const reached = card.lead === card.subject && held(card.lead, 1).some(Boolean);
  const unused = !reached && !card.placed.some((tensor) => held(tensor, 1).length);
  const node = h(
    `span.cell.stored.${classes({ unused, reached, ...marks })}`,
    { "data-place": place, "aria-label": `place ${place}` },
    brief ? [brief, h("small", {}, `${place}`)] : `@${place}`,
  );
  const holders = () => {
    const names = card.placed.flatMap((tensor) =>
      held(tensor, HOLDERS_LISTED + 1).map((index) =>
        index ? elementName(tensor, index) : `perhaps an element of ${tensor.name}`,
      ),
    );
    return names.slice(0, HOLDERS_LISTED).join(", ") + (names[HOLDERS_LISTED] ? " and more" : "");
  };
  const chars = brief ? Math.max(brief.length, `${place}`.length * 0.75) : `@${place}`.length;
  return addCell(card, { node, start, stop, chars, holders }, () => [
    h("b", {}, `storage[${place}]`, exact && ` = ${exact}`),
    unused ? " is in none of these tensors. " : ` holds ${holders()}. `,
    remark,
  ]);
}

/** Pointing at a cell lights up every cell of its card that has a byte in common with it.
 * @param {Card} card @param {Cell} cell @param {() => Children} describe
 */
function addCell(card, cell, describe) {
  const { node, start, stop } = cell;
  card.cells.push(cell);
  return pointable(card.view, node, () => {
    const lit = card.cells.filter((other) => other.start < stop && start < other.stop);
    const stored = lit.find((each) => each.holders);
    if (stored) reveal(stored.node.parentElement, stored.node);
    const also = stored && stored !== cell && `That cell holds ${stored.holders()}.`;
    return { lit: lit.map((each) => each.node), text: [describe(), " ", also] };
  });
}

/** Shade each cell by where it is in the memory, so that a place looks the same in every grid.
 *
 * A batch of images is shaded by channel instead, which shows how its memory format lays them out.
 * Gives the name of the way that was used.
 * @param {Card} card
 */
export function shade({ cells, placed }) {
  const shape = placed[0]?.shape;
  const channels = shape?.drawn.length > 3 ? shape.drawn[1] : 0;
  const starts = [...new Set(cells.map((cell) => cell.start))].sort((a, b) => (a < b ? -1 : 1));
  /** @type {(start: bigint, rank: number) => number} */
  function along(start, rank) {
    const index = channels > 1 && indicesAt(shape, start / BigInt(shape.itemsize), 1)?.[0];
    if (!index) return rank / Math.max(starts.length - 1, 1);
    return (Number(index[1]) % channels) / (channels - 1);
  }
  const shades = new Map(starts.map((start, rank) => [start, along(start, rank).toFixed(2)]));
  for (const { node, start } of cells) node.style.setProperty("--along", shades.get(start));
  return channels > 1 ? "by-channel" : "by-place";
}
