// An arrow from each pointer to the block that it leads into.

import { find, findAll } from "./dom.js";

/** @param {string} tag @param {Record<string, any>} attributes */
function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** @param {HTMLElement} board @param {View["memory"]} memory */
export function drawArrows(board, memory) {
  const origin = board.getBoundingClientRect();
  const boxes = new Map(findAll(board, ".block").map((box) => [+box.dataset.block, box]));
  /** @param {HTMLElement} node */
  const middle = (node, part = node) =>
    node.getBoundingClientRect().top + part.offsetHeight / 2 - origin.top;
  /** @param {HTMLElement} box */
  const title = (box) => middle(box, find(box, ".head"));
  const layer = svg("svg", { class: "arrows", "aria-hidden": true });
  for (const [number, box] of boxes) {
    const version = memory.get(number);
    for (const target of new Set(version.freed ? [] : version.rows.map((row) => row.target))) {
      if (target === number || !boxes.has(target)) continue;
      const row = find(box, `[data-target="${target}"]`);
      const [from, to] = [box, boxes.get(target)].map((node) => node.getBoundingClientRect());
      const [x1, y1] = [from.right - origin.left, row ? middle(row) : title(box)];
      const y2 = title(boxes.get(target));
      // It crosses the gutter to a neighbouring column, or else loops round in the margin.
      const side = to.left > from.right ? -1 : 1;
      const x2 = (side < 0 ? to.left : to.right) - origin.left;
      const bend = side < 0 ? (x2 - x1) * 0.7 : Math.min(14 + Math.abs(y2 - y1) / 40, 24);
      const leave = to.right < from.left ? -1 : 1;
      const x0 = leave < 0 ? from.left - origin.left : x1;
      const classes = [row ? "" : "faint", memory.get(target).freed ? "dangling" : ""];
      const arrow = svg("g", { class: classes.join(" "), "data-from": number, "data-to": target });
      arrow.append(
        svg("circle", { cx: x0, cy: y1, r: 3 }),
        svg("path", {
          d: `M${x0} ${y1}C${x0 + leave * bend} ${y1} ${x2 + side * bend} ${y2} ${x2 + side * 6} ${y2}`,
        }),
        svg("polygon", {
          points: `${x2},${y2} ${x2 + side * 8},${y2 - 4} ${x2 + side * 8},${y2 + 4}`,
        }),
      );
      layer.append(arrow);
    }
  }
  board.append(layer);
}
