"""`tensor[...]` with integers, slices, None and an ellipsis: the indexing that gives a view."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from layout.errors import IndexCheckError
from layout.rules import arguments, views
from layout.rules.geometry import Geometry
from layout.rules.symbolic import expect_true, least_plain, statically_known_true, wrapped
from layout.rules.words import INT64_MAX


def steps(base: Geometry, index: Any) -> Iterator[Geometry]:
    """The views on the way to `base[index]` that torch's checks could refuse, and then that one.

    Torch makes and checks a view for each item in turn. But each lies within the one before. So
    only the first can fail, or one in which a number has wrapped.
    """
    items = arguments.per_dimension(index) if isinstance(index, tuple) else [index]
    rank = len(base.sizes)
    skipped = rank - sum(item is not None and item is not ... for item in items)
    if skipped < 0:
        raise IndexCheckError(f"too many indices for a tensor of rank {rank}")
    sizes: list[int] = []
    strides: list[int] = []
    offset, dim, is_first = base.offset, 0, True  # The dimensions from `dim` on are still to come.

    def whole() -> Geometry:
        return Geometry([*sizes, *base.sizes[dim:]], [*strides, *base.strides[dim:]], offset)

    for item in items:
        if item is not ... and (dim if item is None else dim + 1) > rank:
            raise IndexCheckError(f"too many indices for a tensor of rank {rank}")
        count = skipped if item is ... else 0 if item is None else 1
        part = Geometry(base.sizes[dim : dim + count], base.strides[dim : dim + count], offset)
        makes_view = item is not ... and not (isinstance(index, tuple) and _keeps_all(item, part))
        if item is None:
            stride = wrapped(base.sizes[dim] * base.strides[dim]) if dim < rank else 1
            part = Geometry([1], [stride], offset)
        elif makes_view:
            part = _indexed(part, item, dim)
        sizes += part.sizes
        strides += part.strides
        offset, dim = part.offset, dim + count
        if makes_view and (is_first or least_plain([offset, *part.sizes, *part.strides]) < 0):
            is_first = False
            yield whole()
    if not is_first:
        yield whole()


def _indexed(part: Geometry, item: Any, dim: int) -> Geometry:
    """One dimension under one item."""
    if isinstance(item, slice):
        return views.slice_(part, 0, *_bounds(item))
    if isinstance(item, float):
        raise IndexCheckError(f"an index is a whole number, which {item} is not")
    is_mask = isinstance(item, bool) or arguments.dtype_name(item) in ("bool", "uint8")
    if arguments.is_sequence(item) or not hasattr(item, "__index__") or is_mask:
        raise TypeError(
            f"an index of type {type(item).__name__} would copy; only integers, slices, None "
            "and ... give a view. For any other, index .numpy()"
        )
    return views.at(part, 0, views.position(arguments.sym_int64(item), dim, part.sizes[0]))


def _keeps_all(item: Any, part: Geometry) -> bool:
    """Whether a slice takes everything. Among several items, torch skips it, and so its checks."""
    if not isinstance(item, slice):
        return False
    (start, stop, step), size = _bounds(item), part.sizes[0]
    if type(size) is int and size < 0:
        return False
    starts_at_zero = start is None or statically_known_true(start == 0)
    reaches_end = stop is None or statically_known_true((stop >= size) | (size == 0))
    return starts_at_zero and reaches_end and statically_known_true(step == 1)


def _bounds(window: slice) -> tuple[int | None, int | None, int]:
    start = None if window.start is None else arguments.integer(window.start)
    stop = None if window.stop is None else arguments.integer(window.stop)
    step = 1 if window.step is None else arguments.integer(window.step)
    if not expect_true(step > 0):
        raise ValueError("a slice's step must be above zero: torch has no negative strides")
    return start, stop, min(step, INT64_MAX) if type(step) is int else step
