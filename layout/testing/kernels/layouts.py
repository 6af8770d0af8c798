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

# Each name, and how it ends the sentence "x gives a wrong result when ...".
LAYOUTS = {
    CONTIGUOUS: "it is contiguous",
    "transposed": "it is transposed",
    "permuted": "its dimensions are permuted",
    "channels last": "it is channels-last",
    "row gaps": "its rows have gaps",
    "element gaps": "its elements have gaps",
    "storage offset": "it has a storage offset",
    "misaligned": "its data is aligned only to its element size",
    "sliced": "it has both gaps and a storage offset",
    "size-1 strides": "it has an odd stride on a dimension of size 1",
    EXPANDED: "it is expanded",
    "conjugate bit": "its lazy conjugate bit is set",
    "negative bit": "its lazy negative bit is set",
    AS_GIVEN: "it is laid out as in the example",
}


@dataclass(frozen=True)
class Placement:
    """How a tensor views its storage. Strides and the offset count elements."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    conjugate: bool = False
    negative: bool = False

    @classmethod
    def contiguous(cls, sizes: Sequence[int]) -> Placement:
        return _packed(tuple(sizes), range(len(sizes))[::-1])

    @property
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

    @cached_property
    def overlaps(self) -> bool:
        """Two indices may reach one element, so nothing may write through it."""
        try:
            return self.stored_sizes != self.sizes or overlap.within(self._view) is not None
        except overlap.TooHard:
            return True

    def __str__(self) -> str:
        """What sets it apart from a contiguous tensor, in numbers."""
        is_plain = self.strides == Placement.contiguous(self.sizes).strides
        parts = [] if is_plain else [f"strides {self.strides}"]
        return ", ".join(parts + [f"offset {self.offset}"] * bool(self.offset))


def placements(
    given: Placement, itemsize: int, *, can_conjugate: bool, can_negate: bool
) -> dict[Placement, str]:
    """Every placement to try for a tensor, with its layout. One that has two keeps the first."""
    plain = Placement.contiguous(given.sizes)
    found = [(CONTIGUOUS, plain), *_orders(plain), *_gaps(plain, ALIGNMENT // itemsize)]
    found += _unstepped(plain)
    found += [("conjugate bit", replace(plain, conjugate=True))] * can_conjugate
    found += [("negative bit", replace(plain, negative=True))] * can_negate
    names: dict[Placement, str] = {}
    for name, placement in [*found, (AS_GIVEN, given)]:
        names.setdefault(placement, name)
    return names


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
        yield "permuted", _packed(sizes, [*stepped, *ones])
        if outer:  # The last stride stays 1, as when attention swaps heads and positions.
            yield "permuted", _packed(sizes, [columns, *outer, rows, *ones])


def _gaps(plain: Placement, aligned: int) -> Iterator[tuple[str, Placement]]:
    """`aligned` is the number of elements that moves a pointer and keeps its alignment."""
    sizes, dims = plain.sizes, range(len(plain.sizes))[::-1]
    stepped = [d for d in dims if sizes[d] > 1]
    spread = replace(plain, strides=tuple(2 * step for step in plain.strides))
    cut = spread
    if len(stepped) >= 2:
        inner = stepped[0]
        cut = _packed(sizes, dims, {inner: min(sizes[inner], aligned)})
        yield "row gaps", cut
        yield "row gaps", _packed(sizes, dims, {inner: 1})
        # The rows of one batch stay packed, so the leading dimensions no longer merge.
        yield "row gaps", _packed(sizes, dims, {stepped[-2]: 1})
    if stepped:
        yield "element gaps", spread
    yield "storage offset", replace(plain, offset=aligned)
    yield "misaligned", replace(plain, offset=aligned + 1)
    if stepped:  # A kernel's path for strided tensors can forget the offset by itself.
        yield "sliced", replace(cut, offset=aligned)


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
            skip = dict.fromkeys(names, skip if isinstance(skip, str) else list(skip))
        for key, layouts in skip.items():
            arguments = [each for each, name in names.items() if key in (each, name)]
            if not arguments:
                raise unknown_name("argument", key, names.values())
            for layout in [layouts] if isinstance(layouts, str) else layouts:
                self._pairs.update((argument, _layout_named(layout)) for argument in arguments)

    def __contains__(self, pair: tuple[Argument, str]) -> bool:
        return pair in self._pairs


def _layout_named(text: str) -> str:
    def letters(name: str) -> str:
        return re.sub(r"[\s_-]", "", str(name).lower())

    for name in LAYOUTS:
        if letters(name) == letters(text):
            return name
    raise unknown_name("layout", text, LAYOUTS)
