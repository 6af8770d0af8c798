"""ExtraMeta appears only when it is needed."""

import layout

sim = layout.Simulator()
t = sim.empty((8, 3), device="meta")  # one step
pointer = sim.release.struct("TensorImpl")["extra_meta_"]
print(
    "torch.compile works out shapes with tensors that have no data, and whose sizes may be "
    f"symbols, such as n. Ordinary tensors should not pay for that. So the sizes {t.sizes()} are "
    f"plain integers, and the only cost is {pointer.name}: a pointer of {pointer.size} bytes that "
    "is null, or points at nothing."
)

n = sim.symbol("n", hint=8)  # one step
print("Now give the tensor a symbolic batch size, n. The hint is its value in this one run.")
with sim.trace() as events:
    t.set_sizes_and_strides([n, 3], [3, 1])
extra = [e.block for e in events if e.op == "malloc" and e.block.kind.endswith("Meta")]
cost = sum(block.nbytes for block in extra)
# about: has_symbolic_sizes_strides_, sizes_.InlineElts[0], sizes_.InlineElts[1]
print(
    f"Only now did it allocate {' and '.join(block.kind for block in extra)}, {cost} bytes in all. "
    f"The true sizes, {layout.inspect(t).sizes}, are there. The plain slots keep their old values, "
    "and has_symbolic_sizes_strides_ says not to believe them."
)

try:
    t.sizes()
except layout.CheckError:
    print("sizes() has no integers to give, so it throws an error. C++ code must use sym_sizes().")

if sim.release.traits.lazy_symbolic_facts:
    print(
        "Arithmetic on symbols is slow, so even the number of elements waits until someone asks. "
        "available_ has a bit for each fact that has been worked out."
    )
else:
    print(f"torch {sim.release} has no lazy facts: it worked out the number of elements at once.")
numel = t.sym_numel()  # one step
# about: data_, SymNodeImpl
print(
    f"The number of elements is {numel}. A formula like that lives in a block of its own, a node."
)

sizes = [n, 1, 1, 1, 1, 3]
t.set_sizes_and_strides(sizes, [3, 3, 3, 3, 3, 1])  # one step
# about: sizes_.BeginX, SymInt[]
print(
    "The symbolic sizes are in a list with room for "
    f"{sim.release.struct('SymDimVector')['InlineElts'].count} inside the struct. With "
    f"{len(layout.inspect(t).sizes)} they spill into a block of their own. BeginX, the pointer to "
    "the first one, now leads there."
)

print("Question: how much would a million ordinary tensors grow, if all this were in TensorImpl?")
print(
    f"Answer: each by about {cost} bytes, less the pointer's {pointer.size}. That makes "
    f"{cost - pointer.size} MB, on top of the {len(bytes(t))} MB that their TensorImpls take now."
)
