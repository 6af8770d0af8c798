// The words: what the step on show did or said.

import { button, classes, h } from "./dom.js";
import { placeName, prose } from "./text.js";

/** @type {(text: string, style: string, children?: Children) => HTMLElement} */
const said = (text, style, children = text) =>
  h(`div.said.${style}.${classes({ verbatim: text.includes("\n") })}`, {}, children);

/** @param {View} view @returns {Children} */
export function drawStory(view) {
  const { step, steps, data } = view;
  if (step.op === "error") {
    const cause = steps[data.cause];
    if (!cause) return said(step.text, "ending.verbatim");
    const traceback = [h("summary", {}, "Traceback"), h("div.said.verbatim", {}, step.text)];
    return [drawAccount(view, cause), h("details.ending", {}, traceback)];
  }
  if (step.op === "cut") return said(step.text, "ending", prose(step.text));
  if (step.op === "snapshot" && !step.text && !step.why) return [];
  const asked = step.question in steps && said(steps[step.question].text, "asked");
  if (step.op === "print") {
    const marked = step.marked?.map((part, i) => (i % 2 ? h("code.field", {}, part) : part));
    return [asked, said(step.text, "now", marked)];
  }
  return [
    asked,
    step.repeat && drawRepeat(view, step.repeat),
    step.account && drawAccount(view, step),
    !step.standsAlone &&
      (view.level !== "bytes" && step.account ? drawWayIn(view) : drawEvent(step)),
    step.leadIn in steps && said(steps[step.leadIn].text, "earlier"),
  ];
}

/** @param {View} view @param {Step} step */
function drawAccount({ data, goTo }, { account, text, why, standsAlone, culprit }) {
  const [, first, further] = (account || text).match(/^(.*?(?:\. |$))(.*)/su);
  return h(
    "div.account",
    {},
    h("div.what", {}, first, h("span.further", {}, further)),
    standsAlone && why && h("div.why", {}, prose(why)),
    culprit &&
      button("link.culprit", () => goTo(culprit, -1), `› The write: ${placeName(data, culprit)}`),
  );
}

/** @param {Step} step */
function drawEvent({ text, method, branch, upstream, why }) {
  const where = [h("code", {}, method), branch && ` › ${branch}`];
  return h(
    "div.event",
    {},
    h("div.what", {}, text),
    method && h("div.where", {}, where, upstream && [" ", h("code.upstream", {}, upstream)]),
    why && h("div.why", {}, prose(why)),
  );
}

/** A way from a statement's account to its smaller steps. @param {View} view */
function drawWayIn({ step, deepen }) {
  const count = step.last - step.scene + 1;
  return button(
    "link.deeper",
    deepen,
    `› In the bytes: ${count > 1 ? `${count} steps` : step.text}`,
  );
}

/** @param {View} view @param {Repeat} repeat */
function drawRepeat({ isFolded, show, step, steps }, { first, last, text }) {
  if (isFolded) {
    const open = button("link", () => show(steps[first].last), "› Go through them");
    return h("div.repeat", {}, `${text}. This is the last. `, open);
  }
  const skip = step.index < last && button("link", () => show(last), "› Skip to the last");
  return h("div.repeat", {}, `Among ${text}. `, skip);
}

/** What could not be watched. @param {string[]} notes */
export const drawNotes = (notes) =>
  h(
    "details.notes",
    {},
    h("summary", {}, `What was not watched (${notes.length})`),
    notes.map((note) => h("div", {}, prose(note))),
  );
