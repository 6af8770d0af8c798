"""ExtraMeta appears only when it is needed."""

import layout

sim = layout.Simulator()
t = sim.empty((8, 3), device="meta")  # one step
pointer = sim.release.struct("TensorImpl")["extra_meta_"]
print(
    f"An ordinary tensor's sizes are plain integers, so reading or destroying them never tests "
    f"for a pointer. All that it pays for symbolic shapes is extra_meta_, a null pointer of "
    f"{pointer.size} bytes at offset {pointer.offset}. Now give it a symbolic batch size."
)

n = sim.symbol("n", hint=8)  # one step
with sim.trace() as events:
    t.set_sizes_and_strides([n, 3], [3, 1])
extra = [e.block for e in events if e.op == "malloc" and e.block.kind.endswith("Meta")]
cost = sum(block.nbytes for block in extra)
print(
    f"Only now did it allocate {' and '.join(block.kind for block in extra)}, {cost} bytes in all. "
    f"The true sizes, {layout.inspect(t).sizes}, are there. The plain slots keep their old values, "
    "and the policy bits say not to believe them."
)
try:
    t.sizes()
except layout.CheckError:
    print("sizes() has no integers to give, so it throws. Callers have to use sym_sizes().")

if sim.release.traits.lazy_symbolic_facts:
    print("Even numel waits until someone asks. Watch its bit in available_.")
else:
    print(f"torch {sim.release} has no lazy facts: it worked out numel at once.")
numel = t.sym_numel()  # one step
print(f"It is {numel}, a node of its own.")

sizes = [n, 1, 1, 1, 1, 3]
t.set_sizes_and_strides(sizes, [3, 3, 3, 3, 3, 1])  # one step
print(
    f"The symbolic sizes are in a small vector with room for "
    f"{sim.release.struct('SymDimVector')['InlineElts'].count}. With {len(sizes)} they spill to "
    "the heap, and BeginX no longer points into the struct itself."
)

print("Question: how much would a million ordinary tensors grow, if all this were in TensorImpl?")
print(
    f"Answer: each by {cost} bytes less the pointer's {pointer.size}. That makes "
    f"{cost - pointer.size} MB, on top of the {len(bytes(t))} MB that their TensorImpls take now."
)
