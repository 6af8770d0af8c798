// Fit what a step is about on the screen: leave other things out, and scroll.

import { around, find, present, toggle } from "./dom.js";

/** How much is left out, so that all that a step is about fits on the screen at once. */
export const UNFOLDED = 0;
export const FOLDED = 1;
export const HIGHLIGHTS_ONLY = 2;

/** The `most` items that score highest, in their own order, and a button for the others.
 * @template T
 * @param {View} view @param {string} key @param {T[]} items @param {number} most
 * @param {(item: T) => number} score @returns {[T[], HTMLElement?]}
 */
export function foremost(view, key, items, most, score) {
  if (items.length <= most) return [items];
  const open = !!view.opened.get(key);
  const kept = new Set(items.toSorted((a, b) => score(b) - score(a)).slice(0, most));
  const label = open ? "Show fewer" : `Show ${items.length - most} more`;
  return [items.filter((item) => open || kept.has(item)), toggle(view, "more", key, open, label)];
}

/** @param {Element} node */
export const overflows = (node) =>
  node.scrollHeight > node.clientHeight || node.scrollWidth > node.clientWidth;

/** Scroll `pane`, and never the document, to show all of `nodes`, or else their top. Did they fit?
 *
 * `above` and `below` are the room that something else covers, at the pane's two edges.
 * @param {Element} pane @param {Children} nodes
 */
export function reveal(pane, nodes, above = 0, below = 0) {
  const boxes = present(nodes).map((node) => node.getBoundingClientRect());
  if (!boxes.length) return true;
  const start = pane.getBoundingClientRect().top + pane.clientTop + above;
  const top = Math.min(...boxes.map((box) => box.top)) - start;
  const bottom = Math.max(...boxes.map((box) => box.bottom)) - start;
  const room = pane.clientHeight - above - below;
  const spare = room - (bottom - top);
  if (top < 0 || bottom > room) pane.scrollTop += top - Math.max(spare / 2, 0);
  return spare >= 2;
}

/** @param {Element} grid @param {Element} [node] */
export function revealSideways(grid, node) {
  if (!node) return;
  const [box, frame] = [node.getBoundingClientRect(), grid.getBoundingClientRect()];
  if (box.left < frame.left || box.right > frame.right)
    grid.scrollLeft += (box.left + box.right - frame.left - frame.right) / 2;
}

/** Show one node of the pane, clear of the title above it and the storage below it, which stick.
 * @param {HTMLElement} node
 */
export function revealInPane(node) {
  const grid = around(node, ".slices");
  if (grid) revealSideways(grid, node);
  const strip = around(node, ".strip");
  if (strip) reveal(strip, node);
  const title = node.matches(".block :not(.head)") && find(around(node, ".block"), ".head");
  const storage = node.matches(".figures *") && find(around(node, ".card"), ".storage");
  const [above, below] = [title, storage].map((cover) => (cover ? cover.offsetHeight : 0));
  reveal(around(node, ".pane"), node, above, below);
}
