"""Divide a region into cells: every bit belongs to a field, a dead slot, or padding."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from layout.abi import Field, Release, Struct
from layout.decode.snapshot import Region
from layout.rules.constants import MAX_INLINE, SHAPE_BLOCK, WORD

State = Literal["live", "dead", "padding", "group"]
"""What a cell is. A dead slot keeps old bytes; a group is a nested struct, before its members."""


class Cell(NamedTuple):
    field: Field
    state: State
    depth: int = 0
    role: str = ""
    """What a slot of a shape is used for, such as `stride[2]`."""


def cells(release: Release, region: Region) -> list[Cell]:
    """The cells in order of offset. Of a union, only the member in use appears."""
    struct = region.struct
    if struct is None:
        return list(_array(region.kind, len(region.data) // WORD))
    ranks = (min(field.read(region.data), MAX_INLINE + 1) for field in _ranks(struct))
    dead = frozenset(field.path for field in dead_fields(release, region))
    return list(_struct(struct, next(ranks, 0), dead))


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


@cache
def _ranks(struct: Struct) -> list[Field]:
    """The field that selects the member of the union, if the struct has one."""
    return [field for field in struct.walk() if field.name == "size_"]


@lru_cache(maxsize=1024)
def _struct(struct: Struct, rank: int, dead: frozenset[str]) -> tuple[Cell, ...]:
    return tuple(_with_padding(_members(struct.name, struct.fields, rank, dead), 8 * struct.size))


def _members(
    type_: str, fields: tuple[Field, ...], rank: int, dead: frozenset[str], depth: int = 0
) -> Iterator[Cell]:
    if type_ == "SizesAndStrides":
        yield from _union(fields, rank, depth)
        return
    for field in (element for member in fields for element in member.elements()):
        if field.path in dead:
            yield Cell(field, "dead", depth)
        elif field.fields and field.type not in ("SymInt", "Device"):
            yield Cell(field, "group", depth)
            yield from _members(field.type, field.fields, rank, dead, depth + 1)
        elif type_ == "SymInt":
            yield Cell(dataclasses.replace(field, type="SymInt"), "live", depth)
        else:
            yield Cell(field, "live", depth)


def _union(fields: tuple[Field, ...], rank: int, depth: int) -> Iterator[Cell]:
    named = {field.name: field for field in fields}
    size, pointer, inline = named["size_"], named["outOfLineStorage_"], named["inlineStorage_"]
    yield Cell(size, "live", depth)
    for i, slot in enumerate(inline.elements()):
        if rank > MAX_INLINE and i == 0:
            yield Cell(pointer, "live", depth)
        elif i % MAX_INLINE < rank <= MAX_INLINE:
            yield _dimension(slot, i, MAX_INLINE, depth)
        else:
            yield Cell(slot, "dead", depth)


@lru_cache(maxsize=64)
def _array(kind: str, count: int) -> tuple[Cell, ...]:
    type_ = "SymInt" if kind == "SymInt[]" else "int64_t"
    slots = [Field(f"[{i}]", f"[{i}]", type_, 64 * i, 64, "") for i in range(count)]
    if kind == SHAPE_BLOCK and count > 1:
        return tuple(_dimension(slot, i, count // 2, 0) for i, slot in enumerate(slots))
    return tuple(Cell(slot, "live") for slot in slots)


def _dimension(slot: Field, index: int, first_stride: int, depth: int) -> Cell:
    what, dim = "size" if index < first_stride else "stride", index % first_stride
    slot = dataclasses.replace(slot, doc=f"the {what} of dimension {dim}")
    return Cell(slot, "live", depth, f"{what}[{dim}]")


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
