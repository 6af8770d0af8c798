"""Five dimensions fit inline. Past that, a resize takes one of four slow paths."""

import layout

sim = layout.Simulator()
s = sim.sizes_and_strides()  # one step
s.set_sizes([2, 3, 4])  # one step
s.set_strides([12, 4, 1])
slots = sim.release.struct("SizesAndStrides")["inlineStorage_"].count // 2
print(
    f"Every tensor keeps its shape in these {len(bytes(s))} bytes. First comes size_, the rank, "
    f"which is the number of dimensions. Then there are slots for {slots} sizes and {slots} "
    f"strides, inline: in the struct itself. At rank {s.size()} the other slots are dead, or "
    "unused."
)

print("While the rank fits, a resize needs no new memory. memset fills the new slots with zeros.")
s.resize(4)

print(
    f"Slow case 1, inline to heap. Past rank {slots}, the shape needs a block of its own from the "
    "heap, the memory that malloc hands out. memcpy copies the old values there. The block's "
    "address, a pointer, then takes the first size's slot, so it has to be stored after the copy."
)
s.resize(6)

s.set_sizes([1, 2, 3, 4, 5, 6])
s.set_strides([11, 12, 13, 14, 15, 16])

print(
    f"Slow case 2, growing on the heap. The strides come right after the {s.size()} sizes, so more "
    "sizes push them to higher offsets. That room does not exist yet, so realloc first swaps the "
    "block for a larger one. Then memmove shifts them: it is a memcpy whose two ranges may overlap."
)
s.resize(8)

print(
    f"Slow case 3, shrinking on the heap. Now the {s.size()} strides are at the end, in the very "
    "part that realloc will cut off. So the order is reversed: memmove brings them to lower "
    "offsets first, and realloc comes second."
)
s.resize(6)

print(
    "Slow case 4, heap to inline. Watch the pointer, outOfLineStorage_: the first memcpy "
    "overwrites it with a size. So the code saves it in a variable first. Otherwise it could "
    "neither find the strides nor give the block back with free."
)
s.resize(2)
print(
    f"The shape is back inline, as sizes {s.sizes()} and strides {s.strides()}. All {slots} slots "
    "of each were copied, so old values linger in the dead ones."
)

print("Question: do those old values come back if the rank grows again?")
s.resize(4)  # one step
print(f"Answer: no, the sizes are {s.sizes()}. Growing zeroes the slots that come into use.")

print("Question: how many bytes does resize(7) ask malloc for?")
with sim.trace() as events:
    s.resize(7)  # one step
print(f"Answer: {events[0].nbytes}, for {s.size()} sizes and {s.size()} strides of 8 bytes each.")
