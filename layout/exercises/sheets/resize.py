"""Exercise: change a tensor's rank, as c10::SizesAndStrides does.

Sizes and strides are 8 bytes each. They live in a union of 80 bytes, in one of two ways:

    up to rank 5:  union: [5 slots for sizes][5 slots for strides]
    above that:    union: [address of the block]    block: [rank sizes][rank strides]

Each function below is given the union's address, and the old and the new rank. It keeps the sizes
and strides that still fit, and makes any new ones 0. A block must be just large enough, and none
may leak. The caller stores the new rank afterwards.

`heap` is C's library, on addresses that are integers. Unlike C's, it tells you of every mistake:

    heap.malloc(nbytes)             heap.memcpy(dest, source, nbytes)
    heap.realloc(address, nbytes)   heap.memmove(dest, source, nbytes)
    heap.free(address)              heap.memset(dest, byte, nbytes)

`c10-layout lesson resize` shows the idea, and `pytest` grades this file.
"""

from typing import Any

WORD = 8
MAX_INLINE = 5


def load_pointer(heap: Any, address: int) -> int:
    return int.from_bytes(heap.read(address, WORD), "little")


def store_pointer(heap: Any, address: int, pointer: int) -> None:
    heap.write(address, pointer.to_bytes(WORD, "little"))


def inline_to_heap(heap: Any, union: int, old: int, new: int) -> None:
    """old <= 5 < new"""
    raise NotImplementedError


def grow_on_heap(heap: Any, union: int, old: int, new: int) -> None:
    """5 < old < new"""
    raise NotImplementedError


def shrink_on_heap(heap: Any, union: int, old: int, new: int) -> None:
    """5 < new < old"""
    raise NotImplementedError


def heap_to_inline(heap: Any, union: int, old: int, new: int) -> None:
    """new <= 5 < old"""
    raise NotImplementedError
