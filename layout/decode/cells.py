"""Divide a region into cells: every bit belongs to a field, a dead slot, or padding."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from layout.abi import Field, Release, Struct
from layout.c10.sizes_and_strides import KIND, MAX_INLINE
from layout.decode.snapshot import Region

State = Literal["live", "dead", "padding", "group"]
"""A dead slot keeps old bytes. A group is a nested struct, and comes before its members."""


class Cell(NamedTuple):
    field: Field
    state: State
    depth: int = 0


def cells(release: Release, region: Region) -> list[Cell]:
    """The cells in order of offset. Of a union, only the member in use appears."""
    if region.struct is None:
        return list(_array(region))
    fields = _members(release, region, region.struct.name, region.struct.fields)
    return list(_with_padding(fields, 8 * region.struct.size))


def dead_fields(release: Release, region: Region) -> Iterator[Field]:
    """Absent optionals and unused vector room: bytes that C++ leaves to chance.

    The dead slots of a SizesAndStrides are not among them, as upstream copies and compares those.
    """
    traits = release.traits
    for holder in _holders(region.struct):
        members = {field.name: field for field in holder.fields}
        if "InlineElts" in members:
            room = members["InlineElts"]
            is_inline = members["BeginX"].read(region.data) == region.address + room.offset
            yield from room.elements()[members["Size"].read(region.data) if is_inline else 0 :]
        elif not members[traits.optional_flag].read(region.data):
            yield members[traits.optional_value]


@cache
def _holders(struct: Struct | None) -> list[Field]:
    fields = struct.walk() if struct else ()
    return [f for f in fields if f.type.startswith("Optional") or f.type.endswith("DimVector")]


def _members(
    release: Release, region: Region, type_: str, fields: tuple[Field, ...], depth: int = 0
) -> Iterator[Cell]:
    if type_ == "SizesAndStrides":
        yield from _union(region, fields, depth)
        return
    dead = {field.path for field in dead_fields(release, region)}
    for field in (element for member in fields for element in member.elements()):
        if field.path in dead:
            yield Cell(field, "dead", depth)
        elif field.fields and field.type not in ("SymInt", "Device"):
            yield Cell(field, "group", depth)
            yield from _members(release, region, field.type, field.fields, depth + 1)
        elif type_ == "SymInt":
            yield Cell(dataclasses.replace(field, type="SymInt"), "live", depth)
        else:
            yield Cell(field, "live", depth)


def _union(region: Region, fields: tuple[Field, ...], depth: int) -> Iterator[Cell]:
    size, pointer, inline = fields
    rank = size.read(region.data)
    yield Cell(size, "live", depth)
    for i, slot in enumerate(inline.elements()):
        if rank > MAX_INLINE:
            yield Cell(slot, "dead", depth) if i else Cell(pointer, "live", depth)
        else:
            dim, what = i % MAX_INLINE, "size" if i < MAX_INLINE else "stride"
            slot = dataclasses.replace(slot, doc=f"the {what} of dimension {dim}")
            yield Cell(slot, "live" if dim < rank else "dead", depth)


def _array(region: Region) -> Iterator[Cell]:
    count = len(region.data) // 8
    type_ = "SymInt" if region.kind == "SymInt[]" else "int64_t"
    for i in range(count):
        doc = ""
        if region.kind == KIND and count > 1:
            doc = f"the {'size' if i < count // 2 else 'stride'} of dimension {i % (count // 2)}"
        yield Cell(Field(f"[{i}]", f"[{i}]", type_, 64 * i, 64, doc), "live")


def _with_padding(cells: Iterator[Cell], bits: int) -> Iterator[Cell]:
    end = 0
    for cell in cells:
        if cell.field.bit_offset > end:
            yield from _padding(end, cell.field.bit_offset, cell.depth)
        end = cell.field.bit_offset + (0 if cell.state == "group" else cell.field.bit_width)
        yield cell
    yield from _padding(end, bits, 0)


def _padding(start: int, stop: int, depth: int) -> Iterator[Cell]:
    """Spare bits up to the next byte, and then whole bytes."""
    boundary = min(start + -start % 8, stop)
    for low, high in ((start, boundary), (boundary, stop)):
        if low < high:
            field = Field(
                "padding", "padding", "", low, high - low, "", is_bit_field=high - low < 8
            )
            yield Cell(field, "padding", depth)
