"""The fast path that skips the vtable, and the bits that guard it."""

import layout

sim = layout.Simulator()
t = sim.empty((1,))  # one step
policy = sim.release.struct("TensorImpl")["sizes_strides_policy_"]
print(
    "In Python, a subclass can replace any method. In C++ it can replace only those marked "
    "virtual, and they cost more. To call one, the code follows the first 8 of these "
    f"{len(bytes(t))} bytes, vptr, to the class's table of methods, the vtable, and jumps from "
    "there."
)

print(
    "sizes(), dim() and numel() run all the time, so they are not virtual. Each tests the "
    f"{policy.bit_width} bits of {policy.name}. Those are {policy.read(bytes(t))} here, so it goes "
    "on to read a field."
)
t.sizes()
t.strides()

# about: sizes_strides_policy_
print("A subclass that keeps its shape elsewhere raises the policy. At 1, strides are virtual.")
t.set_custom_sizes_strides(1)
t.sizes()
t.strides()

# about: sizes_strides_policy_
print("At 2, sizes are too. So only the tensors that need the vtable pay for it.")
t.set_custom_sizes_strides(2)
t.sizes()

t.set_custom_sizes_strides(0)  # one step

print("has_storage() is still virtual, though all that it does is test storage_ for null.")
sparse = sim.empty((2, 3), layout="sparse_coo")  # one step
answer = sparse.has_storage()
print(
    "A sparse tensor keeps its indices and values in other tensors. Its own storage_ is null, or "
    f"points at nothing, so it says {answer}."
)

undefined = sim.undefined()  # one step
answer = undefined.has_storage()
print(
    "Where Python has None, C++ has the undefined tensor. There is just one, a "
    f"{layout.inspect(undefined).type}, so asking it is safe. It says {answer} too."
)

print(
    f"An old proposal to remove more virtual methods had maybe_zero_dim. torch {sim.release} does "
    f"not have it, nor does any supported release. It turns shape {t.sizes()} into a scalar, and "
    "tells dense tensors from the rest by has_storage() and layout(), with no method replaced."
)
t.maybe_zero_dim(True)  # one step
print(f"The rank, size_, is now {t.dim()}, and numel_ is still {t.numel()}.")

print("Question: how many of sizes(), dim() and numel() are virtual calls on the sparse tensor?")
with sim.trace() as events:
    sparse.sizes(), sparse.dim(), sparse.numel()  # one step
print(
    f"Answer: {sum(event.op == 'virtual' for event in events)}. Its {policy.name} is "
    f"{policy.read(bytes(sparse))}, and sizes are virtual only at 2."
)
