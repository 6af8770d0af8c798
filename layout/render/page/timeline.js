// Unpack what data.py wrote. Each block and each name keeps its versions, so a step is a look-up.

/** @param {Data} data */
export function timeline(data) {
  const rows = data.rows.map(([field, stateText, valueText, target]) => {
    const [bit, width, path, doc, role, kind] = data.fields[field];
    const [start, stop] = [bit >> 3, (bit + width + 7) >> 3];
    const [state, value] = [data.texts[stateText], data.texts[valueText]];
    return { bit, width, start, stop, path, doc, role, kind, target, state, value };
  });
  /** @type {Map<number, Block>} */
  const blocks = new Map();
  for (const [number, about] of Object.entries(data.blocks))
    blocks.set(+number, { ...about, number: +number, versions: [] });
  const shapes = data.shapes.map((shape) => {
    if (!shape.drawn) return shape;
    const [sizes, strides] = [shape.sizes.map(BigInt), shape.strides.map(BigInt)];
    return { ...shape, geometry: { sizes, strides, offset: BigInt(shape.offset) } };
  });
  /** @type {Map<number, {versions: Tensor[]}>} */
  const names = new Map();
  const families = new Set();

  /** @param {number} step @param {PackedBlock} packed */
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
  }

  /** @param {number} step @param {PackedTensor} packed */
  function advanceName(step, packed) {
    const [key, texts, block, storage, shape, version, values, stored, where, ...write] = packed;
    const [written, isCompared] = write;
    const [name, scope, effect] = texts.map((i) => data.texts[i]);
    const [memory, family] = where ?? [];
    if (where) families.add(family);
    if (!names.has(key)) names.set(key, { versions: [] });
    names.get(key).versions.push({
      ...{ step, name, effect, block, storage, memory, family, version, written },
      isCompared: !!isCompared,
      label: scope ? `${name} in ${scope}()` : name,
      freed: effect === "freed",
      shape: shapes[shape],
      values: data.values[values],
      stored: data.values[stored],
    });
  }

  /** @type {Step[]} */
  const steps = data.steps.map((packed, index) => {
    const [file, line, scene, wording, about, isLast, standsAlone, needsBytes, ...rest] = packed;
    const [deltas, tensors, rare] = rest;
    const texts = data.wordings[wording].map((i) => data.texts[i]);
    const [op, text, method, upstream, branch, why, account] = texts;
    for (const delta of deltas) advanceBlock(index, delta);
    for (const tensor of tensors) advanceName(index, tensor);
    return {
      ...{ index, scene, about, op, text, method, upstream, branch, why, account, ...rare },
      place: [file, line],
      last: isLast ? index : undefined,
      speaks: ["print", "error", "cut"].includes(op),
      standsAlone: !!standsAlone,
      needsBytes: !!needsBytes,
    };
  });
  for (const step of steps.toReversed()) step.last ??= steps[step.index + 1].last;
  for (const [first, last, text] of data.repeats) {
    const repeat = { first, last, text };
    for (const step of steps.slice(first, last + 1)) step.repeat = repeat;
  }

  return {
    steps,
    releases: new Set([...blocks.values()].map((block) => block.release)),
    families: families.size,
    hasTensors: names.size > 0,
    /** @param {Step} step */
    memoryAt: ({ index, scene }) =>
      new Map(standing(blocks, index, scene).map((each) => [each.block.number, each])),
    /** @param {number} index */
    tensorsAt: (index, since = Infinity) =>
      standing(names, index, since).filter((tensor) => tensor.effect !== "unnamed"),
  };
}

/** What is there after step `index`, and what has been freed since step `since`.
 * @template {Version | Tensor} T
 * @param {Map<number, {versions: T[]}>} histories @param {number} index @param {number} since
 */
const standing = (histories, index, since) =>
  [...histories.values()]
    .map((history) => versionAt(history, index))
    .filter((version) => version && (!version.freed || version.step >= since));

/** @template {Version | Tensor} T @param {{versions: T[]}} history @param {number} index */
export const versionAt = ({ versions }, index) =>
  versions[0].step > index ? undefined : versions.findLast((each) => each.step <= index);

/** The bits of one row. @param {Row} row @param {Uint8Array} bytes */
export function bitsOf(row, bytes) {
  const whole = bytes
    .slice(row.start, row.stop)
    .reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return BigInt.asUintN(row.width, whole >> BigInt(row.bit & 7));
}
