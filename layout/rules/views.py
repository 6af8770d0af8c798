"""The arithmetic of torch's view operators, with torch's own names for their arguments.

Each rule turns one geometry into another, and touches no memory. One that has nothing to do gives
back the very object that it was given, since torch then skips its checks.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

from layout.abi.traits import Traits
from layout.errors import CheckError, IndexCheckError, TypeCheckError
from layout.rules import geometry, obstacles
from layout.rules.arguments import int64, int64s, is_sequence, spread, wrap_dim
from layout.rules.geometry import Geometry, Operand
from layout.rules.words import signed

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
    index, dim = int64(index), wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    kept = base.pick([d for d in range(len(base.sizes)) if d != dim])
    step = position(index, dim, base.sizes[dim]) * base.strides[dim]
    return kept._replace(offset=signed(base.offset + step))


def position(index: int, dim: int, size: int) -> int:
    """An index counted from the front, given one counted from either end."""
    if not -size <= index < size:
        raise IndexCheckError(f"index {index} is outside dimension {dim}, of size {size}")
    return index % size


def slice_(base: Geometry, dim: int, window: slice) -> Geometry:
    dim = wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    start, stop, step = window.indices(base.sizes[dim])
    sizes, strides = list(base.sizes), list(base.strides)
    rounded_up = signed(max(stop - start, 0) + step - 1)  # A huge step wraps this below zero.
    sizes[dim] = abs(rounded_up) // step * (-1 if rounded_up < 0 else 1)
    strides[dim] = signed(strides[dim] * step)
    return Geometry(sizes, strides, signed(base.offset + start * base.strides[dim]))


def narrow(base: Operand, dim: int, start: int, length: int) -> Geometry:
    if is_sequence(start) or getattr(start, "dtype", None) == "bool":
        raise CheckError("narrow starts at one integer")
    start, length = int64(start), int64(length)
    if not base.sizes or length < 0:
        raise CheckError("narrow needs a tensor with dimensions, and a length that is not negative")
    size = base.sizes[wrap_dim(dim, len(base.sizes))]
    if (size, start) == (0, -1) and base.traits.narrow_wraps_like_a_dim:
        start = 0
    if not -size <= start <= size:
        raise IndexCheckError(f"the start {start} is outside a dimension of size {size}")
    start += size if start < 0 else 0
    if start + length > size:
        raise CheckError(f"{length} elements from {start} run past a dimension of size {size}")
    return slice_(base, dim, slice(start, start + length))


def diagonal(base: Geometry, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Geometry:
    """A step along a diagonal is a step in both dimensions, so its stride is the sum of theirs."""
    offset, rank = int64(offset), len(base.sizes)
    rows, columns = wrap_dim(dim1, rank), wrap_dim(dim2, rank)
    if rows == columns:
        raise CheckError(f"a diagonal needs two dimensions, but dimension {rows} is named twice")
    down, across = max(-offset, 0), max(offset, 0)
    size = max(min(base.sizes[rows] - down, base.sizes[columns] - across), 0)
    start = down * base.strides[rows] + across * base.strides[columns] if size else 0
    sizes, strides, _ = base.pick([d for d in range(rank) if d not in (rows, columns)])
    stride = signed(base.strides[rows] + base.strides[columns])
    return Geometry([*sizes, size], [*strides, stride], signed(base.offset + start))


# Elements more than once


def expand(base: Operand, *args: Any, size: Ints | None = None) -> Geometry:
    return broadcast(base, geometry.inline(geometry.passed(spread(args, size), base.traits)))


def broadcast(base: Geometry, wanted: Sequence[int]) -> Geometry:
    """A dimension of size 1 repeats at no cost: its stride becomes 0."""
    added = len(wanted) - len(base.sizes)
    if added < 0:
        raise CheckError(f"expand needs at least {len(base.sizes)} sizes, not {len(wanted)}")
    sizes, strides = list(wanted), [0] * len(wanted)
    for d in reversed(range(len(wanted)) if base.sizes else ()):
        if d >= added:
            old, stride = base.sizes[d - added], base.strides[d - added]
        else:
            old, stride = 1, signed(sizes[d + 1] * strides[d + 1])
        if wanted[d] == -1 and d < added:
            raise CheckError(f"a size of -1 has nothing to keep in the new dimension {d}")
        if wanted[d] in (-1, old):
            sizes[d], strides[d] = old, stride
        elif old != 1:
            raise CheckError(f"dimension {d} has size {old}, not 1, so cannot become {wanted[d]}")
    return Geometry(sizes, strides, base.offset)


def unfold(base: Geometry, dimension: int, size: int, step: int) -> Geometry:
    """The dimension counts the windows, and a new last one runs along each."""
    size, step, dim = int64(size), int64(step), wrap_dim(dimension, len(base.sizes))
    length, stride = (base.sizes[dim], base.strides[dim]) if base.sizes else (1, 1)
    if not 0 <= size <= length:
        raise CheckError(f"a window of {size} does not fit in a dimension of size {length}")
    if step <= 0:
        raise CheckError(f"the step between windows must be above zero, which {step} is not")
    sizes, strides = [*base.sizes, size], [*base.strides, stride]
    if base.sizes:
        sizes[dim], strides[dim] = signed((length - size) // step + 1), signed(stride * step)
    return Geometry(sizes, strides, base.offset)


def repeated(base: Geometry, repeats: Sequence[int]) -> tuple[list[int], Geometry]:
    """The shape that `repeat` gives, and a view of its elements in their order."""
    added = len(repeats) - len(base.sizes)
    if added < 0:
        raise CheckError(f"repeat needs at least {len(base.sizes)} counts, not {len(repeats)}")
    sizes, strides = [1] * added + [*base.sizes], [0] * added + [*base.strides]
    pairs = list(zip(repeats, sizes, strict=True))
    tiles = Geometry([*chain(*pairs)], [*chain(*zip(repeat(0), strides))], base.offset)
    return [signed(count * size) for count, size in pairs], tiles


def as_strided(
    base: Operand, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Geometry:
    offset = base.offset if storage_offset is None else int64(storage_offset)
    sizes, strides = (geometry.passed(int64s(each), base.traits) for each in (size, stride))
    return Geometry(geometry.inline(sizes), strides, offset)


# The same elements in another shape


def squeeze(base: Operand, dim: int | Ints | None = None, *more: int) -> Geometry:
    if (more or is_sequence(dim)) and not base.traits.squeezes_several_dims:
        raise TypeCheckError("this release of torch squeezes one dimension at a time, or all")
    rank = len(base.sizes)
    chosen = set(range(rank) if dim is None else _distinct(spread((dim, *more), None), rank))
    return base.pick([d for d in range(rank) if d not in chosen or base.sizes[d] != 1])


def unsqueeze(base: Geometry, dim: int) -> Geometry:
    sizes, strides = list(base.sizes), list(base.strides)
    dim = wrap_dim(dim, len(sizes) + 1)
    strides.insert(dim, signed(sizes[dim] * strides[dim]) if dim < len(sizes) else 1)
    sizes.insert(dim, 1)
    return Geometry(sizes, strides, base.offset)


def view(base: Geometry, sizes: Sequence[int]) -> Geometry:
    """`sizes` have had their -1 filled in."""
    result = geometry.view(base, sizes)
    if result is None:
        raise CheckError(obstacles.to_view(base, sizes))
    return result


def unflatten(base: Operand, dim: int, sizes: Ints) -> Geometry:
    parts = int64s(sizes)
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
    return [*sizes[:start], signed(math.prod(sizes[start : end + 1])), *sizes[end + 1 :]]


# The same bytes as another dtype


def check_own_bytes(is_lazy: bool, is_same_dtype: bool, traits: Traits) -> None:
    """`is_lazy` says whether the tensor has its conjugate or its negative bit set."""
    if is_lazy and not (is_same_dtype and traits.view_skips_same_dtype):
        raise CheckError("a conjugate or negative view has no bytes of its own to retype; clone it")


def retype(base: Geometry, itemsize: int, new_itemsize: int) -> Geometry:
    """Sizes and strides count elements. So with elements of another size, all must be recounted."""
    if itemsize == new_itemsize:
        return base
    change = f"elements of {itemsize} bytes cannot be viewed as elements of {new_itemsize}"
    if not base.sizes or base.strides[-1] != 1:
        raise CheckError(f"{change}, unless there is a last dimension and its stride is 1")

    def recount(what: str, count: int) -> int:
        if count * itemsize % new_itemsize:
            raise CheckError(f"{change}: {what} is {count}, which is not a whole number of those")
        return signed(count * itemsize // new_itemsize)

    sizes = [*base.sizes[:-1], recount("the last size", base.sizes[-1])]
    strides = [recount(f"stride {d}", stride) for d, stride in enumerate(base.strides[:-1])]
    return Geometry(sizes, [*strides, 1], recount("the offset", base.offset))


def as_real(base: Geometry) -> Geometry:
    """A new last dimension holds the real and the imaginary part."""
    strides = [signed(2 * stride) for stride in base.strides]
    return Geometry([*base.sizes, 2], [*strides, 1], signed(2 * base.offset))


def as_complex(base: Operand) -> Geometry:
    if list(base.sizes[-1:]) != [2] or base.strides[-1] != 1:
        raise CheckError("a complex view needs a last dimension of size 2 and stride 1")
    sizes, strides = base.sizes[:-1], base.strides[:-1]
    excused = 1 if base.traits.complex_view_skips_size_one else None
    odd = [stride % 2 for size, stride in zip(sizes, strides, strict=True) if size != excused]
    if base.offset % 2 or any(odd):
        raise CheckError("a complex view needs an even offset, and even strides before the last")
    return Geometry(sizes, [stride // 2 for stride in strides], base.offset // 2)


def _distinct(dims: Sequence[int], rank: int) -> list[int]:
    seen: dict[int, None] = {}
    for dim in dims:
        if (dim := wrap_dim(dim, rank)) in seen:
            raise CheckError(f"dimension {dim} is named twice")
        seen[dim] = None
    return list(seen)
