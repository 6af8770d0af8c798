// Unpack what data.py wrote. Each block keeps a list of versions, so any step is a look-up.

function timeline(data) {
  const rows = data.rows.map(([field, state, value, target]) => {
    const [bit, width, path, doc, role, kind] = data.fields[field];
    const [start, stop] = [bit >> 3, (bit + width + 7) >> 3];
    const [stateText, valueText] = [data.texts[state], data.texts[value]];
    return {
      bit,
      width,
      start,
      stop,
      path,
      doc,
      role,
      kind,
      target,
      state: stateText,
      value: valueText,
    };
  });
  const blocks = new Map(
    Object.entries(data.blocks).map(([n, about]) => [+n, { ...about, number: +n, versions: [] }]),
  );

  function advance(step, [number, patches, toggled, shape]) {
    const block = blocks.get(number);
    const old = block.versions.at(-1);
    const bytes = old ? old.bytes.slice() : new Uint8Array(block.kept).fill(data.fresh);
    const version = { block, step, old, bytes, rows: old?.rows ?? [], freed: !patches };
    version.shape = shape === undefined ? old?.shape : shape;
    if (version.freed) {
      bytes.fill(data.freed);
    } else {
      for (const [offset, hex] of patches) {
        bytes.set(
          hex.match(/../g).map((pair) => parseInt(pair, 16)),
          offset,
        );
      }
      const kept = new Set(version.rows);
      for (const index of toggled) if (!kept.delete(rows[index])) kept.add(rows[index]);
      version.rows = [...kept].sort((a, b) => a.bit - b.bit);
    }
    block.versions.push(version);
  }

  // A scene is a run of steps on one line. It lasts through the narration that follows it.
  let [scene, sceneLine, narration] = [0, null, null];
  const steps = data.steps.map(([line, texts, deltas, source, dest], index) => {
    const [op, text, method, branch, why] = texts.map((i) => data.texts[i]);
    for (const delta of deltas) advance(index, delta);
    if (deltas.length && line !== sceneLine) [scene, sceneLine] = [index, line];
    const step = { index, line, op, text, method, branch, why, source, dest, scene, narration };
    if (op === "print") [narration, sceneLine] = [text, null];
    return step;
  });

  /** The version of each block that is live, or was freed in this scene, by number. */
  function memoryAt(step) {
    const memory = new Map();
    for (const block of blocks.values()) {
      if (block.versions[0].step > step.index) continue;
      const version = block.versions.findLast((each) => each.step <= step.index);
      if (!version.freed || version.step >= step.scene) memory.set(block.number, version);
    }
    return memory;
  }

  return { steps, memoryAt, releases: new Set([...blocks.values()].map((b) => b.release)) };
}

/** The bits of one row, as a BigInt. */
function bitsOf(row, bytes) {
  const whole = bytes
    .slice(row.start, row.stop)
    .reduceRight((sum, b) => (sum << 8n) | BigInt(b), 0n);
  return BigInt.asUintN(row.width, whole >> BigInt(row.bit & 7));
}

/** The row of a block whose path ends so. */
const rowOf = (version, path) => version?.rows.find((row) => row.path.endsWith(path));
