"""`tensor[...]` with integers, slices, None and an ellipsis: the indexing that gives a view."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

from layout.errors import IndexCheckError
from layout.rules import arguments, geometry
from layout.rules.geometry import Geometry
from layout.rules.words import INT64_MAX


def steps(base: Geometry, index: Any) -> Iterator[Geometry]:
    """Each geometry on the way from `base` to `base[index]`."""
    items = arguments.per_dimension(index) if isinstance(index, tuple) else [index]
    skipped = len(base.sizes) - sum(item is not None and item is not ... for item in items)
    if skipped < 0:
        raise IndexCheckError(f"too many indices for a tensor of rank {len(base.sizes)}")
    dim = 0
    for item in items:
        if item is ...:
            dim += skipped
            continue
        if isinstance(index, tuple) and _keeps_all(item, base.sizes[dim : dim + 1]):
            dim += 1  # Torch skips this view, and so its checks.
            continue
        if item is None:
            base, dim = geometry.unsqueeze(base, dim), dim + 1
        elif isinstance(item, slice):
            base, dim = geometry.slice_(base, dim, _forward(item)), dim + 1
        elif isinstance(item, Integral) and not isinstance(item, bool):
            base = geometry.select(base, dim, arguments.int64(item))
        elif isinstance(item, float):
            raise IndexCheckError(f"an index is a whole number, which {item} is not")
        else:
            raise TypeError(
                f"an index of type {type(item).__name__} would copy; only integers, slices, "
                "None and ... give a view"
            )
        yield base


def _keeps_all(item: Any, size: Sequence[int]) -> bool:
    if not isinstance(item, slice) or not size:
        return False
    return not item.start and _forward(item).indices(max(size[0], 0)) == (0, size[0], 1)


def _forward(window: slice) -> slice:
    step = 1 if window.step is None else window.step
    if step <= 0:
        raise ValueError("a slice's step must be above zero: torch has no negative strides")
    return slice(window.start, window.stop, min(step, INT64_MAX))
