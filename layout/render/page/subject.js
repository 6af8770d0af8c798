// What a step is about. That decides what is open, what is in view, and which level comes first.

/** A word such as numel_ or BeginX. One with brackets after it is a method, and no field. */
const FIELD_NAME = /\b(?:\w+_|[A-Z][a-z]+[A-Z]\w*|vptr)\b(?!\()/g;

/** The numbers of the blocks that a step is about, the foremost first. */
function blocksAbout(step) {
  while (step.speaks && !step.subject.length && step.previous) step = step.previous;
  const steps = step.speaks ? [] : step.scene.steps;
  const affected = steps.flatMap((each) => each.tensors).filter((tensor) => tensor.effect);
  const made = affected.filter((tensor) => ["new", "found", "view"].includes(tensor.effect));
  const numbers = [...made, ...affected].map((tensor) => tensor.block);
  const mentioned = step.subject;
  return [
    ...new Set([
      ...mentioned.filter((number) => numbers.includes(number)),
      ...numbers,
      ...mentioned,
      ...step.blocks.map((block) => block.number),
    ]),
  ];
}

/** The fields that a step's words name: {name, block, rows}, each in the nearest block with one. */
function fieldsNamed(step, memory, about) {
  // A step that changes bytes is about those. Its reason may name others in passing.
  if (step.blocks.length && step.op !== "snapshot") return [];
  const words = new Set(`${step.text} ${step.why}`.match(FIELD_NAME));
  if (!words.size) return [];
  const nearest = new Set(about);
  for (const number of nearest) memory.get(number)?.rows.forEach((row) => nearest.add(row.target));
  const recent = [...memory.values()].sort((a, b) => b.step - a.step);
  const versions = [...[...nearest].map((number) => memory.get(number)), ...recent];
  return [...words].flatMap((name) => {
    const isNamed = (row) => row.path.split(/[.[]/).includes(name);
    const version = versions.find((each) => each && !each.freed && each.rows.some(isNamed));
    return version ? { name, block: version.block.number, rows: version.rows.filter(isNamed) } : [];
  });
}

/** Whether a statement shows only in the bytes: it is about no tensor, or it pokes at a struct. */
function isAboutBytes(scene, blocks) {
  const pokes = (step) =>
    step.op === "write" && !step.method && step.blocks.some((block) => block.kind !== "data");
  if (scene.steps.some(pokes)) return true;
  const kinds = scene.steps
    .slice(-1)
    .flatMap(blocksAbout)
    .map((number) => blocks.get(number)?.kind);
  return (
    kinds.length > 0 && !kinds.includes("TensorImpl") && !kinds.every((kind) => kind === "data")
  );
}
