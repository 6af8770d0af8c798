// A tensor's elements as a grid, beside the flat storage that holds them. All sums are in BigInt.

const [SIDE, CELLS, FLAT_CELLS] = [12, 288, 128];

const halfFloat = (bits) => {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const size =
    exponent === 31
      ? fraction
        ? NaN
        : Infinity
      : exponent
        ? (1024 + fraction) * 2 ** (exponent - 25)
        : fraction * 2 ** -24;
  return bits >> 15 ? -size : size;
};
const READERS = {
  bool: (data, at) => data.getUint8(at),
  float16: (data, at) => halfFloat(data.getUint16(at, true)),
  bfloat16: (data, at) =>
    new Float32Array(Uint32Array.of(data.getUint16(at, true) << 16).buffer)[0],
};

function readerOf(dtype) {
  const name = dtype[0].toUpperCase() + dtype.slice(1);
  const getter = DataView.prototype[`get${/int64/.test(dtype) ? "Big" : ""}${name}`];
  return READERS[dtype] ?? (getter && ((data, at) => getter.call(data, at, true)));
}

function drawElements(view) {
  const tensors = [...view.memory.values()].filter((version) => version.shape && !version.freed);
  const chosen = view.memory.get(view.opened.get("tensor"));
  const tensor = tensors.includes(chosen) ? chosen : tensors.sort((a, b) => a.step - b.step).at(-1);
  if (!tensor) return [];
  const { dtype, itemsize } = tensor.shape;
  const [sizes, strides] = [tensor.shape.sizes, tensor.shape.strides].map((each) =>
    each.map(BigInt),
  );
  const offset = BigInt(tensor.shape.offset);
  const storage = view.memory.get(rowOf(tensor, "storage_")?.target);
  const nbytes = rowOf(storage, "size_bytes_")?.value ?? "";
  const length = /^\d+$/.test(nbytes) && itemsize ? BigInt(nbytes) / BigInt(itemsize) : 0n;
  const pointer = rowOf(storage, "ptr_.data_");
  const start = +(pointer?.value.match(/\+(\d+)/)?.[1] ?? 0);
  const data = view.memory.get(pointer?.target);
  const bytes = data && !data.freed ? data.bytes.subarray(start) : new Uint8Array();
  const read = readerOf(dtype);

  /** The value at a place in the storage; undefined if it is unwritten, or not at hand. */
  function valueAt(place) {
    const at = Number(place) * itemsize;
    if (!read || place < 0n || at + itemsize > bytes.length) return undefined;
    if (bytes.subarray(at, at + itemsize).every((byte) => byte === view.fresh)) return undefined;
    const value = read(new DataView(bytes.buffer, bytes.byteOffset), at);
    return typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : value;
  }

  const hint = "Point at an element to see where it is.";
  const sum = h("p.arithmetic", { "aria-live": "polite" }, hint);
  function point(cell, place, index) {
    for (const each of panel.querySelectorAll(".cell")) {
      each.classList.toggle("pointed", each.dataset.place === `${place}`);
    }
    const terms = [offset, ...index.map((i, d) => `${i}×${strides[d]}`)].join(" + ");
    const outside = place < 0n || place >= length ? ", outside the storage" : "";
    sum.textContent = `[${index.join(", ")}] is at ${terms} = ${place}, or byte ${place * BigInt(itemsize)}${outside}`;
  }
  const firstAt = new Map();
  function element(index) {
    const place = index.reduce((total, i, d) => total + BigInt(i) * strides[d], offset);
    const value = valueAt(place);
    const show = () => point(cell, place, index);
    const cell = h(
      `button.cell.${value === undefined ? "blank" : ""}`,
      {
        type: "button",
        tabindex: firstAt.size ? -1 : 0,
        "data-place": place,
        "data-index": index.join(),
        "aria-label": `element [${index.join(", ")}]`,
        onfocus: show,
        onpointerenter: show,
        onclick: show,
      },
      `${value ?? `@${place}`}`,
    );
    if (!firstAt.has(place)) firstAt.set(place, show);
    return cell;
  }

  const grid = h("div.slices", { onkeydown: moveInGrid }, drawSlices(sizes, element));
  if (grid.querySelector(".blank")) sum.append(" With no value, it shows its place, as @3.");
  const first = length > FLAT_CELLS && offset > 0n && offset < length ? offset : 0n;
  const count = Number(length - first < FLAT_CELLS ? length - first : FLAT_CELLS);
  const flat = range(count).map((i) => {
    const place = first + BigInt(i);
    return h(
      `span.cell.${firstAt.has(place) ? "" : "unused"}`,
      { "data-place": place, onpointerenter: () => firstAt.get(place)?.() },
      `${valueAt(place) ?? "·"}`,
      h("small", {}, `${place}`),
    );
  });
  const choices = tensors
    .sort((a, b) => a.block.number - b.block.number)
    .slice(-8)
    .map((each) => {
      const { number, variable } = each.block;
      const onclick = () => (view.opened.set("tensor", number), view.redraw());
      const attributes = {
        type: "button",
        "aria-pressed": each === tensor,
        "data-key": `t${number}`,
        onclick,
      };
      return h("button.choice", attributes, variable || `#${number}`);
    });
  const panel = h(
    "div",
    {},
    h(
      "div.choices",
      {},
      choices,
      h(
        "span.about",
        {},
        `${dtype}, sizes ${tuple(sizes)}, strides ${tuple(strides)}, offset ${offset}`,
      ),
    ),
    h(
      "div.beside",
      {},
      grid,
      h(
        "div.storage",
        {},
        h("div.caption", {}, `storage: ${length} elements`),
        h("div.flat", {}, first > 0n && "…", flat, first + BigInt(count) < length && "…"),
      ),
    ),
    sum,
  );
  return [panel];
}

/** The last two dimensions make a table, and there is one table for each index of the others. */
function drawSlices(sizes, element) {
  if (sizes.some((size) => size <= 0n)) return [h("span.caption", {}, "no elements")];
  const clipped = sizes.map((size) => (size > SIDE ? SIDE : Number(size)));
  const [outer, inner] = [sizes.slice(0, -2), clipped.slice(-2)];
  const [height, width] = [inner.at(-2) ?? 1, inner.at(-1) ?? 1];
  const tables = outer.reduce((product, size) => product * size, 1n);
  const room = Math.min(Math.floor(CELLS / (height * width)), 24);
  const slices = range(tables > room ? room : Number(tables)).map((n) => {
    let rest = BigInt(n);
    const lead = [...outer]
      .reverse()
      .map((size) => [rest % size, (rest /= size)][0])
      .reverse();
    const cells = range(height * width).map((i) =>
      element([...lead, ...[Math.floor(i / width), i % width].slice(2 - inner.length)]),
    );
    const table = h("div.table", { "data-width": width }, cells);
    table.style.gridTemplateColumns = `repeat(${width}, auto)`;
    const parts = inner.map((size, d) => (size < sizes.at(d - inner.length) ? `:${size}` : ":"));
    return h("div", {}, h("div.caption", {}, `[${[...lead, ...parts].join(", ")}]`), table);
  });
  return [slices, tables > room && h("span.caption", {}, `and ${tables - BigInt(room)} more`)];
}

/** Inside the grid, the arrow keys move between elements instead of between steps. */
function moveInGrid(event) {
  const width = +event.target.parentNode.dataset.width;
  const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width }[event.key];
  if (!move) return;
  event.preventDefault();
  event.stopPropagation();
  const cells = [...event.currentTarget.querySelectorAll(".cell")];
  cells[cells.indexOf(event.target) + move]?.focus();
}
