"""The arithmetic of views. Each function turns one geometry into another, and touches no memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from layout.abi.spelling import listed
from layout.errors import CheckError, IndexCheckError
from layout.rules import contiguity
from layout.rules.arguments import wrap_dim
from layout.rules.words import INT64_MAX, MIN_INLINE, UINT64_MAX, signed, unsigned


class Geometry(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    offset: int

    def pick(self, dims: Sequence[int]) -> Geometry:
        return Geometry([self.sizes[d] for d in dims], [self.strides[d] for d in dims], self.offset)


def inline(numbers: list[int]) -> list[int]:
    """Torch passes sizes as SymInts, and its kernels refuse one that has moved to the heap."""
    if min(numbers, default=0) < MIN_INLINE:
        raise CheckError(f"{min(numbers)} is below -2^62, which no size or stride may be")
    return numbers


def storage_nbytes(view: Geometry, itemsize: int) -> int:
    """The bytes that a storage needs: up to and including the view's last element."""
    if 0 in view.sizes:
        return 0
    steps = zip(view.sizes, view.strides, strict=True)
    reach = sum(unsigned(size - 1) * unsigned(stride) for size, stride in steps)
    nbytes = (unsigned(view.offset + 1) + reach) * itemsize
    if nbytes > INT64_MAX:
        cause = ", as a negative stride makes it do" * (min(view.strides, default=0) < 0)
        raise CheckError(f"the storage size overflows for sizes {listed(view.sizes)}{cause}")
    return nbytes


def contiguous_nbytes(sizes: Sequence[int], itemsize: int, offset: int = 0) -> int:
    numel = 1
    for size in sizes:
        numel *= unsigned(size)
        if numel > UINT64_MAX:
            break
    if (numel + unsigned(offset)) * itemsize > INT64_MAX:
        raise CheckError(f"the storage size overflows for sizes {listed(sizes)}")
    return (numel + unsigned(offset)) * itemsize


def unchecked_nbytes(view: Geometry, itemsize: int) -> int:
    """The same for the meta device, which counts in SymInts. Those wrap instead of throwing."""
    steps = zip(view.sizes, view.strides, strict=True)
    reach = sum((size - 1) * stride for size, stride in steps)
    return 0 if 0 in view.sizes else signed((view.offset + 1 + reach) * itemsize)


def transpose(base: Geometry, dim0: int, dim1: int) -> Geometry:
    dims = list(range(len(base.sizes)))
    dim0, dim1 = wrap_dim(dim0, len(dims)), wrap_dim(dim1, len(dims))
    if dims:
        dims[dim0], dims[dim1] = dim1, dim0
    return base.pick(dims)


def permute(base: Geometry, dims: Sequence[int]) -> Geometry:
    rank = len(base.sizes)
    if len(dims) != rank:
        raise CheckError(f"permute needs {rank} dimensions, but was given {len(dims)}")
    return base.pick(_distinct(dims, rank))


def expand(base: Geometry, sizes: Sequence[int]) -> Geometry:
    """A dimension of size 1 repeats at no cost: its stride becomes 0."""
    added = len(sizes) - len(base.sizes)
    if added < 0:
        raise CheckError(f"expand needs at least {len(base.sizes)} sizes, not {len(sizes)}")
    new_sizes, strides = list(sizes), [0] * len(sizes)
    for d in reversed(range(len(sizes)) if base.sizes else ()):
        if d >= added:
            size, stride = base.sizes[d - added], base.strides[d - added]
        else:
            size, stride = 1, signed(new_sizes[d + 1] * strides[d + 1])
        if sizes[d] == -1 and d < added:
            raise CheckError(f"a size of -1 has nothing to keep in the new dimension {d}")
        if sizes[d] in (-1, size):
            new_sizes[d], strides[d] = size, stride
        elif size != 1:
            raise CheckError(f"dimension {d} has size {size}, not 1, so cannot become {sizes[d]}")
    return Geometry(new_sizes, strides, base.offset)


def select(base: Geometry, dim: int, index: int) -> Geometry:
    dim = wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    size = base.sizes[dim]
    if not -size <= index < size:
        raise IndexCheckError(f"index {index} is outside dimension {dim}, of size {size}")
    kept = base.pick([d for d in range(len(base.sizes)) if d != dim])
    return kept._replace(offset=signed(base.offset + index % size * base.strides[dim]))


def slice_(base: Geometry, dim: int, window: slice) -> Geometry:
    dim = wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    start, stop, step = window.indices(base.sizes[dim])
    sizes, strides = list(base.sizes), list(base.strides)
    rounded_up = signed(max(stop - start, 0) + step - 1)  # A huge step wraps this below zero.
    sizes[dim] = abs(rounded_up) // step * (-1 if rounded_up < 0 else 1)
    strides[dim] = signed(strides[dim] * step)
    return Geometry(sizes, strides, signed(base.offset + start * base.strides[dim]))


