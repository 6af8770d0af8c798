// Unpack what data.py wrote. Each block and each name keeps its versions, so a step is a look-up.

function timeline(data) {
  const rows = data.rows.map(([field, state, value, target]) => {
    const [bit, width, path, doc, role, kind] = data.fields[field];
    const [start, stop] = [bit >> 3, (bit + width + 7) >> 3];
    [state, value] = [data.texts[state], data.texts[value]];
    return { bit, width, start, stop, path, doc, role, kind, target, state, value };
  });
  const blocks = new Map(
    Object.entries(data.blocks).map(([n, about]) => [+n, { ...about, number: +n, versions: [] }]),
  );
  const shapes = data.shapes.map((shape) => {
    if (!shape.drawn) return shape;
    const [sizes, strides] = [shape.sizes.map(BigInt), shape.strides.map(BigInt)];
    return { ...shape, sizes, strides, offset: BigInt(shape.offset) };
  });
  const names = new Map();

  function advanceBlock(step, [number, patches, toggled]) {
    const block = blocks.get(number);
    const old = block.versions.at(-1);
    const bytes = old ? old.bytes.slice() : new Uint8Array(block.kept).fill(data.fresh);
    const kept = new Set(old?.rows);
    if (!patches) bytes.fill(data.freed);
    for (const [offset, hex] of patches ?? []) {
      hex.match(/../g).forEach((pair, i) => (bytes[offset + i] = parseInt(pair, 16)));
    }
    for (const index of toggled ?? []) if (!kept.delete(rows[index])) kept.add(rows[index]);
    const sorted = [...kept].sort((a, b) => a.bit - b.bit);
    block.versions.push({ block, step, bytes, rows: sorted, freed: !patches });
    return block;
  }

  function advanceName(step, [key, texts, block, storage, shape, version, values, stored]) {
    if (!names.has(key)) names.set(key, { versions: [] });
    const [name, scope, effect] = texts.map((i) => data.texts[i]);
    const label = scope ? `${name} in ${scope}()` : name;
    [shape, values, stored] = [shapes[shape], data.values[values], data.values[stored]];
    const tensor = { step, name, label, effect, block, storage, shape, version, values, stored };
    names.get(key).versions.push({ ...tensor, freed: effect === "freed" });
    return tensor;
  }

  // A scene is one run of one statement, together with whatever is printed after it.
  let [scene, before] = [{ start: 0, steps: [] }, undefined];
  const steps = data.steps.map((packed, index) => {
    const [line, statement, wording, subject, standsAlone, deltas, tensors, source, dest] = packed;
    const [op, text, method, branch, why, account] = data.wordings[wording].map(
      (i) => data.texts[i],
    );
    const speaks = ["print", "error", "cut"].includes(op);
    if (!speaks && statement !== before?.statement) scene = { start: index, steps: [] };
    const step = { index, line, statement, subject, source, dest, scene, speaks };
    Object.assign(step, { op, text, method, branch, why, account, standsAlone: !!standsAlone });
    step.blocks = deltas.map((delta) => advanceBlock(index, delta));
    step.tensors = tensors.map((tensor) => advanceName(index, tensor));
    step.isLast = speaks || data.steps[index + 1]?.[1] !== statement;
    step.narration = before?.op === "print" ? before : before?.narration;
    step.previous = before;
    if (!speaks) scene.steps.push(step);
    return (before = step);
  });

  /** What is there after step `index`, and what has been freed since step `since`. */
  const standing = (histories, index, since) =>
    [...histories.values()]
      .map((history) => versionAt(history, index))
      .filter((version) => version && (!version.freed || version.step >= since));

  return {
    steps,
    blocks,
    releases: new Set([...blocks.values()].map((block) => block.release)),
    hasTensors: names.size > 0,
    memoryAt: ({ index, scene }) =>
      new Map(standing(blocks, index, scene.start).map((each) => [each.block.number, each])),
    tensorsAt: (index, since = Infinity) =>
      standing(names, index, since).filter((tensor) => tensor.effect !== "unnamed"),
  };
}

const versionAt = ({ versions }, index) =>
  versions[0].step > index ? undefined : versions.findLast((each) => each.step <= index);

/** The bits of one row, as a BigInt. */
function bitsOf(row, bytes) {
  const whole = bytes
    .slice(row.start, row.stop)
    .reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return BigInt.asUintN(row.width, whole >> BigInt(row.bit & 7));
}
