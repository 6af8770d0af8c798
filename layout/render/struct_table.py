"""A struct's fields, holes and cache lines, in the manner of pahole; and the same as JSON."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from layout.abi import Field, Release, Struct
from layout.abi.gaps import Gap, gaps, with_gaps
from layout.abi.spelling import declaration, declared_type
from layout.render.lines import Line, hanging
from layout.render.terminal import WIDTH
from layout.wording import counted

CACHE_LINE = 64


def described(release: Release) -> str:
    """A release's full name, such as `torch 2.13@linux-x86_64 (cxx11 ABI)`."""
    abi = f" ({release.string_abi} ABI)" if release.string_abi else ""
    return f"torch {release.name}@{release.platform}{abi}"


def struct_lines(
    struct: Struct, origin: str, columns: int = WIDTH, unproven: Mapping[str, str] | None = None
) -> Iterator[Line]:
    """Draw a struct's table. `origin` names its release; `unproven` is what no check confirmed."""
    unproven = unproven or {}
    yield [(struct.name, "bold"), (f" in {origin}: {counted(struct.size, 'byte')}", "")]
    yield from ([(line, "dim")] for line in textwrap.wrap(struct.doc, WIDTH))
    yield []
    yield [("offset  size  field", "bold")]
    line = 0
    for depth, row in _rows(struct.fields, 0, 8 * struct.size, 0):
        if (reached := row.bit_offset // 8 // CACHE_LINE) > line:
            line, ago = reached, row.bit_offset // 8 % CACHE_LINE
            note = f", {counted(ago, 'byte')} back" if ago else ""
            yield [
                (f"{'':14}--- cache line {line} starts at {line * CACHE_LINE}{note} ---", "cyan")
            ]
        if isinstance(row, Field) and row.path in unproven:
            row = dataclasses.replace(row, doc=f"UNPROVEN: {row.doc}")
        yield from _row(row, depth, columns)
    yield []
    yield from ([(line, "")] for line in textwrap.wrap(_totals(struct), WIDTH))
    yield from unproven_lines(unproven)


def unproven_lines(unproven: Mapping[str, str]) -> Iterator[Line]:
    """Write one note for each reason, with the names of all that is unproven for that reason."""
    for why in dict.fromkeys(unproven.values()):
        names = ", ".join(name for name, its in unproven.items() if its == why)
        yield []
        yield from hanging("Unproven: ", "yellow", f"{names}: {why}.")


def _rows(
    fields: Sequence[Field], start: int, bit_width: int, depth: int
) -> Iterator[tuple[int, Field | Gap]]:
    for row in with_gaps(fields, start, bit_width):
        yield depth, row
        if isinstance(row, Field) and row.fields:
            yield from _rows(row.fields, row.bit_offset, row.bit_width, depth + 1)


def _row(row: Field | Gap, depth: int, columns: int) -> Iterator[Line]:
    byte, bit = divmod(row.bit_offset, 8)
    in_bits = row.is_bit_field if isinstance(row, Field) else bool(bit or row.bit_width % 8)
    size = f"{row.bit_width}b" if in_bits else str(row.bit_width // 8)
    place = f"{byte:4}{f':{bit}' if in_bits else '':2}{size:>6}  {'  ' * depth}"
    if isinstance(row, Gap):
        yield [(place + ("(tail padding)" if row.is_tail else "(hole)"), "yellow")]
        return
    type_, name = declaration(row).split(" ")[:2]
    line = [(f"{place}{type_} ", ""), (name, "bold")]
    doc_column = 46 if columns < 110 else 54
    doc = textwrap.wrap(row.doc, columns - doc_column)
    room = doc_column - len(f"{place}{type_} {name}")
    if doc and room >= 1:
        line.append((" " * room + doc.pop(0), "dim"))
    yield line
    yield from ([(" " * doc_column + text, "dim")] for text in doc)


def _amount(bits: int) -> str:
    parts = zip(divmod(bits, 8), ("byte", "bit"), strict=True)
    return " and ".join(counted(number, unit) for number, unit in parts if number)


def _totals(struct: Struct) -> str:
    holes = [gap.bit_width for gap in gaps(struct) if not gap.is_tail]
    tail = sum(gap.bit_width for gap in gaps(struct) if gap.is_tail)
    parts = [
        counted(-(-struct.size // CACHE_LINE), "cache line"),
        f"{counted(len(holes), 'hole')} ({_amount(sum(holes))})" if holes else "no holes",
        f"{_amount(tail)} of tail padding" if tail else "no tail padding",
    ]
    aligned = f", aligned to {struct.alignment}" if struct.alignment else ""
    bits = any(field.is_bit_field for field in struct.walk())
    legend = " A bit-field's offset is byte:bit, from the lowest bit; b is bits." if bits else ""
    return f"{', '.join(parts)}{aligned}.{legend}"


def field_dict(field: Field, *, nested: bool = True) -> dict[str, Any]:
    """A field as JSON. Offsets count from the start of the outermost struct."""
    return {
        "name": field.name,
        "path": field.path,
        "type": declared_type(field),
        "offset": field.offset,
        "size": field.size,
        "bit_offset": field.bit_offset,
        "bit_width": field.bit_width,
        **({"doc": field.doc} if field.doc else {}),
        **({"fields": list(map(field_dict, field.fields))} if nested and field.fields else {}),
    }


def struct_dict(struct: Struct) -> dict[str, Any]:
    return {
        "name": struct.name,
        "size": struct.size,
        **({"alignment": struct.alignment} if struct.alignment else {}),
        **({"doc": struct.doc} if struct.doc else {}),
        "fields": [field_dict(field) for field in struct],
        "holes": [
            {"bit_offset": gap.bit_offset, "bit_width": gap.bit_width}
            for gap in gaps(struct)
            if not gap.is_tail
        ],
        "tail_padding_bits": sum(gap.bit_width for gap in gaps(struct) if gap.is_tail),
    }
