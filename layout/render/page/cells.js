// The cells of a card: the elements of its grids, and the places of its storage.

const WHOLE_STORAGE = 256n;
const HOLDERS_LISTED = 6;
const UNWRITTEN = "?";

/** A byte reads differently through each dtype, and through a view that conjugates or negates. */
const valueKey = (shape, place, isRaw) => `${shape.dtype} ${isRaw ? "" : shape.lazy} ${place}`;

/** All that these tensors recorded of their storage, as [brief, exact] texts by `valueKey`. */
function valuesIn(tensors) {
  const known = new Map();
  for (const { shape, values, stored } of tensors.toSorted((a, b) => a.step - b.step)) {
    const keep = (key, texts) => known.set(key, [texts[0], texts.at(-1)]);
    stored?.forEach((texts, place) => keep(valueKey(shape, place, true), texts));
    const indices = values ? indicesOf(shape.drawn) : [];
    indices.forEach((index, i) => keep(valueKey(shape, placeOf(shape, index)), values[i]));
  }
  return known;
}

function valueAt(card, key) {
  const [[brief, exact], [, was]] = [card.values.get(key) ?? [], card.earlier.get(key) ?? []];
  if (exact === UNWRITTEN)
    return { brief, marks: { unwritten: true }, remark: "Nothing has been written there yet." };
  const changed = !!exact && !!was && was !== exact;
  const marks = { changed, valueless: !exact, rounded: brief !== exact };
  return { brief, exact, marks, remark: changed && was !== UNWRITTEN && `It was ${was}.` };
}

const elementName = (tensor, index) => `${tensor.name}[${index.join(", ") || "()"}]`;

function drawElement(card, tensor, index) {
  const { shape } = tensor;
  const place = placeOf(shape, index);
  const { brief = `@${place}`, exact, marks, remark } = valueAt(card, valueKey(shape, place));
  const [start, stop] = bytesOf(shape, place);
  const outside = start < 0n || stop > card.nbytes;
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

function drawStorage(card, freed) {
  const { view, lead, nbytes, placed } = card;
  const length = placed.length ? nbytes / BigInt(lead.shape.itemsize) : 0n;
  let next = 0n;
  const gapTo = (place) =>
    place > next && h("span.gap", {}, `… ${(place - next).toLocaleString("en")} more`);
  const places = placesToDraw(card, length);
  const size = length > WHOLE_STORAGE ? Infinity : places.length;
  const folded = fold(view, `strip ${card.storage}`, placed, size);
  const cells = (folded ? [] : places).map((place) => {
    const gap = gapTo(place);
    next = place + 1n;
    return [gap, drawStored(card, place)];
  });
  const about = [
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
      h("b", {}, `storage #${card.storage}`),
      freed && h("span.badge", {}, "freed"),
      h("span.about", {}, present(about).join(", ")),
    ),
    folded,
    cells.length > 0 && walkable(view, h("div.cells.strip", {}, cells, gapTo(length))),
  );
}

/** All of a small storage. Of a large one, the places that the grids reach, or else the first. */
function placesToDraw({ cells, lead }, length) {
  if (length <= WHOLE_STORAGE) return range(length).map(BigInt);
  const reached = cells.flatMap((cell) => placesIn(lead.shape, cell.start, cell.stop));
  const inside = [...new Set(reached)].filter((place) => place >= 0n && place < length);
  return inside.length ? inside.sort((a, b) => (a < b ? -1 : 1)) : [0n];
}

function drawStored(card, place) {
  const { shape } = card.lead;
  const { brief, exact, marks, remark } = valueAt(card, valueKey(shape, place, true));
  const [start, stop] = bytesOf(shape, place);
  /** The indices of a tensor that lie in these bytes. A null one stands for "undecided". */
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

/** Pointing at a cell lights up every cell of its card that has a byte in common with it. */
function addCell(card, cell, describe) {
  const { node, start, stop } = cell;
  card.cells.push(cell);
  // A place has the same colour in every grid, so the order of the elements can be seen.
  if (card.nbytes) node.style.setProperty("--along", Number((start * 100n) / card.nbytes) / 100);
  return pointable(card.view, node, () => {
    const lit = card.cells.filter((other) => other.start < stop && start < other.stop);
    const stored = lit.find((each) => each.holders);
    if (stored) reveal(stored.node.parentNode, stored.node);
    const also = stored && stored !== cell && `That cell holds ${stored.holders()}.`;
    return { lit: lit.map((each) => each.node), text: [describe(), " ", also] };
  });
}
