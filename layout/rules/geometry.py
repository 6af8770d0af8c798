"""Sizes, strides and an offset: the bytes that they need, and the other shapes that they fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from layout.abi.traits import Traits
from layout.errors import CheckError, LimitExceeded, TypeCheckError
from layout.rules import contiguity
from layout.rules.words import INT64_MAX, MIN_INLINE, UINT64_MAX, signed, unsigned
from layout.wording import listed

MAX_SORTED_RANK = 1024
"""Torch's way of ordering the dimensions of a copy takes quadratic time."""


class Geometry(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    offset: int

    def pick(self, dims: Sequence[int]) -> Geometry:
        return Geometry([self.sizes[d] for d in dims], [self.strides[d] for d in dims], self.offset)


class Operand(Geometry):
    """A geometry with its release's traits, for the rules that have changed over the years."""

    traits: Traits


def passed(numbers: list[int], traits: Traits) -> list[int]:
    """Python hands sizes to C++ as SymInts, and an old SymInt cannot hold every int64_t."""
    if not traits.promotes_negative and min(numbers, default=0) < MIN_INLINE:
        raise TypeCheckError(f"{min(numbers)} is below -2^62, which a SymInt cannot hold")
    return numbers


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


def meta_nbytes(view: Geometry, itemsize: int, traits: Traits) -> int:
    """The same for the meta device, which counts in SymInts. Those wrap instead of throwing."""
    if 0 in view.sizes:
        return 0
    steps = zip(view.sizes, view.strides, strict=True)
    reaches = [signed((size - 1) * stride) for size, stride in steps]
    sums = [signed(total) for total in accumulate(reaches, initial=view.offset + 1)]
    if not traits.promotes_negative:
        inline([*reaches, *sums])
    return signed(sums[-1] * itemsize)


def check_signs(view: Geometry) -> None:
    if min(view.offset, *view.strides, 0) < 0:
        raise CheckError("strides and the storage offset cannot be negative")


def check_bounds(view: Geometry, itemsize: int, held: int, wraps: bool = False) -> int:
    """Gives the bytes that a view needs. In old releases, a huge offset `wraps` that sum."""
    if not wraps:
        needed = storage_nbytes(view, itemsize)
    elif needed := storage_nbytes(view._replace(offset=0), itemsize):
        needed = signed(needed + view.offset * itemsize)
    if needed > held:
        raise CheckError(f"this shape needs {needed} bytes, but its storage has {held}")
    return needed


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
    if len(sizes) > MAX_SORTED_RANK:
        raise LimitExceeded(
            f"a simulator keeps the order of at most {MAX_SORTED_RANK:,} dimensions in a copy; "
            "ask for contiguous_format"
        )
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
