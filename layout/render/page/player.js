// Put the parts together, and step. Only a page of its own takes the document's keys and URL.

const LEGEND = [
  ["changed", "2a", "changed"],
  ["source", "2a", "copied from"],
  ["dest", "2a", "written to"],
  ["unwritten", "cd", "unwritten"],
  ["dead", "2a", "dead"],
  ["gone", "dd", "freed"],
  ["padding", "cd", "padding"],
];

function start(root, holder) {
  const data = JSON.parse(holder.textContent);
  const { steps, memoryAt, releases } = timeline(data);
  if (!steps.length) return; // The static view says why.
  const ownsPage = document.documentElement.classList.contains("c10-page");
  const isStill = steps[0].op === "snapshot";
  const opened = new Map();
  let index = -1;

  const lineEnds = (step) => steps[step.index + 1]?.line !== step.line;
  const moves = {
    first: () => 0,
    "previous line": () =>
      steps.findLast((step) => step.index < index && lineEnds(step))?.index ?? 0,
    back: () => index - 1,
    next: () => index + 1,
    "next line": () => steps.find((step) => step.index > index && lineEnds(step))?.index ?? index,
    last: () => steps.length - 1,
  };
  const keys = {
    Home: "first",
    ArrowLeft: "back",
    ArrowRight: "next",
    End: "last",
    PageUp: "back",
    PageDown: "next",
  };
  const faces = ["|‹", "‹‹", "‹ Back", "Next ›", "››", "›|"];
  const hints = ["Home", "Shift+←", "←", "→", "Shift+→", "End"];
  const buttons = Object.entries(moves).map(([name, to], i) =>
    h(
      "button",
      {
        type: "button",
        "aria-label": name,
        title: `${name} (${hints[i]})`,
        onclick: () => go(to()),
      },
      faces[i],
    ),
  );
  const slider = h("input", {
    type: "range",
    min: 1,
    max: steps.length,
    "aria-label": "step",
    oninput: () => go(slider.value - 1),
  });
  const counter = h("span.counter");
  const story = h("div.story", { "aria-live": "polite", tabindex: 0 });
  const lines = new Map(
    data.script.map(([number, text]) => [
      number,
      h(
        `div.line.${text.trim() === "print(...)" ? "folded" : ""}`,
        { "data-line": number },
        h("span.offset", {}, number),
        h("code", {}, text),
      ),
    ]),
  );
  const script = h("div.script", { tabindex: 0, role: "region", "aria-label": "script" }, [
    ...lines.values(),
  ]);
  const elements = h("div.elements");
  const board = h("div.board");
  const memory = h("div.memory", { tabindex: 0, role: "region", "aria-label": "memory" }, board);
  const legend = h(
    "div.legend",
    {},
    LEGEND.slice(isStill ? 3 : 0).map(([state, byte, name]) =>
      h("span", {}, h(`span.sample.${state}`, {}, byte), name),
    ),
    !data.realAddresses && h("span", {}, "Addresses are stand-ins."),
  );
  const player = h(
    `div.player.${isStill ? "still" : ""}.${lines.size ? "" : "scriptless"}`,
    { tabindex: ownsPage ? undefined : 0, "data-lm-suppress-shortcuts": true }, // JupyterLab's own keys.
    h(ownsPage ? "h1.heading" : "div.heading", {}, holder.dataset.heading),
    !isStill && h("div.controls", {}, buttons, slider, counter),
    h("div.words", {}, story, lines.size > 0 && script),
    h("div.sights", {}, elements, memory, legend),
  );
  root.querySelector(".static").replaceWith(player);

  let view;
  function redraw() {
    const step = steps[index];
    view = {
      step,
      memory: memoryAt(step),
      opened,
      releases,
      redraw,
      fresh: data.fresh,
      realAddresses: data.realAddresses,
    };
    refill(elements, drawElements(view));
    refill(board, drawBlocks(view));
    drawArrows(board, view.memory);
  }

  function go(wanted) {
    const to = Math.max(0, Math.min(wanted, steps.length - 1));
    if (to === index) return;
    const step = steps[to];
    if (step.scene !== steps[index]?.scene) opened.delete("tensor");
    index = to;
    player.dataset.step = slider.value = index + 1;
    counter.textContent = `${index + 1} / ${steps.length}`;
    buttons.forEach((button, i) =>
      button.setAttribute("aria-disabled", index === (i < 3 ? 0 : steps.length - 1)),
    );
    story.replaceChildren(...drawStory(step).filter(Boolean));
    script.querySelector("[aria-current]")?.removeAttribute("aria-current");
    lines.get(step.line)?.setAttribute("aria-current", "step");
    redraw();
    reveal(script, lines.get(step.line));
    const subject = [...view.memory.values()].find((version) => version.step === index);
    const sights = [
      ".byte.dest",
      ".news",
      ".pattern.changed",
      ".touched",
      `[data-block="${subject?.block.number}"]`,
    ];
    reveal(memory, sights.map((sight) => board.querySelector(sight)).find(Boolean));
    if (ownsPage && !isStill) remember();
  }

  // Browsers refuse more than a few changes of URL a second, which a held key would exceed.
  let [recent, timer] = [[], 0];
  function remember() {
    clearTimeout(timer);
    recent = recent.filter((time) => time > Date.now() - 10000);
    if (recent.length >= 90) return void (timer = setTimeout(remember, 200));
    recent.push(Date.now());
    history.replaceState(null, "", `#step=${index + 1}`);
  }

  (ownsPage ? document : player).addEventListener("keydown", (event) => {
    const byLine =
      event.shiftKey && { ArrowLeft: "previous line", ArrowRight: "next line" }[event.key];
    const move = moves[byLine || keys[event.key]];
    if (!move || isStill || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    go(move());
  });
  const linked = () => go(+((ownsPage && location.hash.match(/\d+/)?.[0]) || 1) - 1);
  if (ownsPage) addEventListener("hashchange", linked);
  linked();
  new ResizeObserver(() => drawArrows(board, view.memory)).observe(board);
}

function drawStory(step) {
  const said = (text, style) =>
    h(`div.said.${style}.${text.includes("\n") ? "verbatim" : ""}`, {}, text);
  if (["error", "cut"].includes(step.op)) return [said(step.text, "ending")];
  if (step.op === "print") {
    const question = step.narration?.startsWith("Question:") && said(step.narration, "earlier");
    return [question, said(step.text, "now")];
  }
  return [
    h(
      "div.event",
      {},
      h("div.what", {}, step.text),
      step.method &&
        h("div.where", {}, h("code", {}, step.method), step.branch && ` › ${step.branch}`),
      step.why && h("div.why", {}, prose(step.why)),
    ),
    step.narration && said(step.narration, "earlier"),
  ];
}

for (const holder of document.querySelectorAll(".c10 > .static ~ script[data-heading]")) {
  start(holder.parentNode, holder);
}
