"""Whether two indices reach the same memory, in one tensor or in two. The answers are exact.

The question is a linear equation in bounded integers, which can take exponential time. Torch does
not try, and says "too hard" of anything but the plain cases. numpy has a solver, which says only
yes or no. So a pair of indices comes from halving each dimension, and asking again.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from layout.rules.geometry import Geometry

Index = tuple[int, ...]
Pair = tuple[Index, Index]

MAX_WORK: Any = 20_000
"""How many candidate solutions numpy may try for one question: a few milliseconds' worth."""


class TooHard(Exception):
    """The solver ran out of work before it had an answer."""


class Placed(NamedTuple):
    """A tensor at an address. The address and the width of an element are in bits."""

    view: Geometry
    address: int
    width: int

    def extent(self) -> tuple[int, int]:
        """The first bit that it reaches, and the one after the last."""
        first, last = extent(self.view)
        return self.address + first * self.width, self.address + (last + 1) * self.width


def extent(view: Geometry) -> tuple[int, int]:
    """The lowest and the highest element of a view that has elements."""
    reaches = [(size - 1) * stride for size, stride in zip(view.sizes, view.strides, strict=True)]
    return (
        view.offset + sum(reach for reach in reaches if reach < 0),
        view.offset + sum(reach for reach in reaches if reach > 0),
    )


def element_at(view: Geometry, index: Index) -> int:
    return view.offset + sum(i * stride for i, stride in zip(index, view.strides, strict=True))


def within(view: Geometry) -> Pair | None:
    """Two indices that reach one element; None if there are none.

    Of the dimensions in which such a pair differs, one has the largest stride. Sliding both indices
    along it until one of them is 0 gives another pair. So it is enough to ask, of each dimension,
    whether its first slice meets its other slices.
    """
    if 0 in view.sizes:
        return None
    dims = sorted(_moving(view), key=lambda d: abs(view.strides[d]))
    too_hard = False
    for count, dim in enumerate(dims, 1):
        (*inner, size), strides, _ = view.pick(dims[:count])
        first = Geometry([*inner, 1], strides, 0)
        others = Geometry([*inner, size - 1], strides, view.strides[dim])
        try:
            pair = _meeting(first, others)
        except TooHard:
            too_hard, pair = True, None
        if pair:
            later = (*pair[1][:-1], pair[1][-1] + 1)
            low, high = sorted(_spread(index, dims, view) for index in (pair[0], later))
            return low, high
    if too_hard:
        raise TooHard
    return None


def between(first: Placed, second: Placed) -> Pair | None:
    """An index of each, whose elements have a bit in common; None if there are none."""
    if 0 in first.view.sizes or 0 in second.view.sizes:
        return None
    unit = math.gcd(first.width, second.width, first.address - second.address)

    def in_units(placed: Placed) -> Geometry:
        """An element that is several units wide is one more dimension."""
        sizes, strides, offset = placed.view.pick(_moving(placed.view))
        step, start = placed.width // unit, (placed.address - first.address) // unit
        return Geometry([*sizes, step], [*(s * step for s in strides), 1], start + offset * step)

    pair = _meeting(in_units(first), in_units(second))
    return pair and (
        _spread(pair[0], _moving(first.view), first.view),
        _spread(pair[1], _moving(second.view), second.view),
    )


def _moving(view: Geometry) -> list[int]:
    """The dimensions in which an index can be other than 0."""
    return [d for d, size in enumerate(view.sizes) if size > 1]


def _spread(index: Index, dims: list[int], view: Geometry) -> Index:
    """An index of the whole view, from one of some of its dimensions."""
    chosen = dict(zip(dims, index, strict=False))
    return tuple(chosen.get(d, 0) for d in range(len(view.sizes)))


def _meeting(first: Geometry, second: Geometry) -> Pair | None:
    if not _meet(first, second):
        return None
    index, first = _narrowed(first, second)
    return index, _narrowed(second, first)[0]


def _narrowed(view: Geometry, other: Geometry) -> tuple[Index, Geometry]:
    """Halve a view that meets `other` down to one element that does, and give its index too."""
    index = [0] * len(view.sizes)
    for d, stride in enumerate(view.strides):
        while (size := view.sizes[d]) > 1:
            half, before, after = size // 2, view.sizes[:d], view.sizes[d + 1 :]
            low = view._replace(sizes=[*before, half, *after])
            high = Geometry(
                [*before, size - half, *after], view.strides, low.offset + half * stride
            )
            try:
                is_low = _meet(low, other)
            except TooHard:  # The other half may be easier, and either answer for it settles this.
                is_low = not _meet(high, other)
            view = low if is_low else high
            index[d] += 0 if is_low else half
    return tuple(index), view


def _meet(first: Geometry, second: Geometry) -> bool:
    lows, highs = zip(extent(first), extent(second), strict=True)
    if max(lows) > min(highs):
        return False
    if first.offset == second.offset:
        return True
    if max(highs) - min(lows) >= 2**62:
        raise TooHard
    import numpy as np

    def array_like(view: Geometry) -> SimpleNamespace:
        """Bytes at a made-up address. The solver never reads them, and nothing else sees them."""
        sizes, strides, offset = view.pick([d for d in _moving(view) if view.strides[d]])
        data = (offset - min(lows) + 1, True)
        shape = {"shape": (1, *sizes), "strides": (0, *strides)}
        return SimpleNamespace(__array_interface__={"data": data, "typestr": "|u1", **shape})

    try:
        return bool(np.shares_memory(array_like(first), array_like(second), MAX_WORK))
    except (RuntimeError, OverflowError, ValueError):  # Too much work, or too large for numpy.
        raise TooHard from None
