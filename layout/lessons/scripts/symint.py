"""One word that is an integer or a pointer."""

import layout

sim = layout.Simulator()
tag = sim.release.traits.pointer_tag
five = sim.sym_int(5)  # one step
print(
    "Under torch.compile a size can be a symbol, such as n, in place of a number. A SymInt holds "
    f"either in one word of {len(bytes(five))} bytes. Usually that is just the integer. Its lowest "
    f"byte comes first in memory, so {five} starts with {bytes(five)[:2].hex(' ')}."
)

n = sim.symbol("n", hint=4)  # one step
# about: data_, SymNodeImpl
print(
    f"The symbol {n} needs more room, so it lives in a block of its own, a node. The word holds a "
    f"pointer: the node's address. To tell it from an integer, the word starts with the tag {tag}, "
    "in top bits that no address uses."
)

# about: SymNodeImpl.*refcount_
print("The node counts the words that point at it, so that the last one can free it. Watch a copy.")
copy = n.copy()
# about: data_, SymNodeImpl.*refcount_
print(f"A copy is the same word, and one more on the count. is_same is {copy.is_same(n)}.")

print("A move is how C++ hands a value over when the old variable is no longer needed.")
moved = copy.move()
print(f"It takes the word and leaves {copy.word} behind, so the count does not have to change.")
del copy, moved  # one step

twice = n * 2  # one step
# about: data_, SymNodeImpl
print(f"Arithmetic on a symbol asks its node, which makes a new node: {twice}.")

edge = sim.sym_int(-(2**62))  # one step
print(
    "The tag has a price. Any word whose top two bits are 10 is taken for a pointer, and very "
    "negative integers start that way too. The lowest one that fits is this one, -2^62, which "
    f"starts with {edge.word >> 62:b}."
)

print("One lower, and the integer's own bits would look like a pointer.")
try:
    low = sim.sym_int(-(2**62) - 1)
    # about: data_, ConstantSymNodeImpl
    print(
        f"So it was promoted: {low} went into a node, and the word points at that. "
        f"is_heap_allocated() is {low.is_heap_allocated()}, yet is_symbolic() is "
        f"{low.is_symbolic()}, since the node holds a plain number."
    )
    del low  # one step
except layout.CheckError:
    print(f"torch {sim.release} has no promotion to a node, so it raises an error instead.")
del five, edge  # one step

print("Question: is -1, whose bits are all 1, taken for a pointer?")
minus = sim.sym_int(-1)  # one step
print(f"Answer: {minus.is_heap_allocated()}. It starts with {minus.word >> 62:b}, not with 10.")

print("Question: how many new blocks of heap memory does it take to copy a symbolic SymInt?")
before = sim.heap.allocations
again = twice.copy()  # one step
# about: data_, SymNodeImpl.*refcount_
print(f"Answer: {sim.heap.allocations - before}. The word is copied, and a count goes up by one.")
