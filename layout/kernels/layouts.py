"""The layouts that are tried: each name, and where it puts the elements of a tensor."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from layout.errors import unknown_name
from layout.rules import overlap
from layout.rules.formats import DIM_ORDER
from layout.rules.geometry import Geometry

Argument = int | str
Skip = str | Iterable[str] | Mapping[Argument, str | Iterable[str]]

ALIGNMENT = 64  # Bytes. torch's CPU allocator gives this, and the widest vector loads need it.

CONTIGUOUS, AS_GIVEN, EXPANDED = "contiguous", "as given", "expanded"
ROW_GAPS, ELEMENT_GAPS, MISALIGNED = "row gaps", "element gaps", "misaligned"
PERMUTED, OFFSET, SLICED = "permuted", "storage offset", "sliced"
CONJUGATE, NEGATIVE = "conjugate bit", "negative bit"
SHARED, SMALLER = "shared storage", "smaller shapes"
PAGE_END, PAGE_START, HUGE_STRIDES = "page end", "page start", "huge strides"
FENCED = PAGE_END, PAGE_START, HUGE_STRIDES  # These lie among inaccessible pages.

_HUGE_SPAN = 4_700_000_000  # Elements. Past 2^32, and no round number, so a wrapped offset misses.
MOST_HUGE_ROWS = 8192  # Each takes a page and a mapping of its own.

# Each name, and how it ends the sentence "x gives a wrong result when ...".
LAYOUTS = {
    CONTIGUOUS: "it is contiguous",
    "transposed": "it is transposed",
    PERMUTED: "its dimensions are permuted",
    "channels last": "it is channels-last",
    ROW_GAPS: "its rows have gaps",
    ELEMENT_GAPS: "its elements have gaps",
    OFFSET: "it has a storage offset",
    MISALIGNED: "its data is aligned only to its element size",
    SLICED: "it has both gaps and a storage offset",
    "size-1 strides": "it has an odd stride on a dimension of size 1",
    EXPANDED: "it is expanded",
    CONJUGATE: "its lazy conjugate bit is set",
    NEGATIVE: "its lazy negative bit is set",
    AS_GIVEN: "it is laid out as in the example",
    PAGE_END: "it ends where the memory does",
    PAGE_START: "it starts where the memory does",
    HUGE_STRIDES: "it spans more than 2^32 elements",
    SHARED: "it shares memory as in the example",
    SMALLER: "it is smaller",
}


@dataclass(frozen=True)
class Placement:
    """How a tensor views its storage. Strides and the offset count elements."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    conjugate: bool = False
    negative: bool = False
    fence: str = ""  # The layout that puts inaccessible pages next to it, if one does.

    @classmethod
    def contiguous(cls, sizes: Sequence[int]) -> Placement:
        return _packed(tuple(sizes), range(len(sizes))[::-1])

    @cached_property
    def end(self) -> int:
        """One past the last element that it reaches."""
        return self.offset if 0 in self.sizes else overlap.extent(self._view)[1] + 1

    @property
    def _view(self) -> Geometry:
        return Geometry(self.sizes, self.strides, self.offset)

    @property
    def room(self) -> int:
        """The elements that a storage needs, if a kernel may also take it for contiguous."""
        return max(self.end, self.offset + math.prod(self.sizes))

    @property
    def stored_sizes(self) -> tuple[int, ...]:
        """The sizes before `expand`: a dimension with a stride of 0 stores one element."""
        return tuple(n if step else 1 for n, step in zip(self.sizes, self.strides, strict=True))

    def reaches(self, distance: int) -> bool:
        """Whether an element lies this far from the first. Its dimensions must nest."""
        for step, size in sorted(zip(self.strides, self.sizes, strict=True), reverse=True):
            distance -= step and step * min(distance // step, size - 1)
        return distance == 0

    @cached_property
    def overlaps(self) -> bool:
        """Two indices may reach one element, so nothing may write through it."""
        try:
            return self.stored_sizes != self.sizes or overlap.within(self._view) is not None
        except overlap.TooHard:
            return True

    def __str__(self) -> str:
        """What sets it apart from a contiguous tensor, in numbers."""
        parts = []
        if self.strides != Placement.contiguous(self.sizes).strides:
            parts.append(f"strides {self.strides}")
        if self.offset:
            parts.append(f"offset {self.offset}")
        return ", ".join(parts)


def placements(
    given: Placement, itemsize: int, *, can_conjugate: bool, can_negate: bool
) -> dict[Placement, str]:
    """The ordinary placements of a tensor, with their layouts. One that has two keeps the first."""
    plain = Placement.contiguous(given.sizes)
    found = [(CONTIGUOUS, plain), *_orders(plain), *_gaps(plain, ALIGNMENT // itemsize)]
    found += _unstepped(plain)
    if can_conjugate:
        found.append((CONJUGATE, replace(plain, conjugate=True)))
    if can_negate:  # Torch sets this bit only on `z.conj().imag`, which is every second number.
        found.append((NEGATIVE, replace(_spread(plain), offset=1, negative=True)))
    names: dict[Placement, str] = {}
    for name, placement in [*found, (AS_GIVEN, given)]:
        names.setdefault(placement, name)
    return names


def fenced_placements(home: Placement, itemsize: int) -> dict[Placement, str]:
    """The placements among inaccessible pages, for a tensor that is otherwise laid out as `home`.

    A storage always starts aligned, as torch promises. So a tensor that ends flush with a page
    needs an offset, like `flat[1:]`. It is tried without too, for a kernel's aligned path.
    """
    aligned, home = ALIGNMENT // itemsize, replace(home, offset=0)
    plain = Placement.contiguous(home.sizes)
    found = [replace(home, fence=PAGE_END)]
    for each in (home, _spread(plain)) if math.prod(home.sizes) > 1 else (home,):
        found.append(flush(each, aligned))
    found.append(replace(home, fence=PAGE_START))
    return {each: each.fence for each in [*found, *_huge(plain)]}


def flush(placement: Placement, aligned: int) -> Placement:
    """With the offset at which it ends on a multiple of `aligned` elements, and so on a page."""
    span = placement.end - placement.offset
    return replace(placement, offset=-span % aligned, fence=PAGE_END)


def _huge(plain: Placement) -> Iterator[Placement]:
    """Each dimension in turn steps through a vast storage, but the last one only if it is alone."""
    sizes = plain.sizes
    stepped = [d for d, size in enumerate(sizes) if size > 1]
    for far in [d for d in stepped[:-1] or stepped if sizes[d] <= MOST_HUGE_ROWS]:
        row = Placement.contiguous([1 if d == far else n for d, n in enumerate(sizes)])
        step = max(_HUGE_SPAN // (sizes[far] - 1), row.end)
        step += -step % ALIGNMENT
        strides = tuple(step if d == far else each for d, each in enumerate(row.strides))
        yield Placement(sizes, strides, fence=HUGE_STRIDES)


def _spread(plain: Placement) -> Placement:
    return replace(plain, strides=tuple(2 * step for step in plain.strides))


def _orders(plain: Placement) -> Iterator[tuple[str, Placement]]:
    sizes, dims = plain.sizes, range(len(plain.sizes))
    for order in DIM_ORDER.values():
        if len(order) == len(sizes):
            yield "channels last", _packed(sizes, order)
    # Only the order of the dimensions that are stepped along moves an element.
    stepped = [d for d in dims if sizes[d] > 1]
    ones = [d for d in dims if sizes[d] == 1]
    if len(stepped) >= 2:
        *outer, rows, columns = stepped
        yield "transposed", _packed(sizes, [rows, columns, *outer[::-1], *ones])
        yield PERMUTED, _packed(sizes, [*stepped, *ones])
        if outer:  # The last stride stays 1, as when attention swaps heads and positions.
            yield PERMUTED, _packed(sizes, [columns, *outer, rows, *ones])


def _gaps(plain: Placement, aligned: int) -> Iterator[tuple[str, Placement]]:
    """`aligned` is the number of elements that moves a pointer and keeps its alignment."""
    sizes, dims = plain.sizes, range(len(plain.sizes))[::-1]
    stepped = [d for d in dims if sizes[d] > 1]
    cut = spread = _spread(plain)
    if len(stepped) >= 2:
        inner = stepped[0]
        cut = _packed(sizes, dims, {inner: min(sizes[inner], aligned)})
        yield ROW_GAPS, cut
        yield ROW_GAPS, _packed(sizes, dims, {inner: 1})
        # The rows of one batch stay packed, so the leading dimensions no longer merge.
        yield ROW_GAPS, _packed(sizes, dims, {stepped[-2]: 1})
    if stepped:
        yield ELEMENT_GAPS, spread
    yield OFFSET, replace(plain, offset=aligned)
    yield MISALIGNED, replace(plain, offset=aligned + 1)
    if stepped:  # A kernel's path for strided tensors can forget the offset by itself.
        yield SLICED, replace(cut, offset=aligned)


def _unstepped(plain: Placement) -> Iterator[tuple[str, Placement]]:
    """Strides that lead nowhere: any on a dimension of size 1, and 0 on a longer one."""
    pairs = list(zip(plain.sizes, plain.strides, strict=True))
    for strides in (
        [step + 1 if size == 1 else step for size, step in pairs],
        [1 if size == 1 else step for size, step in pairs],
    ):
        yield "size-1 strides", replace(plain, strides=tuple(strides))
    stepped = [d for d, size in enumerate(plain.sizes) if size > 1]
    for repeated in (stepped[:1], stepped[-1:], stepped) if stepped else ():
        stored = Placement.contiguous(
            [1 if d in repeated else n for d, n in enumerate(plain.sizes)]
        )
        strides = [0 if d in repeated else step for d, step in enumerate(stored.strides)]
        yield EXPANDED, replace(plain, strides=tuple(strides))


def _packed(
    sizes: tuple[int, ...], order: Iterable[int], padding: Mapping[int, int] | None = None
) -> Placement:
    """`order` lists the dimensions, innermost first. `padding` adds unused indices to some."""
    strides, step = [0] * len(sizes), 1
    for d in order:
        strides[d] = step
        step *= max(sizes[d], 1) + (padding or {}).get(d, 0)
    return Placement(sizes, tuple(strides))


class Skipped:
    """The layouts that the caller left out. `names` gives the name of each argument."""

    def __init__(self, skip: Skip, names: Mapping[Argument, str]) -> None:
        self._pairs: set[tuple[Argument, str]] = set()
        if not isinstance(skip, Mapping):
            skip = dict.fromkeys(names, _listed(skip))
        for key, layouts in skip.items():
            arguments = [each for each, name in names.items() if key in (each, name)]
            if not arguments:
                raise unknown_name("argument", key, names.values())
            for layout in _listed(layouts):
                self._pairs.update((argument, layout_named(layout)) for argument in arguments)

    def __contains__(self, pair: tuple[Argument, str]) -> bool:
        return pair in self._pairs


def _listed(layouts: object) -> list[str]:
    if not isinstance(layouts, Iterable):
        raise TypeError(
            "skip must be the name of a layout, a list of names, or a dict of those by argument, "
            f"not {layouts!r}"
        )
    return [layouts] if isinstance(layouts, str) else list(layouts)


def layout_named(text: str) -> str:
    """The layout that is meant, whatever the case and the spaces."""

    def letters(name: str) -> str:
        return re.sub(r"[\s_-]", "", str(name).lower())

    for name in LAYOUTS:
        if letters(name) == letters(text):
            return name
    raise unknown_name("layout", text, LAYOUTS)
