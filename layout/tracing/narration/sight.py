"""Whether a write reached a tensor's elements."""

from __future__ import annotations

import math
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from layout.rules import overlap
from layout.rules.geometry import Geometry
from layout.timeline.tensors import TensorState
from layout.tracing.narration.facts import Observed, Written

_MOST_ELEMENTS_TRIED = 1 << 24
_PLACEMENT = ("sizes", "strides", "storage_offset")


class Sight(Enum):
    CHANGED = auto()
    """Some of its values differ."""
    REWRITTEN = auto()
    """It was written, and no byte of its storage differs."""
    WRITTEN = auto()
    """It was written, and its values were not all compared."""
    PERHAPS = auto()
    """Its storage was written somewhere."""


def sight_of(old: TensorState, new: TensorState, seen: Observed) -> Sight | None:
    """How a write reached a tensor's elements. None if the witnesses saw none do so."""
    if new.data != old.data or 0 in new.sizes:
        return None
    data = new.data or 0
    differences, writes = seen.differences.get(data), seen.writes.get(data, [])
    differs = differences is not None and bool(differences.any())
    is_placed_alike = all(getattr(old, name) == getattr(new, name) for name in _PLACEMENT)
    own = _own_bytes(new, differences) if differences is not None else None
    if own is not None and own.any():
        return Sight.CHANGED
    is_read_alike = old.values and new.values and (old.dtype, old.lazy) == (new.dtype, new.lazy)
    if is_placed_alike and is_read_alike and old.values != new.values:
        return Sight.CHANGED
    reach = _reach(new, writes)
    if own is not None and data not in seen.partly_compared:
        return Sight.REWRITTEN if reach is Sight.WRITTEN and not differs else None
    if reach:
        return reach
    is_bumped = old.version != new.version and is_placed_alike and not seen.heard_operators
    return Sight.PERHAPS if not writes and own is None and (differs or is_bumped) else None


def _own_bytes(tensor: TensorState, differences: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Which bytes of a tensor's elements differ. None if it reaches past the compared ones."""
    if not tensor.is_strided:
        return None
    view: Any = tensor
    steps = [stride * tensor.itemsize for stride in view.strides]
    sizes = [size if step else 1 for size, step in zip(view.sizes, steps, strict=True)]
    if not 0 <= math.prod(sizes) <= _MOST_ELEMENTS_TRIED:
        return None
    start = view.storage_offset * tensor.itemsize
    try:
        return np.ndarray((*sizes, tensor.itemsize), bool, differences, start, (*steps, 1))
    except (ValueError, TypeError, OverflowError):
        return None


def _reach(tensor: TensorState, writes: list[Written]) -> Sight | None:
    if not (writes and tensor.is_strided):
        return Sight.PERHAPS if writes else None
    view: Any = tensor
    placed = overlap.Placed(
        Geometry(view.sizes, view.strides, view.storage_offset), 0, 8 * tensor.itemsize
    )
    reach = None
    for write in writes:
        try:
            if overlap.between(placed, write.elements):
                is_the_target = tuple(write.elements.view) == tuple(placed.view)
                if is_the_target or not write.is_selective:
                    return Sight.WRITTEN
                reach = Sight.PERHAPS
        except overlap.TooHard:
            reach = Sight.PERHAPS
    return reach
