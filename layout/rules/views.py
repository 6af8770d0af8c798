"""The arithmetic of torch's view operators, with torch's own names for their arguments.

Each rule turns one geometry into another, and touches no memory. One that has nothing to do gives
back the very object that it was given, since torch then skips its checks. Any number may be
symbolic: see `layout.rules.symbolic`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

from layout.abi.traits import Traits
from layout.errors import CheckError, IndexCheckError, TypeCheckError
from layout.rules import geometry, obstacles
from layout.rules.arguments import (
    dtype_name,
    is_sequence,
    specialized,
    spread,
    sym_int64,
    sym_int64s,
    wrap_dim,
)
from layout.rules.geometry import Geometry, Operand
from layout.rules.symbolic import (
    any_symbolic,
    expect_true,
    guard_or_false,
    is_special_case,
    is_usual,
    statically_known_true,
    sym_max,
    sym_min,
    wrapped,
)
from layout.rules.words import INT64_MAX

Ints = Iterable[int]


def same(base: Geometry) -> Geometry:
    return base


# The same dimensions in another order


def transpose(base: Geometry, dim0: int, dim1: int) -> Geometry:
    dims = list(range(len(base.sizes)))
    dim0, dim1 = wrap_dim(dim0, len(dims)), wrap_dim(dim1, len(dims))
    if dim0 == dim1:
        return base
    dims[dim0], dims[dim1] = dim1, dim0
    return base.pick(dims)


def swapaxes(base: Geometry, axis0: int, axis1: int) -> Geometry:
    return transpose(base, axis0, axis1)


def t(base: Geometry) -> Geometry:
    if len(base.sizes) > 2:
        raise CheckError(f"t() takes at most 2 dimensions, not {len(base.sizes)}; use transpose")
    return transpose(base, 0, -1)


def reverse(base: Geometry) -> Geometry:
    return base.pick(range(len(base.sizes))[::-1])


def permute(base: Geometry, *args: Any, dims: Ints | None = None) -> Geometry:
    order, rank = spread(args, dims), len(base.sizes)
    if len(order) != rank:
        raise CheckError(f"permute needs {rank} dimensions, but was given {len(order)}")
    return base.pick(_distinct(order, rank))


def movedim(base: Geometry, source: int | Ints, destination: int | Ints) -> Geometry:
    if is_sequence(source) != is_sequence(destination):
        raise TypeError("movedim takes two dimensions, or two sequences of them")
    sources, places, rank = spread((source,), None), spread((destination,), None), len(base.sizes)
    if len(sources) != len(places):
        raise CheckError(f"{len(sources)} dimensions cannot move to {len(places)} places")
    sources, places = ([wrap_dim(dim, rank) for dim in dims] for dims in (sources, places))
    moved = dict(zip(_distinct(places, rank), _distinct(sources, rank), strict=True))
    rest = iter(sorted(set(range(rank)) - set(sources)))
    return (
        base.pick([moved[d] if d in moved else next(rest) for d in range(rank)]) if rank else base
    )


# Some of the elements


def select(base: Geometry, dim: int, index: int) -> Geometry:
    index, dim = sym_int64(index), wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    return at(base, dim, position(index, dim, base.sizes[dim]))


def at(base: Geometry, dim: int, index: int) -> Geometry:
    """One index of a dimension, which is known to be inside it."""
    sizes, strides, _ = base.pick([d for d in range(len(base.sizes)) if d != dim])
    return Geometry(sizes, strides, wrapped(base.offset + index * base.strides[dim]))


def position(index: int, dim: int, size: int) -> int:
    """An index counted from the front, given one counted from either end."""
    if not (expect_true(index < size) and expect_true(size >= -index)):
        raise IndexCheckError(f"index {index} is outside dimension {dim}, of size {size}")
    return _from_front(index, size)


def slice_(base: Geometry, dim: int, start: int | None, stop: int | None, step: int) -> Geometry:
    size = base.sizes[dim]
    start = 0 if start is None else _clamped(start, size)
    is_open = stop is None or statically_known_true(stop >= INT64_MAX)
    length = (size if stop is None or is_open else _clamped(stop, size)) - start
    rounded_up = wrapped((length if is_open else _at_least_zero(length)) + step - 1)
    # A huge step wraps that below zero, and then C's division rounds toward zero.
    wraps = type(rounded_up) is int and rounded_up < 0
    return part(base, dim, start, -(-rounded_up // step) if wraps else rounded_up // step, step)


def part(base: Geometry, dim: int, start: int, count: int, step: int = 1) -> Geometry:
    """Evenly spaced indices of a dimension, which are known to be inside it."""
    sizes, strides = list(base.sizes), list(base.strides)
    sizes[dim], strides[dim] = count, wrapped(strides[dim] * step)
    return Geometry(sizes, strides, wrapped(base.offset + start * base.strides[dim]))


def narrow(base: Operand, dim: int, start: int, length: int) -> Geometry:
    if is_sequence(start) or dtype_name(start) == "bool":
        raise CheckError("narrow starts at one integer")
    start, length = sym_int64(start), sym_int64(length)
    if not (base.sizes and expect_true(length >= 0)):
        raise CheckError("narrow needs a tensor with dimensions, and a length that is not negative")
    dim = wrap_dim(dim, len(base.sizes))
    size = base.sizes[dim]
    if base.traits.narrow_wraps_like_a_dim and guard_or_false((size == 0) & (start == -1)):
        start = 0
    if not (expect_true(start <= size) and expect_true(size >= -start)):
        raise IndexCheckError(f"the start {start} is outside a dimension of size {size}")
    start = _from_front(start, size)
    if not expect_true(start + length <= size):
        raise CheckError(f"{length} elements from {start} run past a dimension of size {size}")
    return part(base, dim, start, length)


def diagonal(base: Geometry, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Geometry:
    """A step along a diagonal is a step in both dimensions, so its stride is the sum of theirs."""
    offset, rank = specialized(offset), len(base.sizes)
    rows, columns = wrap_dim(dim1, rank), wrap_dim(dim2, rank)
    if rows == columns:
        raise CheckError(f"a diagonal needs two dimensions, but dimension {rows} is named twice")
    down, across = max(-offset, 0), max(offset, 0)
    size = sym_max(sym_min(base.sizes[rows] - down, base.sizes[columns] - across), 0)
    start = down * base.strides[rows] + across * base.strides[columns]
    if offset and not is_usual(size > 0):
        start *= sym_min(size, 1)  # An empty diagonal starts where its tensor does.
    sizes, strides, _ = base.pick([d for d in range(rank) if d not in (rows, columns)])
    stride = wrapped(base.strides[rows] + base.strides[columns])
    return Geometry([*sizes, size], [*strides, stride], wrapped(base.offset + start))


def _from_front(index: int, size: int) -> int:
    """A negative index counts from the end. With no hint for its sign, the formula covers both."""
    if guard_or_false(index >= 0):
        return index
    if guard_or_false(index < 0):
        return index + size
    return index + size * sym_min(sym_max(-index, 0), 1)


def _clamped(bound: int, size: int) -> int:
    """A slice's bound, counted from the front and moved inside its dimension."""
    if guard_or_false(bound < 0):
        return _at_least_zero(bound + size)
    if not guard_or_false(bound >= 0):
        bound = _at_least_zero(_from_front(bound, size))
    return bound if guard_or_false(bound <= size) else sym_min(bound, size)


