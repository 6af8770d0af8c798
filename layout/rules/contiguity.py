"""The facts that a tensor caches about its shape: its numel, and six contiguity flags.

The tests take ints or SymInts. On SymInts, each comparison guards.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from layout.rules import words
from layout.rules.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS, DIM_ORDER, times

CONTIGUOUS_FLAG = {
    CONTIGUOUS: "is_contiguous_",
    CHANNELS_LAST: "is_channels_last_contiguous_",
    CHANNELS_LAST_3D: "is_channels_last_3d_contiguous_",
}
STRIDES_LIKE_FLAG = {CHANNELS_LAST: "is_channels_last_", CHANNELS_LAST_3D: "is_channels_last_3d_"}
DENSE_FLAG = "is_non_overlapping_and_dense_"
FLAGS = (*CONTIGUOUS_FLAG.values(), *STRIDES_LIKE_FLAG.values(), DENSE_FLAG)
_NO_FORMAT = dict.fromkeys(FLAGS[:-1], False)


def checked_product(sizes: Iterable[int]) -> int | None:
    """The product, or None if it overflows at any step, even one that a later 0 would undo.

    Sizes are taken as unsigned, which is how a negative one comes to be an overflow.
    """
    product = 1
    for size in sizes:
        product *= words.unsigned(size)
        if product > words.UINT64_MAX:
            return None
    return product if product <= words.INT64_MAX else None


def dim_order(memory_format: str, rank: int) -> Sequence[int] | None:
    """The dimensions from innermost to outermost; None if the format needs another rank."""
    if memory_format == CONTIGUOUS:
        return range(rank - 1, -1, -1)
    order = DIM_ORDER[memory_format]
    return order if len(order) == rank else None


def is_packed(memory_format: str, sizes: Sequence[Any], strides: Sequence[Any]) -> bool:
    """Whether each stride is the product of the sizes inside it. A size of 1 has any stride."""
    order = dim_order(memory_format, len(sizes))
    expected: Any = 1
    for d in order or ():
        if sizes[d] != 1:
            if strides[d] != expected:
                return False
            expected = times(expected, sizes[d])
    return order is not None


def is_strides_like(memory_format: str, sizes: Sequence[Any], strides: Sequence[Any]) -> bool:
    """Whether the strides rise in a channels-last order, with or without gaps."""
    order = dim_order(memory_format, len(sizes))
    if order is None or strides[1] == 0:
        return False
    least: Any = 0
    for d in order:
        if sizes[d] == 0 or strides[d] < least:
            return False
        if d == 0 and least == strides[1]:  # N111 fits both orders; the default one wins.
            return False
        least = times(strides[d], sizes[d]) if sizes[d] > 1 else strides[d]
    return True


def dims_by_stride(sizes: Sequence[Any], strides: Sequence[Any]) -> list[int]:
    """The dimensions from the smallest stride up, with those of size 0 or 1 last."""
    return sorted(range(len(sizes)), key=lambda d: (sizes[d] < 2, strides[d]))


def is_dense_in(order: Sequence[int], sizes: Sequence[Any], strides: Sequence[Any]) -> bool:
    """Whether the dimensions, taken in this order, cover a run of elements exactly once."""
    expected: Any = 1
    for d in order:
        if sizes[d] < 2:
            break
        if strides[d] != expected:
            return False
        expected = times(expected, sizes[d])
    return True


def format_flags(sizes: Sequence[Any], strides: Sequence[Any], numel: Any) -> dict[str, bool]:
    """The five flags about memory formats. Only the plain one counts an empty tensor as packed."""
    is_contiguous = bool(numel == 0) or is_packed(CONTIGUOUS, sizes, strides)
    if len(sizes) not in (4, 5):  # No other rank has a channels-last format.
        return _NO_FORMAT | {CONTIGUOUS_FLAG[CONTIGUOUS]: is_contiguous}
    values = (
        is_contiguous,
        is_packed(CHANNELS_LAST, sizes, strides),
        is_packed(CHANNELS_LAST_3D, sizes, strides),
        is_strides_like(CHANNELS_LAST, sizes, strides),
        is_strides_like(CHANNELS_LAST_3D, sizes, strides),
    )
    return dict(zip(FLAGS, values, strict=False))


def flags(sizes: Sequence[int], strides: Sequence[int], numel: int) -> dict[str, bool]:
    """All six, by field name."""
    found = format_flags(sizes, strides, numel)
    packed = any(found[name] for name in CONTIGUOUS_FLAG.values())
    return found | {
        DENSE_FLAG: packed or is_dense_in(dims_by_stride(sizes, strides), sizes, strides)
    }