def narrow(base: Geometry, dim: int, start: int, length: int) -> Geometry:
    if not base.sizes or length < 0:
        raise CheckError("narrow needs a tensor with dimensions, and a length that is not negative")
    size = base.sizes[wrap_dim(dim, len(base.sizes))]
    if not -size <= start <= size:
        raise IndexCheckError(f"the start {start} is outside a dimension of size {size}")
    start += size if start < 0 else 0
    if start + length > size:
        raise CheckError(f"{length} elements from {start} run past a dimension of size {size}")
    return slice_(base, dim, slice(start, start + length))


def squeeze(base: Geometry, dims: Sequence[int] | None) -> Geometry:
    rank = len(base.sizes)
    chosen = set(range(rank) if dims is None else _distinct(dims, rank))
    return base.pick([d for d in range(rank) if d not in chosen or base.sizes[d] != 1])


def unsqueeze(base: Geometry, dim: int) -> Geometry:
    sizes, strides = list(base.sizes), list(base.strides)
    dim = wrap_dim(dim, len(sizes) + 1)
    strides.insert(dim, signed(sizes[dim] * strides[dim]) if dim < len(sizes) else 1)
    sizes.insert(dim, 1)
    return Geometry(sizes, strides, base.offset)


def infer_size(shape: Sequence[int], numel: int) -> list[int]:
    """`shape`, with its -1 replaced by whatever gives `numel` elements."""
    if shape.count(-1) > 1 or min(shape, default=0) < -1:
        raise CheckError(f"a shape may have one -1 and no other negative size: {listed(shape)}")
    known = 1
    for size in shape:
        known = signed(known * abs(size))
    if -1 not in shape and known == numel:
        return list(shape)
    if -1 in shape and known > 0 and numel % known == 0:
        return [numel // known if size == -1 else size for size in shape]
    if known == numel == 0:
        raise CheckError(f"the -1 in {listed(shape)} could be anything, as there are no elements")
    raise CheckError(f"the shape {listed(shape)} cannot hold {numel} elements")


def view(base: Geometry, sizes: Sequence[int]) -> Geometry | None:
    """The same elements under new sizes; None if no strides can do that.

    The old dimensions fall into chunks, each evenly spaced in memory. A new dimension may split or
    merge dimensions within a chunk, but may not straddle two.
    """
    strides = [1] * len(sizes)
    if 0 in base.sizes:  # With no elements, any strides will do.
        for d in reversed(range(len(sizes) - 1)):
            strides[d] = signed(max(sizes[d + 1], 1) * strides[d + 1])
        same = list(base.sizes) == list(sizes)
        return Geometry(sizes, base.strides if same else strides, base.offset)
    new = len(sizes) - 1
    for count, step in _chunks(base):
        covered = 1
        while new >= 0 and (covered < count or sizes[new] == 1):
            strides[new] = signed(covered * step)
            covered = signed(covered * sizes[new])
            new -= 1
        if covered != count:
            return None
    return Geometry(sizes, strides, base.offset) if new < 0 or not base.sizes else None


def dense_strides(sizes: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The strides of a copy in `preserve_format`: the same order, with no gaps or overlaps."""
    if contiguity.flags(sizes, strides, math.prod(sizes))[contiguity.DENSE_FLAG]:
        return list(strides)
    order = list(reversed(range(len(sizes))))
    # An insertion sort, because a stride of 0 says nothing about order and has to stay put.
    for start in range(1, len(order)):
        moving = start
        for inner in reversed(range(start)):
            a, b = order[inner], order[moving]
            if 0 in (strides[a], strides[b]):
                continue
            if strides[a] < strides[b]:
                break
            if (strides[a], sizes[a]) > (strides[b], sizes[b]):
                order[inner], order[moving], moving = b, a, inner
    dense, step = [0] * len(sizes), 1
    for d in order:
        dense[d], step = step, step * sizes[d]
    return dense


def _chunks(base: Geometry) -> list[tuple[int, int]]:
    """The element count and the step of each evenly spaced run of dimensions, innermost first."""
    chunks: list[tuple[int, int]] = []
    for size, stride in zip(reversed(base.sizes), reversed(base.strides), strict=True):
        if chunks and (size == 1 or stride == signed(chunks[-1][0] * chunks[-1][1])):
            chunks[-1] = signed(chunks[-1][0] * size), chunks[-1][1]
        else:
            chunks.append((size, stride))
    return chunks


def _distinct(dims: Sequence[int], rank: int) -> list[int]:
    seen: dict[int, None] = {}
    for dim in dims:
        if (dim := wrap_dim(dim, rank)) in seen:
            raise CheckError(f"dimension {dim} is named twice")
        seen[dim] = None
    return list(seen)
