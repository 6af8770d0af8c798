// The buttons, the slider, the keys and the URL: all the ways to choose a step.

const MOVES = {
  first: ["|‹", "Home"],
  "previous line": ["‹‹", "Shift+←"],
  back: ["‹ Back", "←"],
  next: ["Next ›", "→"],
  "next line": ["››", "Shift+→"],
  last: ["›|", "End"],
};
const KEYS = {
  Home: "first",
  ArrowLeft: "back",
  PageUp: "back",
  ArrowRight: "next",
  PageDown: "next",
  End: "last",
};
const SHIFTED_KEYS = { ArrowLeft: "previous line", ArrowRight: "next line" };

/** `isStop` says which steps Back and Next stop at, and `go` shows one. */
function controls(steps, isStop, go) {
  let index = 0;
  const after = (test) => steps.find((step) => step.index > index && test(step));
  const before = (test) => steps.findLast((step) => step.index < index && test(step));
  const targets = {
    first: () => before(isStop) && steps.find(isStop),
    "previous line": () => before((step) => step.isLast),
    back: () => before(isStop),
    next: () => after(isStop),
    "next line": () => after((step) => step.isLast),
    last: () => after(isStop) && steps.at(-1),
  };
  const move = (name) => go(targets[name]()?.index ?? index);
  const buttons = Object.entries(MOVES).map(([name, [face, key]]) =>
    h(
      "button",
      { type: "button", "aria-label": name, title: `${name} (${key})`, onclick: () => move(name) },
      face,
    ),
  );
  const oninput = () => go(slider.value - 1);
  const slider = h("input", {
    type: "range",
    min: 1,
    max: steps.length,
    "aria-label": "step",
    oninput,
  });
  const counter = h("span.counter");
  return {
    node: h("div.controls", {}, buttons, slider, counter),
    show(step) {
      index = step.index;
      slider.value = index + 1;
      counter.textContent = `${index + 1} / ${steps.length}`;
      for (const button of buttons) button.ariaDisabled = !targets[button.ariaLabel]();
    },
    onKey(event) {
      const name = (event.shiftKey && SHIFTED_KEYS[event.key]) || KEYS[event.key];
      if (!name || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      move(name);
    },
  };
}

/** Sets the URL's fragment. Browsers refuse as many changes a second as a held key would make. */
function fragmentSetter() {
  let [recent, timer] = [[], 0];
  return function set(fragment) {
    clearTimeout(timer);
    recent = recent.filter((time) => time > Date.now() - 10000);
    if (recent.length >= 90) return void (timer = setTimeout(set, 200, fragment));
    recent.push(Date.now());
    history.replaceState(null, "", location.href.split("#")[0] + fragment);
  };
}
