"""Sizes, strides and an offset: the bytes that they need, and the other shapes that they fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from layout.abi.traits import Traits
from layout.errors import CheckError, LimitExceeded, TypeCheckError
from layout.rules import contiguity
from layout.rules.symbolic import (
    Truth,
    any_symbolic,
    expect_true,
    guard_or_false,
    holds_at_hints,
    is_special_case,
    least_plain,
    statically_known_true,
    sym_max,
    wrapped,
)
from layout.rules.words import INT64_MAX, MIN_INLINE, UINT64_MAX, signed, unsigned
from layout.wording import listed

MAX_SORTED_RANK = 1024
"""Torch's way of ordering the dimensions of a copy takes quadratic time."""

Decider = Callable[[Truth], bool]


class Geometry(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    offset: int

    def pick(self, dims: Sequence[int]) -> Geometry:
        return Geometry([self.sizes[d] for d in dims], [self.strides[d] for d in dims], self.offset)

    def is_symbolic(self) -> bool:
        return any_symbolic([*self.sizes, *self.strides, self.offset])


class Operand(Geometry):
    """A geometry with its release's traits, for the rules that have changed over the years."""

    traits: Traits


def passed(numbers: list[int], traits: Traits) -> list[int]:
    """Refuse sizes that Python cannot hand to C++, as an old SymInt cannot hold every int64_t."""
    if not traits.promotes_negative and least_plain(numbers) < MIN_INLINE:
        raise TypeCheckError(f"{least_plain(numbers)} is below -2^62, which a SymInt cannot hold")
    return numbers


def inline(numbers: list[int]) -> list[int]:
    """Refuse a plain number whose SymInt has moved to the heap, as torch's kernels do."""
    if least_plain(numbers) < MIN_INLINE:
        raise CheckError(f"{least_plain(numbers)} is below -2^62, which no size or stride may be")
    return numbers


def storage_nbytes(view: Geometry, itemsize: int) -> int:
    """The bytes that a storage needs: up to and including the view's last element."""
    if 0 in view.sizes:
        return 0
    steps = zip(view.sizes, view.strides, strict=True)
    reach = sum(unsigned(size - 1) * unsigned(stride) for size, stride in steps)
    nbytes = (unsigned(view.offset + 1) + reach) * itemsize
    if nbytes > INT64_MAX:
        cause = ", as a negative stride makes it do" if least_plain(view.strides) < 0 else ""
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
    """The bytes that a meta or a symbolic tensor needs. SymInts wrap, instead of throwing."""
    if any(is_special_case(size == 0) for size in view.sizes):
        return 0
    steps = zip(view.sizes, view.strides, strict=True)
    reaches = [wrapped((size - 1) * stride) for size, stride in steps]
    sums = [wrapped(total) for total in accumulate(reaches, initial=view.offset + 1)]
    if not traits.promotes_negative:
        inline([*reaches, *sums])
    return wrapped(sums[-1] * itemsize)


def check_signs(view: Geometry) -> None:
    if min(view.offset, *view.strides, 0) < 0:
        raise CheckError("strides and the storage offset cannot be negative")


def expect_not_negative(what: str, numbers: Sequence[int]) -> None:
    for number in numbers:
        if not expect_true(number >= 0):
            raise CheckError(f"{what} cannot be negative, as {number} is")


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
    sizes, missing, known = list(shape), None, 1
    for d, size in enumerate(shape):
        if missing is None and guard_or_false(size == -1):
            missing = d
        elif expect_true(size >= 0):
            known = wrapped(known * size)
        else:
            raise CheckError(f"a shape may have one -1 and no other negative size: {listed(shape)}")
    if missing is None and expect_true(known == numel):
        return sizes
    if missing is not None and expect_true(known > 0) and expect_true(numel % known == 0):
        sizes[missing] = numel // known
        return sizes
    if statically_known_true((known == 0) & (numel == 0)):
        raise CheckError(f"the -1 in {listed(shape)} could be anything, as there are no elements")
    raise CheckError(f"the shape {listed(shape)} cannot hold {numel} elements")


def contiguous_strides(sizes: Sequence[int]) -> list[int]:
    """Row-major strides. A size of 0 counts as 1, so that no stride is 0."""
    strides = [1] * len(sizes)
    for d in reversed(range(len(sizes) - 1)):
        strides[d] = wrapped(sym_max(sizes[d + 1], 1) * strides[d + 1])
    return strides


def view(base: Geometry, sizes: Sequence[int]) -> Geometry | None:
    """The same elements under new sizes; None if no strides can do that.

    Strides that are found without a question need no guard for it. To find none, all are asked.
    """
    return view_by(is_special_case, base, sizes) or view_by(guard_or_false, base, sizes)


def view_by(holds: Decider, base: Geometry, sizes: Sequence[int]) -> Geometry | None:
    """`view`, with `holds` to decide each symbolic branch.

    The old dimensions fall into chunks, each evenly spaced in memory. A new dimension may split or
    merge dimensions within a chunk, but may not straddle two.
    """
    if any(guard_or_false(size == 0) for size in base.sizes):  # Then any strides will do.
        same = _same_sizes(base.sizes, sizes)
        return Geometry(sizes, base.strides if same else contiguous_strides(sizes), base.offset)
    is_symbolic = any_symbolic([*base.sizes, *sizes])
    chunks = _chunks(holds, _unpadded(base) if is_symbolic else base)
    strides, new = [1] * len(sizes), len(sizes) - 1
    for number, (count, step) in enumerate(chunks, start=1):
        # The two shapes have as many elements, so the last chunk is sure to fit what is left.
        is_sure = is_symbolic and number == len(chunks)
        covered = 1
        while new >= 0 and (is_sure or not holds(covered >= count) or holds(sizes[new] == 1)):
            strides[new] = wrapped(covered * step)
            covered = wrapped(covered * sizes[new])
            new -= 1
        if not (is_sure or holds(covered == count)):
            return None
    return Geometry(sizes, strides, base.offset) if new < 0 or not base.sizes else None


def dense_strides(sizes: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The strides of a copy in `preserve_format`: the same order, with no gaps or overlaps."""
    if _is_dense(sizes, strides):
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
            if guard_or_false((strides[a] == 0) | (strides[b] == 0)):
                continue
            if guard_or_false(strides[a] < strides[b]):
                break
            if guard_or_false((strides[a] > strides[b]) | (sizes[a] > sizes[b])):
                order[inner], order[moving], moving = b, a, inner
    dense, step = [0] * len(sizes), 1
    for d in order:
        dense[d], step = step, step * sym_max(sizes[d], 1)
    return dense


def _is_dense(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether a shape has no gaps or overlaps. Sorting symbolic strides would take guards."""
    if not any_symbolic([*sizes, *strides]):
        return contiguity.flags(sizes, strides, math.prod(sizes))[contiguity.DENSE_FLAG]
    return (
        _strides_follow_on(statically_known_true, sizes, strides)
        or any(is_special_case(size == 0) for size in sizes)
        or _strides_follow_on(is_special_case, sizes, strides)
    )


def _strides_follow_on(holds: Decider, sizes: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether, in some order, each stride is the product of the sizes before it.

    Fresh strides count a size of 0 as 1, so the product is tried both ways.
    """
    left = [d for d, size in enumerate(sizes) if not holds(size == 1)]
    exact = padded = 1
    while left:
        fitting = (d for d in left if holds((strides[d] == exact) | (strides[d] == padded)))
        if (d := next(fitting, None)) is None:
            return False
        left.remove(d)
        exact, padded = strides[d] * sizes[d], strides[d] * sym_max(sizes[d], 1)
    return True


def _same_sizes(old: Sequence[int], new: Sequence[int]) -> bool:
    return len(old) == len(new) and all(map(holds_at_hints, map(operator.eq, old, new)))


def _unpadded(base: Geometry) -> Geometry:
    """The same elements, with `n` for each `Max(1, n)` that a size `n` has left in a fresh stride.

    The two differ only where there are no elements, and then any strides will do.
    """
    strides = list(base.strides)
    moving = [d for d, size in enumerate(base.sizes) if not statically_known_true(size == 1)]
    for inner, outer in pairwise(reversed(moving)):
        size, step = base.sizes[inner], base.strides[inner]
        if any(statically_known_true(strides[outer] == step * n) for n in (size, sym_max(size, 1))):
            strides[outer] = strides[inner] * size
    return base._replace(strides=strides)


def _chunks(holds: Decider, base: Geometry) -> list[tuple[int, int]]:
    """The element count and the step of each evenly spaced run of dimensions, innermost first."""
    chunks: list[tuple[int, int]] = []
    for size, stride in zip(reversed(base.sizes), reversed(base.strides), strict=True):
        if chunks and holds((size == 1) | (stride == wrapped(chunks[-1][0] * chunks[-1][1]))):
            chunks[-1] = wrapped(chunks[-1][0] * size), chunks[-1][1]
        else:
            chunks.append((size, stride))
    return chunks
