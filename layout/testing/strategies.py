"""Hypothesis strategies for the shapes, strides and integers that break tensor code.

Each choice has its plainest option first, so a failure shrinks towards a small contiguous tensor.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from layout.rules.constants import MAX_INLINE
from layout.rules.formats import DIM_ORDER
from layout.rules.words import INT64_MAX, INT64_MIN, MIN_INLINE

try:
    from hypothesis import note
    from hypothesis import strategies as st
    from hypothesis.errors import InvalidArgument
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "layout.testing.strategies needs Hypothesis: pip install hypothesis",
        name=error.name,
    ) from error

if TYPE_CHECKING:
    from layout.api.simulator import Simulator
    from layout.aten.tensor import Tensor

__all__ = ["Geometry", "geometries", "int64s", "ranks", "shapes", "strides", "torch_tensors"]

_MAX_RANK = 9
_VALUES = 8
_SMALL_SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, 8, 17)
_EDGE_SIZES = (1, 1, 2, 3, 5, 17, 31, 32, 33, 33, 63, 64, 65, 65, 127, 128, 129, 129, 129)
_EDGES = (0, 2**31, -(2**31), 2**32, 2**62, MIN_INLINE, INT64_MAX, INT64_MIN)


@dataclass(frozen=True)
class Geometry:
    """Where a tensor's elements lie in its storage, counted in elements.

    In the tensors that it makes, the storage holds 0, 1, 2 and so on, as far as the dtype can
    count, so a value tells where it was read from.
    """

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    storage_offset: int = 0

    def to_torch(self, dtype: Any = "float32", device: Any = "cpu") -> Any:
        """A real tensor. This is plain torch, so any version will do."""
        import torch

        data = torch.arange(self._length()).to(device=device, dtype=_torch_dtype(dtype))
        return data.as_strided(self.sizes, self.strides, self.storage_offset)

    def to_simulated(self, sim: Simulator, dtype: object = "float32") -> Tensor:
        data = sim.tensor(np.arange(self._length()), dtype)  # An array wraps, as in to_torch.
        return data.as_strided(self.sizes, self.strides, self.storage_offset)

    def _length(self) -> int:
        steps = zip(self.sizes, self.strides, strict=True)
        reach = sum((size - 1) * stride for size, stride in steps)
        return self.storage_offset + (0 if 0 in self.sizes else reach + 1)


def int64s() -> st.SearchStrategy[int]:
    """Any int64_t, but often one next to a power of two, and above all -2^62.

    Below that, a SymInt has no room for the value, and moves it to the heap.
    """
    edges = st.one_of(st.sampled_from(_EDGES), st.just(MIN_INLINE))
    near = st.builds(lambda edge, step: edge + step, edges, st.integers(-2, 2))
    return st.one_of(
        st.integers(INT64_MIN, INT64_MAX), near.map(lambda n: min(max(n, INT64_MIN), INT64_MAX))
    )


def ranks(min_rank: int = 0, max_rank: int = _MAX_RANK) -> st.SearchStrategy[int]:
    """Often 4, 5 or 6: the channels-last ranks, and the step from inline sizes to the heap."""
    if not 0 <= min_rank <= max_rank:
        raise InvalidArgument(f"no rank lies between {min_rank} and {max_rank}")
    every = range(min_rank, max_rank + 1)
    # Repeats in one sorted list add weight, and still let a rank shrink to any below it.
    near = [rank for rank in every if abs(rank - MAX_INLINE) <= 1]
    return st.sampled_from(sorted([*every, *near, *near, *near]))


@st.composite
def shapes(
    draw: st.DrawFn,
    min_rank: int = 0,
    max_rank: int = _MAX_RANK,
    *,
    max_numel: int = 4096,
    allow_empty: bool = True,
) -> tuple[int, ...]:
    """Small sizes, and often one near 32, 64 or 128. Some have a 0, unless that is not allowed."""
    if max_numel < 1:
        raise InvalidArgument(f"max_numel must be at least 1, not {max_numel}")
    rank = draw(ranks(min_rank, max_rank))
    if not rank:
        return ()
    is_flat = draw(st.sampled_from((True, *[False] * 15)))  # So a failure can shrink to it.
    # One dimension has a size at which loops go wrong. It is drawn first, so that it always fits,
    # and so that a failure keeps it while the other dimensions shrink away.
    edge = draw(st.sampled_from([size for size in _EDGE_SIZES if size <= max_numel]))
    place = draw(st.sampled_from((-1, -1, 0, -1, -1, 0, -2, -1, 1))) % rank
    may_be_empty = allow_empty and draw(st.sampled_from((False, True)))
    others: list[int] = []
    for _ in range(rank - 1):
        room = max_numel // edge // math.prod(others)
        others.append(min(draw(st.sampled_from(_SMALL_SIZES)), room))
    # Hypothesis follows each new example with several near copies. Tied to the other sizes, a 0
    # turns up in many of these families, and yet fills none of them.
    if may_be_empty and sum(size - 1 for size in others) % 5 == 0:
        edge = 0
    sizes, kept = (*others[:place], edge, *others[place:]), max(min_rank - 1, 0)
    return (*sizes[:kept], math.prod(sizes[kept:])) if is_flat else sizes


@st.composite
def strides(
    draw: st.DrawFn, sizes: Sequence[int], *, allow_overlap: bool = True
) -> tuple[int, ...]:
    """Strides for `sizes`: contiguous, channels-last, permuted, gapped, expanded or overlapping."""
    dims = range(len(sizes))
    row_major = list(reversed(dims))
    orders: list[st.SearchStrategy[Sequence[int]]] = [st.just(row_major)]
    orders += [st.just(order) for order in DIM_ORDER.values() if len(order) == len(sizes)]
    order = draw(st.one_of(*orders, st.permutations(row_major)))
    gap = draw(st.sampled_from(dims)) if draw(_rarely()) and sizes else None
    result, step = [0] * len(sizes), 1
    for d in order:
        result[d] = step * 2 if d == gap else step
        step = result[d] * max(sizes[d], 1)
    # Nothing steps along a dimension of size 1, so any stride there is harmless, or should be.
    free = [d for d in dims if sizes[d] == 1]
    if draw(_rarely()) and free:
        result[draw(st.sampled_from(free))] = draw(st.sampled_from((0, 1, 3, 1000)))
    stepped = [d for d in dims if sizes[d] > 1]
    if allow_overlap and draw(_rarely()) and stepped:
        d = draw(st.sampled_from(stepped))
        result[d] = draw(st.sampled_from((0, 1, result[d] // 2, *(result[e] for e in stepped))))
    return tuple(result)


@st.composite
def geometries(
    draw: st.DrawFn,
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]] | None = None,
    *,
    allow_overlap: bool = True,
) -> Geometry:
    """A shape, strides for it and a storage offset. `shape` is a shape, or a strategy for them."""
    shape = shapes() if shape is None else shape
    sizes = tuple(draw(shape) if isinstance(shape, st.SearchStrategy) else shape)
    steps = draw(strides(sizes, allow_overlap=allow_overlap))
    return Geometry(sizes, steps, draw(st.sampled_from((0, 0, 0, 1, 3, 16))))


@st.composite
def torch_tensors(
    draw: st.DrawFn,
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]] | None = None,
    *,
    dtype: Any = "float32",
    device: Any = "cpu",
    allow_overlap: bool = True,
    elements: st.SearchStrategy[Any] | None = None,
) -> Any:
    """Real tensors over `geometries`. A failure shows the geometry, which a tensor's repr omits.

    The storage holds 0, 1, 2 and so on, or else values drawn from `elements`.
    """
    if elements is not None and not isinstance(elements, st.SearchStrategy):
        raise InvalidArgument(f"elements must be a strategy, such as floats(-1, 1): {elements!r}")
    geometry = draw(geometries(shape, allow_overlap=allow_overlap))
    note(geometry)
    if elements is None:
        return geometry.to_torch(dtype, device)
    import torch

    # Hypothesis cannot draw thousands of values, so a few are dealt out over the storage.
    values = draw(st.lists(elements, min_size=_VALUES, max_size=_VALUES))
    deal = np.random.default_rng(0).integers(_VALUES, size=geometry._length())
    data = torch.tensor(values, dtype=_torch_dtype(dtype))[torch.from_numpy(deal)].to(device)
    return data.as_strided(geometry.sizes, geometry.strides, geometry.storage_offset)


def _torch_dtype(dtype: Any) -> Any:
    import torch

    return getattr(torch, dtype.removeprefix("torch.")) if isinstance(dtype, str) else dtype


def _rarely() -> st.SearchStrategy[bool]:
    return st.sampled_from((False, True, False, False, False))
