"""One word that is an integer or a pointer."""

import layout

sim = layout.Simulator()
tag = sim.release.traits.pointer_tag
five = sim.sym_int(5)  # one step
edge = sim.sym_int(-(2**62))  # one step
print(
    f"A SymInt is {len(bytes(five))} bytes, and usually just an integer: {five} is "
    f"{five.word:#x}. A word that starts with the bits 10 is taken for a pointer, so the lowest "
    f"integer that fits is -2^62 = {edge}, which starts with {edge.word >> 62:b}."
)

print("One lower, and the integer's own bits would look like a pointer.")
try:
    low = sim.sym_int(-(2**62) - 1)
    print(
        f"So it was promoted: {low} went into a node on the heap, and the word holds that node's "
        f"address under the tag {tag}. is_heap_allocated() is {low.is_heap_allocated()}, yet "
        f"is_symbolic() is {low.is_symbolic()}."
    )
    del low  # one step
except layout.CheckError:
    print(f"torch {sim.release} has no promotion to a constant node, so it throws instead.")
del five, edge  # one step

n = sim.symbol("n", hint=4)  # one step
print(
    f"The pointer is really there for symbols. The word of {n} starts with the tag {tag}, and the "
    "rest is the address of its node. The node counts the words that point at it."
)

copy = n.copy()
print(f"A copy is the same word and one more reference. is_same is {copy.is_same(n)}.")
moved = copy.move()
print(f"A move leaves the count alone. It takes the word, and leaves {copy.word} behind.")
del copy, moved

twice = n * 2  # one step
print(f"Arithmetic on a symbol is a virtual call on its node, and makes a new one: {twice}.")

print("Question: is -1, whose top bits are all set, taken for a pointer?")
minus = sim.sym_int(-1)  # one step
print(f"Answer: {minus.is_heap_allocated()}. It starts with {minus.word >> 62:b}, not with 10.")
print("Question: how many allocations does it take to copy a symbolic SymInt?")
before = sim.heap.allocations
again = twice.copy()  # one step
print(f"Answer: {sim.heap.allocations - before}. Only a count changes.")
