"""The fast path that skips the vtable, and the bits that guard it."""

import layout

sim = layout.Simulator()
t = sim.empty((1,))  # one step
policy = sim.release.struct("TensorImpl")["sizes_strides_policy_"]
print(
    f"sizes(), dim() and numel() run all the time, so they are not virtual. Each tests the "
    f"{policy.bit_width} bits of {policy.name}, in byte {policy.offset}. Those are "
    f"{policy.read(bytes(t))} here, so it goes on to read a field."
)
t.sizes()
t.strides()

print("A subclass that keeps its shape elsewhere raises the policy. At 1, strides are virtual.")
t.set_custom_sizes_strides(1)
t.sizes()
t.strides()
print("At 2, sizes are too. Only the tensors that ask for the vtable pay for it.")
t.set_custom_sizes_strides(2)
t.sizes()
t.set_custom_sizes_strides(0)

print("has_storage() is still virtual, though all that it does is test storage_ for null.")
sparse = sim.empty((2, 3), layout="sparse_coo")  # one step
answer = sparse.has_storage()
print(f"A sparse tensor keeps its indices and values in other tensors, so it says {answer}.")
undefined = sim.undefined()  # one step
answer = undefined.has_storage()
print(
    f"Undefined tensors all point at one static {layout.inspect(undefined).type}, in place of "
    f"null. It says {answer} too, and does not throw."
)

print(
    f"maybe_zero_dim comes from a proposal to remove more virtual methods. torch {sim.release} "
    f"does not have it, nor does any supported release. It turns shape {t.sizes()} into a scalar, "
    "and tells dense tensors from the rest by has_storage() and layout(), not by an override."
)
t.maybe_zero_dim(True)
print(f"The shape is now {t.sizes()}, and numel() is still {t.numel()}.")

print("Question: how many of sizes(), dim() and numel() are virtual calls on the sparse tensor?")
with sim.trace() as events:
    sparse.sizes(), sparse.dim(), sparse.numel()  # one step
print(
    f"Answer: {sum(event.op == 'virtual' for event in events)}. Its policy is "
    f"{policy.read(bytes(sparse))}, and sizes are virtual only at 2."
)
