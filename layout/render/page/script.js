// The script: one of its files at a time, with each line marked for what it did.

import { classes, find, findAll, h, refill } from "./dom.js";
import { reveal } from "./fitting.js";

/** A script gets a wider column if it has a marked line of more characters than this. */
const LONG_LINE = 60;

/** @param {SourceFile[]} files @param {(place: Place) => void} goTo */
export function scriptPanel(files, goTo) {
  const options = files.flatMap((file, value) =>
    file.lines.length ? [h("option", { value }, file.name)] : [],
  );
  const onchange = () => open(+chooser.value);
  const chooser = /** @type {HTMLSelectElement} */ (
    h("select.file", { "aria-label": "file", onchange }, options)
  );
  const longest = Math.max(0, ...files.map((file) => file.lines.length));
  const attributes = { tabindex: 0, role: "region", "aria-label": "script" };
  const lines = h("div.script", { ...attributes, style: { "--lines": longest } });
  /** @type {Map<number, HTMLElement[]>} */
  const drawn = new Map();
  let shown = -1;

  /** @param {number} file */
  function open(file) {
    if (file === shown || !files[file]?.lines.length) return;
    if (!drawn.has(file))
      drawn.set(
        file,
        drawLines(files[file], (line) => goTo([file, line])),
      );
    refill(lines, h("div", {}, drawn.get(file)));
    chooser.value = `${(shown = file)}`;
    lines.scrollTop = 0;
  }

  /** Bring a line into view, and give its node. @param {Place} place */
  function turnTo([file, line]) {
    if (line) open(file);
    const node = file === shown ? find(lines, `[data-line="${line}"]`) : null;
    reveal(lines, node);
    return node;
  }

  /** @type {HTMLElement} */
  let current;
  open(0);
  return {
    nodes: options.length > 0 && h("div.listing", {}, options.length > 1 && chooser, lines),
    isWide: files.some((file) =>
      file.lines.some(([, text, deeds]) => deeds.length > 0 && text.length > LONG_LINE),
    ),
    /** @param {Step} step */
    show(step) {
      current?.removeAttribute("aria-current");
      for (const node of findAll(lines, ".sought")) node.classList.remove("sought");
      current = turnTo(step.place);
      current?.setAttribute("aria-current", "step");
      current?.classList.toggle("failed", step.op === "error");
    },
    /** Point out a line that has no step. @param {Place} place */
    seek: (place) => turnTo(place)?.classList.add("sought"),
  };
}

/** @param {SourceFile} file @param {(line: number) => void} goTo */
const drawLines = (file, goTo) =>
  file.lines.map(([number, text, deeds]) =>
    h(
      `div.line.${classes({ folded: text.trim() === "print(...)" })}`,
      { "data-line": number, onclick: () => getSelection().isCollapsed && goTo(number) },
      h("span.offset", {}, number),
      drawCode(text),
      deeds.length > 0 &&
        h(
          "span.deeds",
          {},
          deeds.map((deed) => h("span.deed", { "data-deed": deed }, deed)),
        ),
    ),
  );

/** Indentation takes half its usual room, and a long line wraps under its own start.
 * @param {string} text
 */
function drawCode(text) {
  const [, blanks, first, rest] = text.match(/^([ \t]*)(.?)(.*)$/su);
  const spaces = blanks.replaceAll("\t", "    ");
  const start = h("span.start", {}, h("span.indentation", {}, spaces), first);
  return h("code", { style: { "--indent": spaces.length } }, start, rest);
}
