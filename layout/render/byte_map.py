"""Draw a snapshot as a byte map: offset, raw bytes, field and meaning, for all it reached."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Iterator
from itertools import cycle

from rich.text import Text

from layout.abi import Field
from layout.abi.unproven import doubted_fields
from layout.decode.cells import Cell, cells
from layout.decode.meanings import meaning
from layout.decode.snapshot import (
    Region,
    ShapeSnapshot,
    Snapshot,
    StorageSnapshot,
    TensorSnapshot,
    ValueSnapshot,
)
from layout.decode.tensor_summary import tensor_summary
from layout.render.field_docs import field_doc
from layout.render.one_line import one_line
from layout.render.terminal import WIDTH, printable
from layout.wording import listed

_FIELD_COLUMN = 30
_ARRAY_ROWS = 32
"""The most rows for an array. A longer one shows its two ends, and how much lies between."""
_COLOURS = ("cyan", "green", "magenta", "yellow")
_HEX = re.compile(r"\b0x[0-9a-f]+")
_PAD = "\0"


def byte_map(snapshot: Snapshot, *, explain: bool = False) -> Text:
    """Draw the map. A field's explanation shows if it fits its line or, with `explain`, always."""
    lines = [*_wrapped(summary(snapshot), "bold")]
    if isinstance(snapshot, TensorSnapshot) and snapshot.autograd:
        lines += _wrapped(str(snapshot.autograd), "bold")
    if snapshot.hints and not isinstance(snapshot, ValueSnapshot):
        hints = ", ".join(f"{text} = {hint}" for text, hint in snapshot.hints.items())
        lines += _wrapped(f"hints: {hints}", "bold")
    for region in snapshot.regions:
        lines += [Text(), *_region(snapshot, region, explain)]
    structs = (region.struct for region in snapshot.regions if region.struct)
    if doubted := ", ".join(doubted_fields(snapshot.release, structs)):
        text = f"unproven on {snapshot.release.platform}: {doubted}. `c10-layout struct` says why"
        snapshot = dataclasses.replace(snapshot, notes=(*snapshot.notes, text))
    if snapshot.notes or snapshot.problems:
        lines.append(Text())
    return Text("\n").join([*lines, *_remarks(snapshot)])


def brief(snapshot: TensorSnapshot) -> Text:
    return Text("\n").join([Text(printable(one_line(snapshot)), "bold"), *_remarks(snapshot)])


def _remarks(snapshot: Snapshot) -> Iterator[Text]:
    for note in snapshot.notes:
        yield from _wrapped(f"note: {note}", "")
    for problem in snapshot.problems:
        yield from _wrapped(f"PROBLEM: {problem}", "bold red")


def summary(snapshot: Snapshot) -> str:
    """Sum up a snapshot in a line: the release, and the values that matter most."""
    facts = []
    if isinstance(snapshot, TensorSnapshot):
        facts += [tensor_summary(snapshot)]
    elif isinstance(snapshot, ShapeSnapshot):
        facts += [f"sizes {listed(snapshot.sizes)}", f"strides {listed(snapshot.strides)}"]
    if isinstance(snapshot, StorageSnapshot):
        facts += [f"{snapshot.nbytes} bytes on {snapshot.device}"]
    if isinstance(snapshot, ValueSnapshot):
        facts += [f"{snapshot.type} {snapshot.value}"]
        facts += [f"hint {hint}" for hint in snapshot.hints.values()]
    return f"torch {snapshot.release}: {', '.join(facts)}"


def _wrapped(text: str, style: str) -> Iterator[Text]:
    for line in textwrap.wrap(_padded(text), WIDTH, subsequent_indent="  "):
        yield Text(line.replace(_PAD, ""), style)


def _padded(text: str) -> str:
    """Pad each address to the length of a long one, so that lines break alike on every run."""
    return _HEX.sub(lambda address: address[0].ljust(len("0x7fffffffffff"), _PAD), printable(text))


def _region(snapshot: Snapshot, region: Region, explain: bool) -> Iterator[Text]:
    source = f", from {region.via}" if region.via else ""
    yield from _wrapped(
        f"{region.kind} at {region.address:#x}, {len(region.data)} bytes{source}", "bold"
    )
    rows = cells(snapshot.release, region)
    hidden = 0 if region.struct else len(rows) - _ARRAY_ROWS
    if hidden > 1:
        del rows[_ARRAY_ROWS // 2 : -_ARRAY_ROWS // 2]
    for i, (cell, colour) in enumerate(zip(rows, cycle(_COLOURS))):
        if hidden > 1 and i == _ARRAY_ROWS // 2:
            yield Text(f"{'':{_FIELD_COLUMN}}... {hidden} more", "dim")
        yield from _rows(snapshot, region, cell, colour if cell.state == "live" else "dim", explain)


def _rows(
    snapshot: Snapshot, region: Region, cell: Cell, style: str, explain: bool
) -> Iterator[Text]:
    field, indent = cell.field, " " * cell.depth
    label, doc = field.name, field.doc
    if cell.state == "group":
        label, style = f"{label}:", "bold"
    elif cell.state == "dead":
        label = f"{label} (dead)"
    elif cell.state == "padding":
        label = "(padding)"
    else:
        value = meaning(snapshot.release, field, region.data, lambda to: _pointee(snapshot, to))
        label = f"{label} {'' if value.startswith('->') else '= '}{value}"
        if value == "false":
            doc = field_doc(doc, value)
    room = WIDTH - _FIELD_COLUMN
    lines = textwrap.wrap(
        _padded(label), room, initial_indent=indent, subsequent_indent=indent + "  "
    )
    right = [Text(line.replace(_PAD, ""), style) for line in lines]
    if doc and cell.state != "dead":
        if len(lines) == 1 and len(lines[0]) + 2 + len(doc) <= room:
            right[0] = Text.assemble(right[0], (f"  {doc}", "dim italic"))
        elif explain:
            deeper = indent + "    "
            lines = textwrap.wrap(doc, room, initial_indent=deeper, subsequent_indent=deeper)
            right += [Text(line, "dim italic") for line in lines]
    left = [] if cell.state == "group" else list(_raw(field, region.data))
    for i in range(max(len(left), len(right))):
        offset, raw = left[i] if i < len(left) else ("", "")
        line = Text.assemble(f"{offset:>4} ", (f"{raw:<25}", style), *right[i : i + 1])
        line.rstrip()
        yield line


def _raw(field: Field, data: bytes) -> Iterator[tuple[int, str]]:
    """Spell a field's bytes, eight to a row. A bit-field shows its byte, and its bits in that."""
    if field.is_bit_field:
        byte, low = data[field.offset], field.bit_offset % 8
        bits = (
            byte >> i & 1 if low <= i < low + field.bit_width else "." for i in range(7, -1, -1)
        )
        yield field.offset, f" {byte:02x}  {''.join(map(str, bits))}"
        return
    end = field.offset + field.size
    for start in range(field.offset, end, 8):
        yield start, " " + data[start : min(start + 8, end)].hex(" ")


def _pointee(snapshot: Snapshot, address: int) -> str:
    if address in snapshot.labels:
        return snapshot.labels[address]
    for region in snapshot.regions:
        if address == region.address:
            return f"-> {region.kind}"
        if 0 < address - region.address < len(region.data):
            return f"-> {region.kind}+{address - region.address}"
    return f"{address:#x}"
