"""Label the bytes of a block: a row for each field, with its value and what it points at."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from layout.abi import Field, Release
from layout.decode.cells import Cell, cells
from layout.decode.meanings import meaning
from layout.decode.snapshot import Region
from layout.memory.block import FRESH
from layout.rules import words
from layout.timeline.steps import SHOWN_BYTES, Row


class Pointee(NamedTuple):
    """What a pointer leads to: the text to show for it, and the number of the block, if any."""

    text: str
    block: int | None = None

    @classmethod
    def inside(cls, number: int, offset: int, kind: str, label: str | None) -> Pointee:
        place = f"#{number}+{offset}" if offset else f"#{number}"
        return cls(f"-> {place} {f'({label})' if label else kind}", number)


Resolver = Callable[[int], Pointee | None]
"""What is at an address, if anything that is known."""

_Rows = dict[tuple[int, bytes], tuple[Cell, Row]]
"""Cached rows, by a cell's `id` and its bytes. The cell is held so that its `id` is not reused."""
_COMMON_ROWS = 20_000


class Labeller:
    """Label one block's rows at each step. A step changes little, so most rows are reused."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._pointers: _Rows = {}

    def rows(self, region: Region, resolve: Resolver) -> tuple[Row, ...]:
        data, common = region.data, _common_rows(self._release)
        if region.struct is None and not region.kind.endswith("[]"):
            starts = range(0, min(len(data), SHOWN_BYTES), 8)
            chunks = ((start, data[start : start + 8]) for start in starts)
            return tuple(_data_row(start, len(chunk), _is_fresh(chunk)) for start, chunk in chunks)
        if len(common) > _COMMON_ROWS:
            common.clear()
        rows = []
        for cell in cells(self._release, region)[: SHOWN_BYTES // 8]:
            if cell.state != "group":
                field = cell.field
                key = id(cell), data[field.offset : -(-(field.bit_offset + field.bit_width) // 8)]
                kept = common.get(key) or self._pointers.get(key)
                if kept is None:
                    # A word that fits in its three low bytes is too small to be an address.
                    may_point = field.bit_width == 64 and any(key[1][3:])
                    kept = cell, _row(self._release, cell, data, resolve)
                    (self._pointers if may_point else common)[key] = kept
                rows.append(kept[1])
        return tuple(rows)


@dataclass(frozen=True, slots=True)
class LazyRows(Sequence[Row]):
    """Rows that are labelled when they are read. Most of a long replay's never are."""

    release: Release
    kind: str
    is_struct: bool
    data: bytes
    pointees: Mapping[int, Pointee]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows())

    def __getitem__(self, index: Any) -> Any:
        return self._rows()[index]

    def __len__(self) -> int:
        return len(self._rows())

    def _rows(self) -> tuple[Row, ...]:
        struct = self.release.struct(self.kind) if self.is_struct else None
        region = Region(self.kind, "", 0, self.data, struct)
        return Labeller(self.release).rows(region, self.pointees.get)


@cache
def _common_rows(release: Release) -> _Rows:
    """The cache of rows that point at nothing, and so read the same in every block."""
    return {}


@cache
def _data_row(start: int, size: int, is_fresh: bool) -> Row:
    name, state = f"[{start}:{start + size}]", "unwritten" if is_fresh else "live"
    return Row(8 * start, 8 * size, name, "", "", "plain", state, "", None)


def _row(release: Release, cell: Cell, data: bytes, resolve: Resolver) -> Row:
    field, value, target = cell.field, "", None
    state: str = cell.state
    if state != "padding" and _is_fresh(data[field.offset : field.offset + field.size]):
        state = "unwritten"
    elif state == "live" or field.type == "int64_t":  # What lingers in a dead slot matters.
        value, target = _value(release, field, data, resolve)
    is_word = field.type == "SymInt" and not field.is_pointer
    kind = "bit" if field.is_bit_field else "word" if is_word else "plain"
    return Row(
        field.bit_offset,
        field.bit_width,
        field.path,
        field.doc,
        cell.role,
        kind,
        state,
        value,
        target,
    )


def _value(release: Release, field: Field, data: bytes, resolve: Resolver) -> Pointee:
    address = field.read(data) if field.bit_width == 64 else 0
    if field.type == "SymInt" and words.is_pointer(address):
        address = words.unpack(address, release.traits.pointer_tag)
    found = resolve(address) if address else None
    if found and field.type == "int64_t":
        return found  # In the middle of a resize, a size slot already holds the pointer.
    text = meaning(release, field, data, lambda to: found.text if found else hex(to))
    return Pointee(text, found.block if found else None)


def _is_fresh(chunk: bytes) -> bool:
    """Whether these bytes still hold the pattern that fills new memory."""
    return chunk.count(FRESH) == len(chunk)
