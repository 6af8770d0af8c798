// The words: the script, and what its current step did or said.

/** `goTo` takes a line's number. */
function drawScript(script, goTo) {
  return script.map(([number, text]) =>
    h(
      `div.line.${classes({ folded: text.trim() === "print(...)" })}`,
      { "data-line": number, onclick: () => getSelection().isCollapsed && goTo(number) },
      h("span.offset", {}, number),
      h("code", {}, text),
    ),
  );
}

function drawStory(view) {
  const { step, level } = view;
  const said = (text, style, children = text) =>
    h(`div.said.${style}.${classes({ verbatim: text.includes("\n") })}`, {}, children);
  if (step.op === "error") return said(step.text, "ending.verbatim");
  if (step.op === "cut") return said(step.text, "ending", prose(step.text));
  const asked = step.narration?.text.startsWith("Question:") && said(step.narration.text, "asked");
  if (step.op === "print") return [asked, said(step.text, "now", withFields(view, step.text))];

  if (step.op === "snapshot" && !step.text && !step.why) return [];

  const { steps } = step.scene;
  const { account } = level === "picture" ? steps.at(-1) : step;
  const why = step.why && h("div.why", {}, prose(step.why));
  const inBytes = steps.length > 1 ? `${steps.length} steps` : step.text;
  const detail =
    level === "picture" && account
      ? h("button.deeper", { type: "button", onclick: view.deepen }, `› In the bytes: ${inBytes}`)
      : h(
          "div.event",
          {},
          h("div.what", {}, step.text),
          step.method &&
            h("div.where", {}, h("code", {}, step.method), step.branch && ` › ${step.branch}`),
          why,
        );
  return [
    asked,
    account && h("div.account", {}, h("div.what", {}, account), step.standsAlone && why),
    !step.standsAlone && detail,
    !asked && leadsUpTo(view) && said(step.narration.text, "earlier"),
  ];
}

/** A printed sentence stays on show through the statements that follow it, up to a blank line. */
function leadsUpTo({ step, script }) {
  if (!/^.*[.?!]$/.test(step.narration?.text) || step.narration.line >= step.line) return false;
  return script.every(
    ([line, text]) => line < step.narration.line || line > step.line || text.trim(),
  );
}

/** The text, with the fields that it names marked as they are among the bytes. */
function withFields(view, text) {
  const names = view.named.map((field) => field.name);
  return text
    .split(/(\w+)/)
    .map((word) => (names.includes(word) ? h("code.field", {}, word) : word));
}
