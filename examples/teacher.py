"""Watch a shape outgrow its five inline slots, move to the heap, and come back. Needs no torch."""

import layout

LIBC = ("malloc", "realloc", "free", "memcpy", "memmove", "memset")

with layout.Simulator("2.13") as sim:
    shape = sim.sizes_and_strides()
    shape.set_sizes([2, 3, 4])
    shape.set_strides([12, 4, 1])

    for rank in (7, 9, 6, 3):
        print(f"rank {shape.size()} to {rank}:", end=" ")
        with sim.trace() as events:
            shape.resize(rank)
        print(", ".join(f"{e.op} {e.nbytes or ''}".strip() for e in events if e.op in LIBC))

    print()
    print(layout.inspect(shape))
