// Which element is where. A place counts elements from the storage's start. All sums are in BigInt.

const SEARCH_STEPS = 2000;

/** @param {number | bigint} length */
export const range = (length) => Array.from({ length: Number(length) }, (_, i) => i);

/** @type {(shape: Shape, index: number[]) => bigint} */
export const placeOf = ({ geometry: { offset, strides } }, index) =>
  index.reduce((place, i, dim) => place + BigInt(i) * strides[dim], offset);

/** Every index of the part with these sizes that begins at `start`, in reading order.
 * @type {(sizes: number[], start: number[]) => number[][]}
 */
export const indicesOf = (sizes, start) =>
  sizes.reduce(
    (all, size, dim) =>
      all.flatMap((index) => range(size).map((i) => [...index, (start[dim] ?? 0) + i])),
    [[]],
  );

/** Up to `most` indices that reach `place`; or null, if the search was given up with none found.
 * @param {Shape} shape @param {bigint} place @param {number} most
 */
export function indicesAt({ geometry: { sizes, strides, offset } }, place, most) {
  if (sizes.some((size) => size <= 0n)) return [];
  /** @param {number} dim */
  const length = (dim) => (strides[dim] < 0n ? -strides[dim] : strides[dim]);
  // The longest stride goes first, since it leaves the fewest choices.
  const dims = range(sizes.length).sort((a, b) => (length(a) > length(b) ? -1 : 1));
  /** @param {number} dim */
  const extent = (dim) => (sizes[dim] - 1n) * length(dim);
  const lowest = dims.reduce((sum, dim) => sum - (strides[dim] < 0n ? extent(dim) : 0n), offset);
  /** @type {bigint[][]} */
  const found = [];
  const index = sizes.map(() => 0n);
  let steps = 0;

  /** `rest` is how far there is still to go, and `reach` how far the remaining dimensions go.
   * @param {number} depth @param {bigint} rest @param {bigint} reach @returns {void}
   */
  function search(depth, rest, reach) {
    if (rest < 0n || rest > reach) return;
    if (depth === dims.length) return void found.push([...index]);
    const dim = dims[depth];
    const [stride, others] = [length(dim), reach - extent(dim)];
    const first = rest > others ? (rest - others + stride - 1n) / stride : 0n;
    for (let i = first; i < sizes[dim] && i * stride <= rest; i++) {
      if (found.length >= most || ++steps > SEARCH_STEPS) return;
      index[dim] = strides[dim] < 0n ? sizes[dim] - 1n - i : i;
      search(depth + 1, rest - i * stride, others);
    }
  }
  search(
    0,
    place - lowest,
    dims.reduce((sum, dim) => sum + extent(dim), 0n),
  );
  return found.length || steps <= SEARCH_STEPS ? found : null;
}

/** @type {(shape: Shape, place: bigint) => bigint[]} */
export const bytesOf = ({ itemsize }, place) =>
  [place, place + 1n].map((each) => each * BigInt(itemsize));

/** The places that lie, if only in part, in the bytes from `start` up to `stop`.
 * @param {Shape} shape @param {bigint} start @param {bigint} stop
 */
export function placesIn({ itemsize }, start, stop) {
  const [first, last] = [start / BigInt(itemsize), (stop - 1n) / BigInt(itemsize)];
  return range(last - first + 1n).map((i) => first + BigInt(i));
}
