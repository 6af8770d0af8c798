"""The bytes of a block as labelled rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from layout.abi import Field, Release
from layout.decode.cells import Cell, cells
from layout.decode.meanings import meaning
from layout.decode.snapshot import Region
from layout.memory.block import FRESH
from layout.rules import words
from layout.timeline.steps import SHOWN_BYTES, Row


class Pointee(NamedTuple):
    text: str
    block: int | None = None

    @classmethod
    def inside(cls, number: int, offset: int, kind: str, label: str | None) -> Pointee:
        place = f"#{number}{f'+{offset}' * bool(offset)}"
        return cls(f"-> {place} {f'({label})' if label else kind}", number)


Resolver = Callable[[int], Pointee | None]
"""What is at an address, if anything that is known."""


class Labeller:
    """Labels one block again and again. A step changes little, so most rows are kept."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._kept: dict[int, tuple[Cell, slice, bytes, Row]] = {}

    def rows(self, region: Region, resolve: Resolver) -> tuple[Row, ...]:
        if region.struct is None and not region.kind.endswith("[]"):
            return tuple(_plain(region.data[:SHOWN_BYTES]))
        shown = cells(self._release, region)[: SHOWN_BYTES // 8]
        return tuple(self._row(c, region.data, resolve) for c in shown if c.state != "group")

    def _row(self, cell: Cell, data: bytes, resolve: Resolver) -> Row:
        kept = self._kept.get(cell.field.bit_offset)
        if kept and kept[0] is cell and data[kept[1]] == kept[2]:
            return kept[3]
        row = _row(self._release, cell, data, resolve)
        self._kept[row.bit_offset] = cell, row.span, data[row.span], row
        return row


def _plain(data: bytes) -> Iterator[Row]:
    for start in range(0, len(data), 8):
        chunk = data[start : start + 8]
        name, state = f"[{start}:{start + len(chunk)}]", "unwritten" if _is_fresh(chunk) else "live"
        yield Row(8 * start, 8 * len(chunk), name, "", "", "plain", state, "", None)


def _row(release: Release, cell: Cell, data: bytes, resolve: Resolver) -> Row:
    field, value, target = cell.field, "", None
    state: str = cell.state
    if state != "padding" and _is_fresh(data[field.offset : field.offset + field.size]):
        state = "unwritten"
    elif state == "live" or field.type == "int64_t":  # What lingers in a dead slot matters.
        value, target = _value(release, field, data, resolve)
    kind = "bit" if field.is_bit_field else "word" if field.type == "SymInt" else "plain"
    place = (field.bit_offset, field.bit_width)
    return Row(*place, field.path, field.doc, cell.role, kind, state, value, target)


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
    return chunk.count(FRESH) == len(chunk)
