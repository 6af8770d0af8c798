// The table of the lines that copied, the most bytes first.

import { button, h } from "./dom.js";
import { counted, placeName, prose } from "./text.js";

/** @param {View} view */
export function drawCopies({ data, goTo }) {
  const rows = data.copies.map(({ place, operator, count, size, kind, text }) => {
    const source = data.files[place[0]].lines.find(([number]) => number === place[1]);
    return h(
      "tr",
      {},
      h("td.amount", {}, h("b", {}, size), h("div.note", {}, counted(count, "time"))),
      h(
        "td",
        {},
        place[1]
          ? button("link", () => goTo(place), placeName(data, place))
          : h("b", {}, "outside your files"),
        h("span.note", {}, ` ${operator}, ${kind}`),
        source && h("div", {}, h("code", {}, source[1].trim())),
        h("div", {}, prose(text)),
      ),
    );
  });
  const head = h("tr", {}, h("th.amount", {}, "In all"), h("th", {}, "Where, and why"));
  return h("table.copies", {}, h("thead", {}, head), h("tbody", {}, rows));
}
