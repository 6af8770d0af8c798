// Every node is made here, and strings only ever become text nodes: nothing is parsed as HTML.

/** h("div.row.dead", {title: "..."}, ...children). Keys that start with "on" are listeners. */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((each) => node.style.setProperty(...each));
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

/** How much is left out, so that all that a step is about fits on the screen at once. */
const [UNFOLDED, FOLDED, HIGHLIGHTS_ONLY] = [0, 1, 2];

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

/** classes({dead: true, changed: false}) is "dead", for the end of a selector. */
const classes = (tests) =>
  Object.keys(tests)
    .filter((name) => tests[name])
    .join(".");

/** Replace what `parent` holds. If the focus was inside, it stays there, so the keys still work. */
function refill(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...present(children));
  if (!focused || focused.isConnected) return;
  const same = parent.querySelector(`[data-key="${focused.dataset.key}"]`);
  (same ?? parent.closest("[tabindex]")).focus({ preventScroll: true });
}

/** A button that opens or closes something, and that the reader's choices remember by `key`. */
function toggle(view, name, key, open, ...children) {
  const onclick = () => {
    view.opened.set(key, !open);
    view.redraw();
  };
  const attributes = { type: "button", "aria-expanded": open, "data-key": key, onclick };
  return h(`button.${name}`, attributes, children);
}

/** Scroll `pane`, and never the document, to show all of `nodes`, or else their top. Did they fit?
 *
 * `above` and `below` are the room that something else covers, at the pane's two edges.
 */
function reveal(pane, nodes, above = 0, below = 0) {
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

const range = (length) => Array.from({ length: Number(length) }, (_, i) => i);
const tuple = (values) => `(${values.join(", ")}${values.length === 1 ? "," : ""})`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count == 1 ? "" : "s"}`;
const hexByte = (byte) => byte.toString(16).padStart(2, "0");
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
