"""Five dimensions fit inline. Past that, a resize takes one of four slow paths."""

import layout

sim = layout.Simulator()
s = sim.sizes_and_strides()  # one step
s.set_sizes([2, 3, 4])  # one step
s.set_strides([12, 4, 1])
slots = sim.release.struct("SizesAndStrides")["inlineStorage_"].count // 2
print(
    f"Every tensor keeps its shape in these {len(bytes(s))} bytes: the rank, then room for "
    f"{slots} sizes and {slots} strides. At rank {s.size()}, the other slots are dead. "
    "While the rank fits, a resize allocates nothing."
)
s.resize(4)

print(
    f"Slow case 1, inline to heap. Past rank {slots} the shape needs a heap block. The pointer to "
    "it shares its word with the first size, so it can be stored only after that size is copied."
)
s.resize(6)
s.set_sizes([1, 2, 3, 4, 5, 6])
s.set_strides([11, 12, 13, 14, 15, 16])

print(
    f"Slow case 2, growing on the heap. The strides start right after the {s.size()} sizes, so "
    "they have to move up. The room that they move into does not exist yet: realloc must come "
    "before memmove. Old and new places overlap, which is why it is not memcpy."
)
s.resize(8)

print(
    f"Slow case 3, shrinking on the heap. Now the {s.size()} strides are at the end, in the very "
    "part that realloc will cut off. So the order is reversed: memmove first, then realloc."
)
s.resize(6)

print(
    "Slow case 4, heap to inline. Watch outOfLineStorage_: the first memcpy overwrites it with a "
    "size. The pointer has to be saved in a local first, or the strides could not be found, nor "
    "the block freed."
)
s.resize(2)
print(
    f"The shape is back inline, as sizes {s.sizes()} and strides {s.strides()}. All {slots} slots "
    "of each were copied, so old values linger in the dead ones."
)

print("Question: do those old values come back if the rank grows again?")
s.resize(4)  # one step
print(f"Answer: the sizes are {s.sizes()}. Growing zeroes the slots that come into use.")
print("Question: how many bytes does resize(7) ask malloc for?")
with sim.trace() as events:
    s.resize(7)  # one step
print(f"Answer: {events[0].nbytes}, for {s.size()} sizes and {s.size()} strides.")
