"""Which tensors see a write, and how torch notices one."""

import layout

sim = layout.Simulator()
x = sim.tensor([10, 11, 12, 13])  # one step
same = x  # one step
print(
    "Two tensors alias when they reach the same memory. The plainest case is = alone, which copies "
    f"nothing: it gives the tensor {x.tolist()} a second name."
)

tail = x[2:]  # one step
print(f"A view is a new tensor over the same storage. This one reaches {tail.tolist()}.")

detached = x.detach()  # one step
print(
    f"detach() does not copy either. Its {detached.numel()} elements are those of x. What it "
    "drops is autograd's record of how x was computed, so no gradient flows back through it."
)

copy = x.clone()  # one step
print(
    f"clone() does copy. Its {copy.numel()} elements are in a storage of their own. But it stays "
    "in autograd's graph, so a gradient does flow back through it. x.detach().clone() shares "
    "neither the memory nor the graph."
)

print("Question: which of these will see x[2] = 99?")
x[2] = 99  # one step
print(
    f"Answer: all but the clone. x is {x.tolist()}, tail is {tail.tolist()} and detached is "
    f"{detached.tolist()}, while copy is still {copy.tolist()}."
)

print(
    f"The write also raised x's version to {x._version}. Views and detach() share one counter, so "
    f"tail says {tail._version} and detached says {detached._version}. The clone has its own, at "
    f"{copy._version}. When autograd saves a tensor, it notes the version, and backward() raises "
    "an error if that has changed."
)
del copy  # one step
del same, tail, detached  # one step

x.numpy()[0] = 77  # one step
print(
    f"A write through numpy() goes around torch. x is now {x.tolist()}, but its version is still "
    f"{x._version}. backward() would not notice, and could give wrong gradients."
)

windows = x.unfold(0, 2, 1)  # one step
print(
    f"A tensor can even alias itself. These {windows.size(0)} sliding windows have strides "
    f"{windows.stride()}, so {windows.numel()} elements share {x.numel()} places. That is overlap."
)

windows[0, 1] = 55  # one step
print(
    f"One write changed two elements: {windows.tolist()}. So in-place arithmetic on such a tensor "
    "is not safe. torch refuses it when a stride is 0, as after expand(), but it does not notice "
    "overlap like this. Clone first."
)
del windows  # one step

even = x[::2]  # one step
odd = x[1::2]  # one step
print(
    f"Sharing a storage is not the same as sharing elements. odd is {odd.tolist()} and even is "
    f"{even.tolist()}, with no place in common. Both are at version {odd._version}."
)

print("Question: does even[0] = 0 change odd's values? And its version?")
even[0] = 0  # one step
print(
    f"Answer: its values stay {odd.tolist()}, but its version goes to {odd._version}. The counter "
    "does not know which places were written, so autograd errs on the safe side."
)
