// Make nodes. Strings only ever become text nodes: nothing is parsed as HTML.

/** h("div.row.dead", {title: "..."}, ...children). Keys that start with "on" are listeners.
 * @param {string} selector @param {Record<string, any>} attributes @param {Children[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const key in value) node.style.setProperty(key, value[key]);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

/** @type {(children: any) => any[]} */
export const present = (children) =>
  [children].flat(Infinity).filter((child) => child || child === 0);

/** classes({dead: true, changed: false}) is "dead", for the end of a selector.
 * @param {Record<string, unknown>} tests
 */
export const classes = (tests) =>
  Object.keys(tests)
    .filter((name) => tests[name])
    .join(".");

/** @type {(parent: Element, selector: string) => HTMLElement} */
export const find = (parent, selector) => parent.querySelector(selector);

/** @type {(parent: Element, selector: string) => HTMLElement[]} */
export const findAll = (parent, selector) => Array.from(parent.querySelectorAll(selector));

/** @type {(node: Element, selector: string) => HTMLElement} */
export const around = (node, selector) => node.closest(selector);

/** Replace what `parent` holds. If the focus was inside, it stays near, so the keys still work.
 * @param {Element} parent @param {Children} children
 */
export function refill(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...present(children));
  if (!focused || focused.isConnected) return;
  const same = find(parent, `[data-key="${focused.getAttribute("data-key")}"]`);
  (same ?? around(parent, "[tabindex]")).focus({ preventScroll: true });
}

/** @type {(name: string, onclick: () => void, ...children: Children[]) => HTMLElement} */
export const button = (name, onclick, ...children) =>
  h(`button.${name}`, { type: "button", onclick }, children);

/** A button that opens or closes something, and that the reader's choices remember by `key`.
 * @param {View} view @param {string} name @param {string} key @param {boolean} open
 * @param {Children[]} children
 */
export function toggle(view, name, key, open, ...children) {
  const node = button(name, () => view.toggle(key, !open), children);
  node.ariaExpanded = `${open}`;
  node.dataset.key = key;
  return node;
}
