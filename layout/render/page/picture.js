// The picture: a card for each storage, with its tensors' grids over its own flat run of elements.

const [CARDS_SHOWN, TENSORS_SHOWN, CELLS_NEVER_FOLDED] = [8, 6, 32];
/** Laying out cells is what a step spends its time on, so more than this are not tried twice. */
const CELLS_THAT_MAY_FIT = 400;
const SCALES = [2, 1.6, 1.3, 1];
const ORDERS = {
  is_contiguous_: "contiguous",
  is_channels_last_contiguous_: "channels-last",
  is_channels_last_3d_contiguous_: "channels-last 3d",
};

/** `view` has the step, the memory, the named tensors, and what the reader has opened. */
function drawPicture(view) {
  const tensors = new Map();
  for (const tensor of view.tensors.toSorted((a, b) => a.block - b.block || a.step - b.step)) {
    const { name, labels = [] } = tensors.get(tensor.block) ?? tensor;
    tensors.set(tensor.block, { ...tensor, name, labels: [...labels, tensor.label] });
  }
  if (!tensors.size) return h("p.nothing", {}, "No tensor has a name at this step.");
  // When a tensor loses its last name, the subject is whatever else uses its storage.
  const left = view.earlier.find((tensor) => tensor.block === view.about[0])?.storage ?? undefined;
  const subject =
    tensors.get(view.about.find((number) => tensors.has(number))) ??
    [...tensors.values()].find((tensor) => tensor.storage === left);
  const interest = (tensor) =>
    tensor === subject ? Infinity : tensor.step + (view.about.includes(tensor.block) ? 1e9 : 0);
  const cards = Map.groupBy(tensors.values(), (tensor) => tensor.storage ?? tensor);
  const [shown, more] = foremost(view, "storages", [...cards.values()], CARDS_SHOWN, (sharers) =>
    Math.max(...sharers.map(interest)),
  );
  return [shown.map((sharers) => drawCard(view, sharers, subject, interest)), more];
}

/** The `most` items that score highest, in their own order, and a button for the others. */
function foremost(view, key, items, most, score) {
  if (items.length <= most) return [items];
  const open = !!view.opened.get(key);
  const kept = new Set(items.toSorted((a, b) => score(b) - score(a)).slice(0, most));
  const label = open ? "Show fewer" : `Show ${items.length - most} more`;
  return [items.filter((item) => open || kept.has(item)), toggle(view, "more", key, open, label)];
}

function drawCard(view, tensors, subject, interest) {
  const { storage } = tensors[0];
  const placed = tensors.filter((tensor) => tensor.shape.drawn && !tensor.freed);
  // The storage is drawn in the dtype of the tensor under discussion.
  const lead = placed.includes(subject) ? subject : (placed[0] ?? tensors[0]);
  const card = {
    ...{ view, storage, subject, placed, lead },
    nbytes: lead.shape.drawn ? BigInt(lead.shape.nbytes) : 0n,
    values: valuesIn(placed),
    earlier: valuesIn(view.earlier.filter((each) => each.storage === storage && each.shape.drawn)),
    cells: [],
  };
  const [shown, more] = foremost(view, `tensors ${storage}`, tensors, TENSORS_SHOWN, interest);
  const figures = shown.map((tensor) => drawTensor(card, tensor));
  const freed =
    tensors.every((tensor) => tensor.freed) && (view.memory.get(storage)?.freed ?? true);
  const strip = storage !== null && drawStorage(card, freed);
  const chars = Math.max(1, ...card.cells.map((cell) => cell.chars));
  return h(
    `section.card.${classes({ freed })}`,
    { "data-storage": storage ?? undefined, style: { "--chars": chars } },
    h("div.figures", {}, figures, more),
    strip,
  );
}

function drawTensor(card, tensor) {
  const { shape, block, freed, labels } = tensor;
  const { rows, bytes } = card.view.memory.get(block) ?? { rows: [] };
  const orders = rows.filter((row) => ORDERS[row.path] && bitsOf(row, bytes));
  const about = [
    ...shape.about,
    shape.drawn && (orders.map((row) => ORDERS[row.path]).join(" and ") || "not contiguous"),
  ];
  const facts = {
    sizes: shape.sized && tuple(shape.sizes),
    strides: shape.strides.length && tuple(shape.strides),
    offset: shape.offset != 0 && `${shape.offset}`,
    version: tensor.version,
  };
  const fact = ([name, value]) => !!value && h("span", {}, `${name} `, h("b", {}, value));
  const mentioned = card.view.about.includes(block);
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

/** The last two dimensions make a table, and there is one table for each index of the others. */
function drawGrid(card, tensor) {
  const { sizes, drawn } = tensor.shape;
  if (drawn.includes(0)) return h("p.caption", {}, "It has no elements.");
  const count = drawn.reduce((product, size) => product * size, 1);
  const folded = fold(card.view, `grid ${tensor.block}`, [tensor], count);
  if (folded) return folded;
  const [outer, inner] = [drawn.slice(0, -2), drawn.slice(-2)];
  const tables = indicesOf(outer).map((lead) => {
    const cells = indicesOf(inner).map((rest) => drawElement(card, tensor, [...lead, ...rest]));
    const style = { "--columns": inner.at(-1) ?? 1 };
    return h(
      "div",
      {},
      lead.length > 0 && h("div.caption", {}, `[${lead.join(", ")}]`),
      h(`div.cells.${inner.length === 2 ? "matrix" : ""}`, { style }, cells),
    );
  });
  const corner = drawn.map((size, dim) => (size < sizes[dim] ? `:${size}` : ":"));
  const isCut = corner.some((part) => part !== ":");
  return [
    walkable(card.view, h("div.slices", {}, tables)),
    isCut && h("p.caption", {}, `Only the corner [${corner.join(", ")}] is drawn.`),
  ];
}

/** A button in place of many cells, if room is short and the step is not about their tensors. */
function fold(view, key, tensors, count) {
  const matters = !view.about.length || tensors.some((each) => view.about.includes(each.block));
  const folds =
    view.folding > UNFOLDED && !matters && count > CELLS_NEVER_FOLDED && !view.opened.get(key);
  return folds && toggle(view, "more", key, false, "Show its elements");
}

/** Draw as large as will fit, and bring what the step is about into view. */
function arrangePicture(pane, refold, largest) {
  const overflows = (node) =>
    node.scrollHeight > node.clientHeight || node.scrollWidth > node.clientWidth;
  const fitsAt = (scale) => {
    pane.style.setProperty("--scale", scale);
    return ![pane, ...pane.querySelectorAll(".slices, .strip")].some(overflows);
  };
  const mayFit = () => pane.querySelectorAll(".cell").length <= CELLS_THAT_MAY_FIT && fitsAt(1);
  if (!mayFit()) refold(FOLDED);
  if (mayFit()) SCALES.filter((scale) => scale <= largest).some(fitsAt);
  else pane.style.setProperty("--scale", 0.85);
  const subject = pane.querySelector(".tensor.subject");
  if (!subject) return;
  const card = subject.closest(".card");
  const mentioned = [...pane.querySelectorAll(".tensor.mentioned")];
  const covered = card.querySelector(".storage")?.offsetHeight;
  reveal(
    pane,
    mentioned.map((node) => node.closest(".card")),
  ) ||
    reveal(pane, card) ||
    reveal(pane, subject, 0, covered);
  const stored = card.querySelector(".stored.changed") ?? card.querySelector(".stored.reached");
  if (stored) reveal(stored.parentNode, stored);
}
