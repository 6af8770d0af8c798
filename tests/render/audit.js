// Go through every step of a page, in a frame of a given size, and list what a learner would miss.

/** Whether all of a node is on the screen, with nothing over it and nothing clipping it. */
function inView(node) {
  if (!node) return false;
  const { left, right, top, bottom } = node.getBoundingClientRect();
  const middle = (left + right) / 2;
  const hits = (y) => node.contains(node.ownerDocument.elementFromPoint(middle, y));
  return bottom - top > 4 && hits(top + 2) && hits(bottom - 2);
}

function* faults(page, step) {
  const [find, all] = [page.querySelector.bind(page), page.querySelectorAll.bind(page)];
  const story = find(".story");
  const { level } = find(".player").dataset;
  const words = level === "picture" ? step.account || step.text : step.text;
  if (!story.textContent.includes(words)) yield "its words are missing";
  if (![...all(".story > :not(.earlier)")].every(inView)) yield "its words are cut off";
  if (!inView(find(`[data-line="${step.line}"][aria-current]`))) yield "its line is out of view";
  for (const node of [page.documentElement, find(".pane")]) {
    if (node.scrollWidth > node.clientWidth) yield "it scrolls sideways";
  }
  if (!inView(find(".readout")) || !inView(find("[aria-label=next]"))) yield "the frame is cut off";
  if (level === "bytes") {
    const sizes = [...all(".byte")].slice(0, 1).map((byte) => getComputedStyle(byte).fontSize);
    const isOnAWall = page.documentElement.clientWidth >= 1200 && step.highlights.length < 8;
    if (isOnAWall && parseFloat(sizes[0]) < 16) yield `its bytes are ${sizes[0]}`;
    const hidden = step.highlights.filter((selector) => ![...all(selector)].some(inView));
    // No screen holds all that a large constructor writes. Then the page has to say so.
    const isExcused =
      step.highlights.length > 10 && find(".hint").textContent.includes("further down");
    if (hidden.length > (isExcused ? step.highlights.length - 6 : 0))
      yield `out of view: ${hidden}`;
  } else if (step.tensor) {
    const figure = find(".tensor.subject");
    const names = figure?.querySelector(".names").textContent.split(", ");
    if (!names?.includes(step.tensor.name))
      return yield `it shows ${names} for ${step.tensor.name}`;
    const cells = [...figure.querySelectorAll(".cell")];
    const shown = cells.map((cell) => cell.textContent).join();
    if (shown !== step.tensor.values.join()) yield `it shows the values ${shown}`;
    if (!cells.every(inView)) yield "its grid is out of view";
    const stored = figure.closest(".card").querySelectorAll(".stored");
    if (!stored.length || ![...stored].every(inView)) yield "its storage is out of view";
  }
}

async function audit({ name, html, steps, levels }, [width, height]) {
  const frame = Object.assign(document.createElement("iframe"), { srcdoc: html });
  frame.style = `position: fixed; inset: 0; border: 0; width: ${width}px; height: ${height}px`;
  await new Promise((loaded) => document.body.append(Object.assign(frame, { onload: loaded })));
  const [page, found] = [frame.contentDocument, []];
  frame.contentWindow.onerror = (message) => found.push(`${name}: ${message}`);
  const slider = page.querySelector("input");
  for (const level of levels) {
    steps.forEach((step, index) => {
      slider.value = index + 1;
      slider.dispatchEvent(new Event("input"));
      if (level && page.querySelector(".player").dataset.level !== level) {
        page.querySelector(`button[data-level=${level}]`).click();
      }
      const where = `${name} ${index + 1}, ${width}x${height}`;
      const shown = page.querySelector(".player").dataset;
      // The picture has only the ends of statements.
      if (shown.level === "picture" && !step.isLast) return;
      if (+shown.step !== index + 1) found.push(`${where}: stuck`);
      for (const fault of faults(page, step)) found.push(`${where}: ${fault}`);
    });
  }
  frame.remove();
  return found;
}

async function auditAll(lessons, screen) {
  const found = [];
  for (const lesson of lessons) found.push(...(await audit(lesson, screen)));
  return found;
}
