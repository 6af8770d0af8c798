// The legend under the stage. It lists only what is on show.

import { find, h } from "./dom.js";

/** What must be on show, the text, and the style and face of a sample.
 * @type {Record<string, string[][]>}
 */
const LEGENDS = {
  picture: [
    [".element", "Point at a cell."],
    [".card ~ .card .element", "Each memory has its own colours."],
    [".by-place .element", "One place has one colour."],
    [".by-channel .element", "One index of dimension 1 (an image's channel) has one colour."],
    [".cell.valueless", "@5 is place 5, with no value to show."],
    [".cell.unwritten", "? has not been written yet."],
    [".cell.rounded", "≈ is rounded."],
    [".cell.changed", "changed", "cell.changed", "7"],
    [".cell.written", "written, perhaps with the same value", "cell.written", "7"],
    [".cell.reached", "in the outlined tensor", "cell.reached", "7"],
    [".cell.unused", "in no tensor", "cell.unused", "7"],
    [".cell.outside", "outside the storage", "cell.outside", "7"],
  ],
  bytes: [
    [".row", "Point at a row to see what it is for."],
    [".byte.changed", "changed", "changed", "2a"],
    [".byte.source", "copied from", "source", "2a"],
    [".byte.dest", "written to", "dest", "2a"],
    [".byte.unwritten", "unwritten", "unwritten", "cd"],
    [".byte.dead", "dead: not in use", "dead", "2a"],
    [".byte.gone", "freed", "gone", "dd"],
    [".byte.padding", "padding", "padding", "cd"],
  ],
  copies: [[".copies", "The most bytes come first. Choose a line to go to it."]],
};

/** @param {View} view @param {HTMLElement} pane */
export function drawLegend({ level, data }, pane) {
  const entries = LEGENDS[level].filter(([selector]) => find(pane, selector));
  return h(
    "div.legend",
    {},
    entries.map(([, text, style, face]) =>
      h("span", {}, style && h(`span.sample.${style}`, {}, face), text),
    ),
    level === "bytes" && !data.realAddresses && h("span", {}, "Addresses are stand-ins."),
  );
}