def _at_least_zero(number: int) -> int:
    return number if guard_or_false(number >= 0) else sym_max(number, 0)


# Elements more than once


def expand(base: Operand, *args: Any, size: Ints | None = None) -> Geometry:
    return broadcast(base, geometry.inline(geometry.passed(spread(args, size), base.traits)))


def broadcast(base: Geometry, wanted: Sequence[int]) -> Geometry:
    """A dimension of size 1 repeats at no cost: its stride becomes 0."""
    added = len(wanted) - len(base.sizes)
    if added < 0:
        raise CheckError(f"expand needs at least {len(base.sizes)} sizes, not {len(wanted)}")
    sizes, strides = list(wanted), [0] * len(wanted)
    for d in reversed(range(len(wanted))):
        if not base.sizes:
            _expect_symbolic_not_negative("a size", [wanted[d]])
            continue
        if d >= added:
            old, stride = base.sizes[d - added], base.strides[d - added]
        else:
            old, stride = 1, wrapped(sizes[d + 1] * strides[d + 1])
        if statically_known_true(wanted[d] == old):
            sizes[d], strides[d] = old, stride
        elif guard_or_false(wanted[d] == -1):
            if d < added:
                raise CheckError(f"a size of -1 has nothing to keep in the new dimension {d}")
            sizes[d], strides[d] = old, stride
        elif guard_or_false(old == 1):
            _expect_symbolic_not_negative("a size", [wanted[d]])
            strides[d] = stride if is_special_case(wanted[d] == 1) else 0
        elif expect_true(wanted[d] == old):
            strides[d] = stride
        else:
            raise CheckError(f"dimension {d} has size {old}, not 1, so cannot become {wanted[d]}")
    return Geometry(sizes, strides, base.offset)


