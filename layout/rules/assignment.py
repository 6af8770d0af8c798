"""The overlaps for which torch refuses to write. It sees two easy kinds, and misses the rest."""

from __future__ import annotations

import math
from itertools import takewhile

from layout.errors import CheckError
from layout.rules import contiguity
from layout.rules.geometry import Geometry
from layout.rules.symbolic import guard_or_false


def refuse_repeats(to: Geometry) -> None:
    """Refuse a stride of 0, which is the only overlap within a tensor that torch sees."""
    for d, (size, stride) in enumerate(zip(to.sizes, to.strides, strict=True)):
        if guard_or_false(stride == 0) and guard_or_false(size > 1) and not _is_empty(to):
            raise CheckError(
                f"dimension {d} has stride 0, so its {size} elements overlap and cannot be written "
                "one by one; clone() the tensor first"
            )


def refuse_partial_overlap(to: Geometry, to_size: int, source: Geometry, source_size: int) -> None:
    """Refuse a copy between overlapping views. Torch compares only plain ones without gaps."""
    if to.is_symbolic() or source.is_symbolic():
        return
    if 0 in to.sizes or not (_is_dense(to) and _is_dense(source)):
        return
    (start, end), (source_start, source_end) = _span(to, to_size), _span(source, source_size)
    is_same = (start, end, [*to.strides]) == (source_start, source_end, [*source.strides])
    if start < source_end and source_start < end and not is_same:
        raise CheckError("the source overlaps the elements that it is copied to; clone() it first")


def without_repeats(view: Geometry) -> Geometry:
    """The same elements, in as few dimensions as can be left out."""
    steps = enumerate(zip(view.sizes, view.strides, strict=True))
    return view.pick([d for d, (size, stride) in steps if size == 0 or (size != 1 and stride)])


def without_leading_ones(view: Geometry) -> Geometry:
    """What assignment by index does to a value before it broadcasts it."""
    ones = takewhile(guard_or_false, (size == 1 for size in view.sizes))
    first = len(list(ones))
    return view.pick(range(first, len(view.sizes)))


def _is_empty(view: Geometry) -> bool:
    return any(guard_or_false(size == 0) for size in view.sizes)


def _is_dense(view: Geometry) -> bool:
    return contiguity.flags(view.sizes, view.strides, math.prod(view.sizes))[contiguity.DENSE_FLAG]


def _span(view: Geometry, itemsize: int) -> tuple[int, int]:
    return view.offset * itemsize, (view.offset + math.prod(view.sizes)) * itemsize
