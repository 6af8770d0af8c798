// Asking about a cell or a field. The mouse, a finger and the keyboard all get the same answer.

import { around, findAll } from "./dom.js";

const GRID_KEYS = "The arrow keys now move between cells. Esc gives them back to the steps.";

/** `answer` gives the nodes to light up, and the text for the line under the stage.
 * @param {View} view @param {HTMLElement} node @param {() => Answer} answer
 */
export function pointable(view, node, answer) {
  const point = () => view.tell(answer());
  // Not pointerenter: a step can slide a node under a mouse at rest, and that is no question.
  for (const event of ["pointermove", "click", "focus"]) node.addEventListener(event, point);
  return node;
}

/** Make a group of cells one stop for Tab. Inside it, the arrow keys move until Esc.
 * @param {View} view @param {HTMLElement} group
 */
export function walkable(view, group) {
  const cells = findAll(group, ".cell");
  cells.forEach((cell, i) => (cell.tabIndex = i ? -1 : 0));
  // A click only asks about a cell. It leaves the arrow keys to the steps.
  group.addEventListener("mousedown", (event) => {
    event.preventDefault();
    around(group, ".pane").focus({ preventScroll: true });
  });
  group.addEventListener("focusin", () => view.hint(GRID_KEYS));
  group.addEventListener("focusout", () => view.hint());
  group.addEventListener("keydown", (event) => {
    const at = cells.findIndex((cell) => cell === event.target);
    /** @param {HTMLElement[]} others */
    const inColumn = (others) =>
      others.find((cell) => Math.abs(cell.offsetLeft - cells[at].offsetLeft) < 4);
    const to = {
      ArrowLeft: () => cells[at - 1],
      ArrowRight: () => cells[at + 1],
      ArrowUp: () => inColumn(cells.slice(0, at).reverse()),
      ArrowDown: () => inColumn(cells.slice(at + 1)),
      Escape: () => around(group, ".pane"),
    }[event.key];
    if (!to || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    to()?.focus();
  });
  return group;
}