def unfold(base: Geometry, dimension: int, size: int, step: int) -> Geometry:
    """The dimension counts the windows, and a new last one runs along each."""
    size, step, dim = specialized(size), specialized(step), wrap_dim(dimension, len(base.sizes))
    length, stride = (base.sizes[dim], base.strides[dim]) if base.sizes else (1, 1)
    if size < 0 or not expect_true(size <= length):
        raise CheckError(f"a window of {size} does not fit in a dimension of size {length}")
    if step <= 0:
        raise CheckError(f"the step between windows must be above zero, which {step} is not")
    sizes, strides = [*base.sizes, size], [*base.strides, stride]
    if base.sizes:
        sizes[dim], strides[dim] = wrapped((length - size) // step + 1), wrapped(stride * step)
    return Geometry(sizes, strides, base.offset)


def repeated(base: Geometry, repeats: Sequence[int]) -> tuple[list[int], Geometry]:
    """The shape that `repeat` gives, and a view of its elements in their order."""
    added = len(repeats) - len(base.sizes)
    if added < 0:
        raise CheckError(f"repeat needs at least {len(base.sizes)} counts, not {len(repeats)}")
    sizes, strides = [1] * added + [*base.sizes], [0] * added + [*base.strides]
    pairs = list(zip(repeats, sizes, strict=True))
    tiles = Geometry([*chain(*pairs)], [*chain(*zip(repeat(0), strides))], base.offset)
    return [wrapped(count * size) for count, size in pairs], tiles


def as_strided(
    base: Operand, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Geometry:
    offset = base.offset if storage_offset is None else sym_int64(storage_offset)
    sizes, strides = (geometry.passed(sym_int64s(each), base.traits) for each in (size, stride))
    given = [*sizes, *strides] if storage_offset is None else [*sizes, *strides, offset]
    _expect_symbolic_not_negative("a size, a stride or an offset", given)
    return Geometry(geometry.inline(sizes), strides, offset)


def _expect_symbolic_not_negative(what: str, numbers: Sequence[int]) -> None:
    """Check the symbolic numbers that a caller gave. Plain ones are checked with the whole view."""
    if any_symbolic(numbers):
        geometry.expect_not_negative(what, numbers)


# The same elements in another shape


def squeeze(base: Operand, dim: int | Ints | None = None, *more: int) -> Geometry:
    if (more or is_sequence(dim)) and not base.traits.squeezes_several_dims:
        raise TypeCheckError("this release of torch squeezes one dimension at a time, or all")
    rank = len(base.sizes)
    chosen = set(range(rank) if dim is None else _distinct(spread((dim, *more), None), rank))
    ones = {d for d in range(rank) if d in chosen and guard_or_false(base.sizes[d] == 1)}
    return base.pick([d for d in range(rank) if d not in ones])


def unsqueeze(base: Geometry, dim: int) -> Geometry:
    sizes, strides = list(base.sizes), list(base.strides)
    dim = wrap_dim(dim, len(sizes) + 1)
    strides.insert(dim, wrapped(sizes[dim] * strides[dim]) if dim < len(sizes) else 1)
    sizes.insert(dim, 1)
    return Geometry(sizes, strides, base.offset)


def view(base: Geometry, sizes: Sequence[int]) -> Geometry:
    """The same elements under `sizes`, which have had their -1 filled in."""
    result = geometry.view(base, sizes)
    if result is None:
        geometry.view_by(bool, base, sizes)  # If a hint was missing, this says for which branch.
        raise CheckError(obstacles.to_view(base, sizes))
    return result


def unflatten(base: Operand, dim: int, sizes: Ints) -> Geometry:
    parts = sym_int64s(sizes)
    if not parts:
        raise CheckError("unflatten needs at least one size")
    dim = wrap_dim(dim, len(base.sizes))
    if not base.sizes:
        error = CheckError if base.traits.unflatten_rewraps_errors else IndexCheckError
        raise error("a tensor with no dimensions has none to unflatten")
    parts = geometry.infer_size(parts, base.sizes[dim])
    shape = [*base.sizes[:dim], *parts, *base.sizes[dim + 1 :]]
    return view(base, geometry.infer_size(shape, math.prod(base.sizes)))


def flattened(sizes: Sequence[int], start_dim: int, end_dim: int) -> Sequence[int]:
    """The shape that `flatten` asks `reshape` for."""
    start, end = wrap_dim(start_dim, len(sizes)), wrap_dim(end_dim, len(sizes))
    if start > end:
        raise CheckError(f"flatten cannot start at dimension {start} and end at dimension {end}")
    return [*sizes[:start], wrapped(math.prod(sizes[start : end + 1])), *sizes[end + 1 :]]


# The same bytes as another dtype


def check_own_bytes(is_lazy: bool, is_same_dtype: bool, traits: Traits) -> None:
    """Refuse to retype a lazy tensor, which is one with its conjugate or its negative bit set."""
    if is_lazy and not (is_same_dtype and traits.view_skips_same_dtype):
        raise CheckError("a conjugate or negative view has no bytes of its own to retype; clone it")


def retype(base: Geometry, itemsize: int, new_itemsize: int) -> Geometry:
    """Sizes and strides count elements. So with elements of another size, all must be recounted."""
    if itemsize == new_itemsize:
        return base
    change = f"elements of {itemsize} bytes cannot be viewed as elements of {new_itemsize}"
    if not (base.sizes and expect_true(base.strides[-1] == 1)):
        raise CheckError(f"{change}, unless there is a last dimension and its stride is 1")

    def recount(what: str, count: int) -> int:
        if not expect_true(count * itemsize % new_itemsize == 0):
            raise CheckError(f"{change}: {what} is {count}, which is not a whole number of those")
        return wrapped(count * itemsize // new_itemsize)

    sizes = [*base.sizes[:-1], recount("the last size", base.sizes[-1])]
    strides = [recount(f"stride {d}", stride) for d, stride in enumerate(base.strides[:-1])]
    return Geometry(sizes, [*strides, 1], recount("the offset", base.offset))


def as_real(base: Geometry) -> Geometry:
    """A new last dimension holds the real and the imaginary part."""
    strides = [wrapped(2 * stride) for stride in base.strides]
    return Geometry([*base.sizes, 2], [*strides, 1], wrapped(2 * base.offset))


def as_complex(base: Operand) -> Geometry:
    if not (base.sizes and expect_true(base.sizes[-1] == 2) and expect_true(base.strides[-1] == 1)):
        raise CheckError("a complex view needs a last dimension of size 2 and stride 1")
    sizes, strides = base.sizes[:-1], base.strides[:-1]
    excuses_ones = base.traits.complex_view_skips_size_one
    even = (
        (stride % 2 == 0) | (excuses_ones and size == 1)
        for size, stride in zip(sizes, strides, strict=True)
    )
    if not (expect_true(base.offset % 2 == 0) and all(map(expect_true, even))):
        raise CheckError("a complex view needs an even offset, and even strides before the last")
    return Geometry(sizes, [stride // 2 for stride in strides], base.offset // 2)


def _distinct(dims: Sequence[int], rank: int) -> list[int]:
    seen: dict[int, None] = {}
    for dim in dims:
        if (dim := wrap_dim(dim, rank)) in seen:
            raise CheckError(f"dimension {dim} is named twice")
        seen[dim] = None
    return list(seen)
