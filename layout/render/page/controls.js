// The buttons, the slider, the keys and the URL: all the ways to choose a step.

import { h } from "./dom.js";

const MOVES = {
  first: ["|‹", "Home"],
  "previous line": ["‹‹", "Shift+←"],
  back: ["‹ Back", "←"],
  next: ["Next ›", "→"],
  "next line": ["››", "Shift+→"],
  last: ["›|", "End"],
};
/** @type {Record<string, string>} */
const KEYS = {
  Home: "first",
  ArrowLeft: "back",
  PageUp: "back",
  ArrowRight: "next",
  PageDown: "next",
  End: "last",
};
/** @type {Record<string, string>} */
const SHIFTED_KEYS = { ArrowLeft: "previous line", ArrowRight: "next line" };

/** `isStop` says which steps Back and Next stop at, and `go` shows one.
 * @param {Step[]} steps @param {(step: Step) => boolean} isStop @param {(index: number) => void} go
 */
export function controls(steps, isStop, go) {
  let index = 0;
  /** @param {typeof isStop} test */
  const after = (test) => steps.find((step) => step.index > index && test(step));
  /** @param {typeof isStop} test */
  const before = (test) => steps.findLast((step) => step.index < index && test(step));
  /** @param {Step} step */
  const endsLine = (step) => step.last === step.index && isStop(step);
  /** @type {Record<string, () => Step>} */
  const targets = {
    first: () => before(isStop) && steps.find(isStop),
    "previous line": () => before(endsLine),
    back: () => before(isStop),
    next: () => after(isStop),
    "next line": () => after(endsLine),
    last: () => after(isStop) && steps.at(-1),
  };
  /** @param {string} name */
  function move(name) {
    const target = targets[name]();
    if (target) go(target.index);
  }
  const buttons = Object.entries(MOVES).map(([name, [face, key]]) =>
    h(
      "button",
      { type: "button", "aria-label": name, title: `${name} (${key})`, onclick: () => move(name) },
      face,
    ),
  );
  const oninput = () => go(slider.valueAsNumber - 1);
  const slider = /** @type {HTMLInputElement} */ (
    h("input", { type: "range", min: 1, max: steps.length, "aria-label": "step", oninput })
  );
  const counter = h("span.counter");
  return {
    node: h("div.controls", {}, buttons, slider, counter),
    /** @param {Step} step */
    show(step) {
      index = step.index;
      slider.valueAsNumber = index + 1;
      counter.textContent = `${index + 1} / ${steps.length}`;
      for (const button of buttons) button.ariaDisabled = `${!targets[button.ariaLabel]()}`;
    },
    /** @param {KeyboardEvent} event */
    onKey(event) {
      const name = (event.shiftKey && SHIFTED_KEYS[event.key]) || KEYS[event.key];
      if (!name) return;
      event.preventDefault();
      event.stopPropagation();
      move(name);
    },
  };
}

/** Sets the URL's fragment. Browsers refuse as many changes a second as a held key would make. */
export function fragmentSetter() {
  /** @type {number[]} */
  let recent = [];
  let timer = 0;
  /** @param {string} fragment @returns {void} */
  return function set(fragment) {
    clearTimeout(timer);
    recent = recent.filter((time) => time > Date.now() - 10000);
    if (recent.length >= 90) return void (timer = setTimeout(set, 200, fragment));
    recent.push(Date.now());
    history.replaceState(null, "", location.href.split("#")[0] + fragment);
  };
}
