// Put the parts together. Only a page of its own takes the document's keys and URL.

const LEVELS = { picture: "Picture", bytes: "Bytes" };
const LEGENDS = {
  picture: [
    [".element", "Point at a cell. One place in a storage has one colour."],
    [".cell.valueless", "@5 is place 5, with no value to show."],
    [".cell.unwritten", "? has not been written yet."],
    [".cell.rounded", "≈ is rounded."],
    [".cell.changed", "changed", "cell.changed", "7"],
    [".cell.reached", "in the outlined tensor", "cell.reached", "7"],
    [".cell.unused", "in no tensor", "cell.unused", "7"],
    [".cell.outside", "outside the storage", "cell.outside", "7"],
  ],
  bytes: [
    [".row", "Point at a row to see what it is for."],
    [".byte.changed", "changed", "changed", "2a"],
    [".byte.source", "copied from", "source", "2a"],
    [".byte.dest", "written to", "dest", "2a"],
    [".byte.unwritten", "unwritten", "unwritten", "cd"],
    [".byte.dead", "dead: not in use", "dead", "2a"],
    [".byte.gone", "freed", "gone", "dd"],
    [".byte.padding", "padding", "padding", "cd"],
  ],
};

function start(root, holder) {
  const data = JSON.parse(holder.textContent);
  const { steps, blocks, releases, hasTensors, memoryAt, tensorsAt } = timeline(data);
  if (!steps.length) return; // The static view says why.
  const ownsPage = document.documentElement.classList.contains("c10-page");
  const isStill = steps[0].op === "snapshot";
  const remember = ownsPage ? fragmentSetter() : () => {};
  let view;
  let chosen; // The level that the reader asked for, while it is not the one that comes first.

  const usualLevel = (step, named = []) => {
    step.scene.isAboutBytes ??= isAboutBytes(step.scene, blocks);
    const needsBytes = data.bytesFirst || !hasTensors || named.length || step.scene.isAboutBytes;
    return needsBytes ? "bytes" : "picture";
  };
  // The picture changes once in a statement, so it skips the smaller steps.
  const isStop = (step) => step.isLast || (chosen ?? usualLevel(step)) === "bytes";
  const stepper = controls(steps, isStop, (index) => index === view.step.index || show(index));

  function choose(level, index = view.step.index) {
    chosen = level === usualLevel(view.step, view.named) ? undefined : level;
    show(index);
  }
  function goToLine(line) {
    const runs = steps.filter((step) => step.line === line && isStop(step));
    if (runs.length) show((runs.find((step) => step.index > view.step.index) ?? runs[0]).index);
  }

  const tabs = Object.entries(LEVELS).map(([level, face]) =>
    h("button", { type: "button", "data-level": level, onclick: () => choose(level) }, face),
  );
  const region = (name) => ({ tabindex: 0, role: "region", "aria-label": name });
  const script = h(
    "div.script",
    { ...region("script"), style: { "--lines": data.script.length } },
    drawScript(data.script, goToLine),
  );
  const story = h("div.story", { "aria-live": "polite" });
  const pane = h("div.pane", region("memory"));
  const readout = h("div.readout", { "aria-live": "polite" });
  const hint = h("div.hint");
  const player = h(
    `div.player.${classes({ still: isStill })}`,
    { tabindex: ownsPage ? -1 : 0, "data-lm-suppress-shortcuts": true }, // JupyterLab's own keys.
    h(ownsPage ? "h1.heading" : "div.heading", {}, holder.dataset.heading),
    hasTensors && h("div.levels", { role: "group", "aria-label": "level" }, tabs),
    !isStill && stepper.node,
    h("div.words", {}, data.script.length > 0 && script, story),
    h("div.stage", {}, pane, h("div.foot", {}, hint, readout)),
  );
  root.querySelector(".static").replaceWith(player);

  /** Light up some nodes and say what they are; or, with no answer, show the legend. */
  function tell(answer) {
    for (const node of pane.querySelectorAll(".pointed")) node.classList.remove("pointed");
    for (const node of answer?.lit ?? []) node.classList.add("pointed");
    refill(readout, answer ? h("div.answer", {}, answer.text) : drawLegend(view, pane));
  }

  function redraw() {
    refill(
      pane,
      view.level === "picture" ? h("div.picture", {}, drawPicture(view)) : drawBlocks(view),
    );
    tell();
  }

  function arrange() {
    const refold = (folding) => {
      view.folding = folding;
      redraw();
    };
    if (view.level === "picture") arrangePicture(pane, refold, ownsPage ? Infinity : 1.3);
    else if (!arrangeBlocks(pane, refold)) view.hint("There are more changes further down.");
  }

  function show(index) {
    const step = steps[Math.max(0, Math.min(index, steps.length - 1))];
    const [memory, about] = [memoryAt(step), blocksAbout(step)];
    const named = fieldsNamed(step, memory, about);
    const level = chosen ?? usualLevel(step, named);
    view = {
      ...{ step, level, memory, about, named, releases, redraw, tell },
      tensors: tensorsAt(step.index, step.scene.start),
      earlier: tensorsAt(step.scene.start - 1),
      folding: UNFOLDED,
      // What the reader opens or closes lasts for a scene, so it never hides a later change.
      opened: step.scene === view?.step.scene ? view.opened : new Map(),
      script: data.script,
      realAddresses: data.realAddresses,
      hint: (text = "") => (hint.textContent = text),
      deepen: () => choose("bytes", step.scene.start),
    };
    Object.assign(player.dataset, { step: step.index + 1, level });
    for (const tab of tabs) tab.ariaPressed = tab.dataset.level === level;
    stepper.show(step);
    refill(story, drawStory(view));
    for (const line of script.querySelectorAll("[aria-current]"))
      line.removeAttribute("aria-current");
    const line = script.querySelector(`[data-line="${step.line}"]`);
    line?.setAttribute("aria-current", "step");
    line?.classList.toggle("failed", step.op === "error");
    view.hint();
    redraw();
    arrange();
    reveal(script, line);
    if (ownsPage) scrollTo(0, 0);
    if (!isStill || chosen) remember(`#step=${step.index + 1}${chosen ? `&level=${chosen}` : ""}`);
  }

  function follow() {
    const link = new URLSearchParams(ownsPage ? location.hash.slice(1) : "");
    chosen = Object.keys(LEVELS).find((level) => level === link.get("level"));
    show((parseInt(link.get("step")) || steps.find(isStop).index + 1) - 1);
  }

  const keyed = ownsPage ? document : player;
  if (!isStill) keyed.addEventListener("keydown", stepper.onKey);
  keyed.addEventListener("keydown", (event) => event.key === "Escape" && tell());
  if (ownsPage) addEventListener("hashchange", follow);
  follow();
  // A notebook may build its output out of sight, a phone may be turned, and a window may grow.
  const measure = () => `${player.clientWidth} ${getComputedStyle(player).fontSize}`;
  let size = measure();
  function fit() {
    if (size !== measure()) show(view.step.index);
    size = measure();
  }
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(player);
}

/** It lists only what is on show. */
function drawLegend(view, pane) {
  const entries = LEGENDS[view.level].filter(([selector]) => pane.querySelector(selector));
  return h(
    "div.legend",
    {},
    entries.map(([, text, style, face]) =>
      h("span", {}, style && h(`span.sample.${style}`, {}, face), text),
    ),
    view.level === "bytes" && !view.realAddresses && h("span", {}, "Addresses are stand-ins."),
  );
}

for (const holder of document.querySelectorAll(".c10 > .static ~ script[data-heading]")) {
  start(holder.parentNode, holder);
}
