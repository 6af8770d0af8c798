"""The view operators that cut a tensor into pieces along one dimension."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from layout.errors import CheckError, LimitExceeded
from layout.rules import views
from layout.rules.arguments import is_sequence, specialized, sym_int64, sym_int64s, wrap_dim
from layout.rules.geometry import Geometry
from layout.rules.symbolic import expect_true, sym_min
from layout.wording import listed

MAX_PIECES = 65_536

Pieces = list[Geometry]


def unbind(base: Geometry, dim: int = 0) -> Pieces:
    dim = wrap_dim(dim, len(base.sizes), scalar_has_one=False)
    return [views.at(base, dim, index) for index in _numbered(base.sizes[dim])]


def split(base: Geometry, split_size: Any, dim: int = 0) -> Pieces:
    """Pieces of one size, but for a shorter last one. A sequence gives each its own size."""
    if is_sequence(split_size):
        return split_with_sizes(base, split_size, dim)
    step = sym_int64(split_size)
    if not expect_true(step >= 0):
        raise CheckError(f"a piece cannot have a size of {step}")
    size = _size(base, dim)
    if size and not expect_true(step > 0):
        raise CheckError(f"pieces of size 0 never fill a dimension of size {size}")
    count = (size + step - 1) // step if size else 1
    return _cut(base, dim, (i * step for i in _numbered(count)))


def split_with_sizes(base: Geometry, split_sizes: Iterable[int], dim: int = 0) -> Pieces:
    sizes, size = sym_int64s(split_sizes), _size(base, dim)
    if not (all(expect_true(each >= 0) for each in sizes) and expect_true(sum(sizes) == size)):
        raise CheckError(f"pieces of sizes {listed(sizes)} do not make a dimension of size {size}")
    return _cut(base, dim, [0, *accumulate(sizes)][:-1])


def chunk(base: Geometry, chunks: int, dim: int = 0) -> Pieces:
    """Pieces of one size. That is rounded up, so there may be fewer than were asked for."""
    count = _positive(chunks)
    if size := _size(base, dim):
        return split(base, (size + count - 1) // count, dim)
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
        dim, bounds = wrap_dim(dim, len(base.sizes)), [None, *sym_int64s(given[0]), None]
        return [views.slice_(base, dim, start, stop, 1) for start, stop in pairwise(bounds)]
    count = _positive(given[0])
    least = size // count
    longer = size - least * count
    return _cut(base, dim, (i * least + sym_min(i, longer) for i in _numbered(count)))


def hsplit(base: Geometry, sections: Any) -> Pieces:
    return _evenly("hsplit", base, sections, dim=1 if len(base.sizes) > 1 else 0)


def vsplit(base: Geometry, sections: Any) -> Pieces:
    if len(base.sizes) == 1:
        raise CheckError("vsplit needs at least 2 dimensions, not 1")
    return _evenly("vsplit", base, sections, dim=0)


def dsplit(base: Geometry, sections: Any) -> Pieces:
    return _evenly("dsplit", base, sections, dim=2)


def _evenly(name: str, base: Geometry, sections: Any, dim: int) -> Pieces:
    if dim >= len(base.sizes):
        raise CheckError(f"{name} needs more dimensions than {len(base.sizes)}")
    if not is_sequence(sections) and not expect_true(base.sizes[dim] % _positive(sections) == 0):
        raise CheckError(f"a dimension of size {base.sizes[dim]} has no {sections} equal pieces")
    return tensor_split(base, sections, dim)


def _cut(base: Geometry, dim: int, starts: Iterable[int]) -> Pieces:
    """Pieces from these starts, which are in order. Each ends where the next one starts."""
    dim = wrap_dim(dim, len(base.sizes))
    bounds = pairwise([*starts, base.sizes[dim]])
    return [views.part(base, dim, start, stop - start) for start, stop in bounds]


def _size(base: Geometry, dim: int) -> int:
    if not base.sizes:
        raise CheckError("a tensor with no dimensions cannot be split")
    return base.sizes[wrap_dim(dim, len(base.sizes))]


def _positive(count: int) -> int:
    if (count := specialized(count)) <= 0:
        raise CheckError(f"the number of pieces must be above zero, which {count} is not")
    return count


def _numbered(count: int) -> range:
    """The numbers of the pieces. They become Python objects, so a symbolic count is guarded."""
    if (count := int(count)) > MAX_PIECES:
        raise LimitExceeded(f"a simulator refuses to make more than {MAX_PIECES:,} views at once")
    return range(count)
