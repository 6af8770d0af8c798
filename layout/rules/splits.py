"""The view operators that cut a tensor into pieces along one dimension."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from layout.errors import CheckError, LimitExceeded
from layout.rules import views
from layout.rules.arguments import int64, int64s, is_sequence, wrap_dim
from layout.rules.geometry import Geometry
from layout.wording import listed

MAX_PIECES = 65_536

Pieces = list[Geometry]


def unbind(base: Geometry, dim: int = 0) -> Pieces:
    size = base.sizes[wrap_dim(dim, len(base.sizes), scalar_has_one=False)]
    return [views.select(base, dim, index) for index in _numbered(size)]


def split(base: Geometry, split_size: Any, dim: int = 0) -> Pieces:
    """Pieces of one size, but for a shorter last one. A sequence gives each its own size."""
    if is_sequence(split_size):
        return split_with_sizes(base, split_size, dim)
    step = int64(split_size)
    if step < 0:
        raise CheckError(f"a piece cannot have a size of {step}")
    size = _size(base, dim)
    if size and not step:
        raise CheckError(f"pieces of size 0 never fill a dimension of size {size}")
    count = -(-size // step) if size else 1
    return _cut(base, dim, (i * step for i in _numbered(count)))


def split_with_sizes(base: Geometry, split_sizes: Iterable[int], dim: int = 0) -> Pieces:
    sizes, size = int64s(split_sizes), _size(base, dim)
    if min(sizes, default=0) < 0 or sum(sizes) != size:
        raise CheckError(f"pieces of sizes {listed(sizes)} do not make a dimension of size {size}")
    return _cut(base, dim, [0, *accumulate(sizes)][:-1])


def chunk(base: Geometry, chunks: int, dim: int = 0) -> Pieces:
    """The size of a piece is rounded up, so there may be fewer pieces than were asked for."""
    count = _positive(chunks)
    if size := _size(base, dim):
        return split(base, -(-size // count), dim)
    return _cut(base, dim, (0 for _ in _numbered(count)))


def tensor_split(
    base: Geometry,
    indices_or_sections: Any = None,
    dim: int = 0,
    *,
    indices: Any = None,
    sections: Any = None,
) -> Pieces:
    """Exactly as many pieces as were asked for, or pieces that start at the given indices."""
    given = [each for each in (indices_or_sections, indices, sections) if each is not None]
    if len(given) != 1:
        raise TypeError("give either a number of sections, or the indices at which to split")
    size = _size(base, dim)
    if is_sequence(given[0]):
        return _cut(base, dim, [0, *int64s(given[0])])
    count = _positive(given[0])
    least, longer = divmod(size, count)
    return _cut(base, dim, (i * least + min(i, longer) for i in _numbered(count)))


def hsplit(base: Geometry, sections: Any) -> Pieces:
    return _evenly("hsplit", base, sections, dim=int(len(base.sizes) > 1))


def vsplit(base: Geometry, sections: Any) -> Pieces:
    if len(base.sizes) == 1:
        raise CheckError("vsplit needs at least 2 dimensions, not 1")
    return _evenly("vsplit", base, sections, dim=0)


def dsplit(base: Geometry, sections: Any) -> Pieces:
    return _evenly("dsplit", base, sections, dim=2)


def _evenly(name: str, base: Geometry, sections: Any, dim: int) -> Pieces:
    if dim >= len(base.sizes):
        raise CheckError(f"{name} needs more dimensions than {len(base.sizes)}")
    if not is_sequence(sections) and base.sizes[dim] % _positive(sections):
        raise CheckError(f"a dimension of size {base.sizes[dim]} has no {sections} equal pieces")
    return tensor_split(base, sections, dim)


def _cut(base: Geometry, dim: int, starts: Iterable[int]) -> Pieces:
    """Each piece ends where the next one starts."""
    return [views.slice_(base, dim, slice(*ends)) for ends in pairwise([*starts, None])]


def _size(base: Geometry, dim: int) -> int:
    if not base.sizes:
        raise CheckError("a tensor with no dimensions cannot be split")
    return base.sizes[wrap_dim(dim, len(base.sizes))]


def _positive(count: int) -> int:
    if (count := int64(count)) <= 0:
        raise CheckError(f"the number of pieces must be above zero, which {count} is not")
    return count


def _numbered(count: int) -> range:
    if count > MAX_PIECES:
        raise LimitExceeded(f"a simulator refuses to make more than {MAX_PIECES:,} views at once")
    return range(count)
