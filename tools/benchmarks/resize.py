"""The model's resize against the same branches on bare cffi, with nothing checked."""

import time

from cffi import FFI

import layout
from layout.memory.heap import QUARANTINE_BLOCKS

RANKS = (3, 7, 9, 6, 3)

ffi = FFI()
ffi.cdef("""
    struct Shape { size_t size; union { int64_t *heap; int64_t slots[10]; }; };
    void *malloc(size_t); void *realloc(void *, size_t); void free(void *);
    void *memcpy(void *, void *, size_t); void *memmove(void *, void *, size_t);
    void *memset(void *, int, size_t);
""")
libc = ffi.dlopen(None)


def unchecked_resize(shape, new):
    old = shape.size
    if new == old:
        return
    if new <= 5 and old <= 5:
        if old < new:
            libc.memset(shape.slots + old, 0, (new - old) * 8)
            libc.memset(shape.slots + 5 + old, 0, (new - old) * 8)
    elif new <= 5:
        block = shape.heap
        libc.memcpy(shape.slots, block, 40)
        libc.memcpy(shape.slots + 5, block + old, 40)
        libc.free(block)
    elif old <= 5:
        block = ffi.cast("int64_t *", libc.malloc(new * 16))
        libc.memcpy(block, shape.slots, old * 8)
        libc.memset(block + old, 0, (new - old) * 8)
        libc.memcpy(block + new, shape.slots + 5, old * 8)
        libc.memset(block + new + old, 0, (new - old) * 8)
        shape.heap = block
    elif old < new:
        block = shape.heap = ffi.cast("int64_t *", libc.realloc(shape.heap, new * 16))
        libc.memmove(block + new, block + old, old * 8)
        libc.memset(block + old, 0, (new - old) * 8)
        libc.memset(block + new + old, 0, (new - old) * 8)
    else:
        libc.memmove(shape.heap + new, shape.heap + old, new * 8)
        shape.heap = ffi.cast("int64_t *", libc.realloc(shape.heap, new * 16))
    shape.size = new


def measure(cycles: int = 300, rounds: int = 150) -> tuple[float, float]:
    """Seconds for one cycle through the ranks: ours, then the baseline's. The best round counts.

    Rounds are short, or only the quicker side would ever finish one undisturbed.
    """
    ranks, ours, baseline = RANKS * cycles, [], []
    bare = ffi.new("struct Shape *")
    with layout.Simulator("2.13") as sim:
        shape = sim.sizes_and_strides()
        for rank in RANKS * QUARANTINE_BLOCKS:  # Until the quarantine is full, `free` is cheaper.
            shape.resize(rank)
        for _ in range(rounds):
            start = time.process_time()
            for rank in ranks:
                shape.resize(rank)
            middle = time.process_time()
            for rank in ranks:
                unchecked_resize(bare, rank)
            ours.append(middle - start)
            baseline.append(time.process_time() - middle)
    return min(ours) / cycles, min(baseline) / cycles
