// Every node is made here, and strings only ever become text nodes: nothing is parsed as HTML.

/** h("div.row.dead", {title: "..."}, ...children). Keys that start with "on" are listeners. */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Put `children` in `parent`, keeping the nodes that would not change, as those cost the most. */
function patch(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child) && !child.querySelector("button") && !child.matches("button"))
      return;
    else if (child.matches(".column, .block") && old.cloneNode().isEqualNode(child.cloneNode()))
      patch(old, [...child.children]);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

/** Replace what `parent` holds, and keep the keyboard's focus on the node with the same key. */
function refill(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  patch(parent, children);
  if (key) parent.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

/** Scroll `pane`, and never the document around it, until `node` is in sight. */
function reveal(pane, node) {
  if (!node) return;
  const outer = pane.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  if (
    inner.top < outer.top ||
    inner.top + Math.min(inner.height, outer.height / 2) > outer.bottom - 24
  ) {
    pane.scrollTop +=
      inner.top - outer.top - (inner.height > outer.height / 2 ? 0 : outer.height / 3);
  }
}

const range = (length) => Array.from({ length }, (_, i) => i);
const tuple = (values) => `(${values.join(", ")}${values.length === 1 ? "," : ""})`;
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
