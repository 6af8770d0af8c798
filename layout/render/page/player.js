// Put the parts together. Only a page of its own takes the document's keys and URL.

import { arrangeBlocks, drawBlocks } from "./blocks.js";
import { controls, fragmentSetter } from "./controls.js";
import { drawCopies } from "./copies.js";
import { around, button, classes, find, findAll, h, refill } from "./dom.js";
import { UNFOLDED, reveal, revealInPane } from "./fitting.js";
import { drawLegend } from "./legend.js";
import { arrangePicture, drawPicture } from "./picture.js";
import { scriptPanel } from "./script.js";
import { drawNotes, drawStory } from "./story.js";
import { timeline } from "./timeline.js";

/** @type {Record<string, (view: View) => Children>} */
const DRAWINGS = { picture: drawPicture, bytes: drawBlocks, copies: drawCopies };

/** @param {HTMLElement} root @param {HTMLElement} holder */
function start(root, holder) {
  /** @type {Data} */
  const data = JSON.parse(holder.textContent);
  const { steps, releases, families, hasTensors, memoryAt, tensorsAt } = timeline(data);
  if (!steps.length) return; // The static view says why.
  const ownsPage = document.documentElement.classList.contains("c10-page");
  const isStill = steps[0].op === "snapshot";
  const remember = ownsPage ? fragmentSetter() : () => {};
  /** @type {View} */
  let view;
  /** The level that the reader asked for, while it is not the one that comes first. */
  let chosen = "";
  /** The repeat that the reader has gone into. @type {Repeat} */
  let entered;

  /** @param {Step} step */
  const usualLevel = (step) =>
    data.bytesFirst || !hasTensors || step.needsBytes ? "bytes" : "picture";
  /** The picture changes once in a statement, so it has no place for the smaller steps.
   * @param {Step} step
   */
  const isDrawn = (step) => step.last === step.index || (chosen || usualLevel(step)) === "bytes";
  /** @param {Step} step */
  const isStop = (step) =>
    isDrawn(step) && (!step.repeat || step.repeat === entered || step.repeat.last === step.index);
  const stepper = controls(steps, isStop, show);

  /** @param {string} level */
  function choose(level, index = view.step.index) {
    if (level === "copies") return show(index, level);
    chosen = level === usualLevel(view.step) ? "" : level;
    show(index);
  }

  /** Go to a line's next run, or with `direction` -1 to its latest. @param {Place} place */
  function goTo(place, direction = 1) {
    const runs = steps.filter((step) => `${step.place}` === `${place}` && isDrawn(step));
    if (direction < 0) runs.reverse();
    const run = runs.find((step) => direction * (step.index - view.step.index) > 0) ?? runs[0];
    if (run) show(run.index);
    else script.seek(place);
  }

  const faces = {
    picture: hasTensors && "Picture",
    bytes: (hasTensors || data.copies.length > 0) && "Bytes",
    copies: data.copies.length > 0 && "Copies",
  };
  const levels = Object.entries(faces).filter(([, face]) => face);
  const tabs = levels.map(([level, face]) => {
    const tab = button("", () => choose(level), face);
    tab.dataset.level = level;
    return tab;
  });
  const script = scriptPanel(data.files, goTo);
  const story = h("div.story", { "aria-live": "polite" });
  const notes = data.notes.length > 0 && drawNotes(data.notes);
  const pane = h("div.pane", { tabindex: 0, role: "region", "aria-label": "memory" });
  const readout = h("div.readout", { "aria-live": "polite" });
  const hint = h("div.hint");
  const player = h(
    `div.player.${classes({ still: isStill, wide: script.isWide })}`,
    { tabindex: ownsPage ? -1 : 0 },
    h(ownsPage ? "h1.heading" : "div.heading", {}, holder.dataset.heading),
    tabs.length > 0 && h("div.levels", { role: "group", "aria-label": "level" }, tabs),
    !isStill && stepper.node,
    h("div.words", {}, script.nodes, h("div.telling", {}, story, notes)),
    h("div.stage", {}, pane, h("div.foot", {}, hint, readout)),
  );
  find(root, ".static").replaceWith(player);

  /** Light up some nodes and say what they are; or, with no answer, show the legend.
   * @param {Answer} [answer]
   */
  function tell(answer) {
    for (const node of findAll(pane, ".pointed")) node.classList.remove("pointed");
    for (const node of answer?.lit ?? []) node.classList.add("pointed");
    refill(readout, answer ? h("div.answer", {}, answer.text) : drawLegend(view, pane));
  }

  function redraw(folding = view.folding) {
    view.folding = folding;
    refill(pane, DRAWINGS[view.level](view));
    tell();
  }

  /** Open or close something, and bring what has opened into view.
   * @param {string} key @param {boolean} open
   */
  function toggle(key, open) {
    view.opened.set(key, open);
    redraw();
    const pressed = find(pane, `[data-key="${key}"]`);
    if (!pressed) return;
    if (open && pressed.matches(".head")) reveal(pane, pressed.parentElement);
    else if (open && pressed.matches(".open-bits")) {
      const row = around(pressed, ".row");
      const title = find(around(row, ".block"), ".head");
      reveal(pane, [row, row.nextElementSibling], title.offsetHeight);
    } else revealInPane(pressed);
  }

  /** @param {number} index @param {string} [level] */
  function show(index, level) {
    let step = steps[Math.max(0, Math.min(index, steps.length - 1))];
    if (!isDrawn(step)) step = steps[step.last];
    const isInside = step.repeat && (step.index < step.repeat.last || step.repeat === entered);
    entered = isInside ? step.repeat : undefined;
    level ??= chosen || usualLevel(step);
    view = {
      ...{ step, level, steps, data, releases, families, toggle, tell, show, goTo },
      memory: memoryAt(step),
      tensors: tensorsAt(step.index, step.scene),
      earlier: tensorsAt(step.scene - 1),
      folding: UNFOLDED,
      // What the reader opens or closes lasts for a scene, so it never hides a later change.
      opened: step.scene === view?.step.scene ? view.opened : new Map(),
      isFolded: !entered,
      hint: (text = "") => (hint.textContent = text),
      deepen: () => choose("bytes", step.scene),
    };
    Object.assign(player.dataset, { step: step.index + 1, level });
    for (const tab of tabs) tab.ariaPressed = `${tab.dataset.level === level}`;
    stepper.show(step);
    refill(story, drawStory(view));
    if (notes) notes.toggleAttribute("open", level === "copies" || step === steps.at(-1));
    view.hint();
    redraw();
    if (level === "picture") arrangePicture(pane, redraw, ownsPage ? Infinity : 1.3);
    else if (level === "copies") pane.scrollTop = 0;
    else if (!arrangeBlocks(pane, redraw)) view.hint("There are more changes further down.");
    script.show(step);
    if (ownsPage) scrollTo(0, 0);
    const linked = level === "copies" ? level : chosen;
    if (!isStill || linked) remember(`#step=${step.index + 1}${linked && `&level=${linked}`}`);
  }

  function follow() {
    const link = new URLSearchParams(ownsPage ? location.hash.slice(1) : "");
    const level = levels.find(([each]) => each === link.get("level"))?.[0];
    chosen = level && level !== "copies" ? level : "";
    show((parseInt(link.get("step")) || steps.find(isStop).index + 1) - 1, level);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const target = /** @type {Element} */ (event.target);
    const presses = ["Enter", " "].includes(event.key) && !event.shiftKey;
    // A notebook has uses of its own for these keys. It gets all the others, such as Ctrl+S.
    if (target.matches("select") || (presses && target.matches("button, summary")))
      event.stopPropagation();
    else if (event.key === "Escape") tell();
    else if (!isStill) stepper.onKey(event);
  }

  (ownsPage ? document.documentElement : player).addEventListener("keydown", onKey);
  pane.addEventListener("focusin", () => {
    const focused = find(pane, ":focus-visible");
    if (focused) revealInPane(focused);
  });
  if (ownsPage) addEventListener("hashchange", follow);
  follow();
  // A notebook may build its output out of sight, a phone may be turned, and a window may grow.
  const measure = () => `${player.clientWidth} ${getComputedStyle(player).fontSize}`;
  let size = measure();
  function fit() {
    if (size !== measure()) show(view.step.index, view.level);
    size = measure();
  }
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(player);
}

for (const holder of findAll(document.documentElement, ".c10 > .static ~ script[data-heading]")) {
  start(holder.parentElement, holder);
}
