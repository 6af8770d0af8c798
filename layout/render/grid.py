"""A tensor's values as a small grid of text."""

from __future__ import annotations

import math
from collections.abc import Iterator

from layout.render.lines import Line
from layout.render.terminal import WIDTH
from layout.render.values import cell_text
from layout.timeline.tensors import TensorState, Values
from layout.wording import counted, listed

_ROWS, _COLUMNS, _SLICES = 4, 12, 3
_GAP = "  "


def grid_lines(tensor: TensorState, before: TensorState | None, indent: str) -> Iterator[Line]:
    """A caption, then rows. Slices stand side by side, and values that changed are marked."""
    yield [(f"{indent}{tensor.name}", "bold"), (f": {_caption(tensor)}", "dim")]
    values = tensor.values
    if not (values and values.data):
        return
    if values.data == values.unwritten * math.prod(values.shape):
        yield [(f"{indent}{_GAP}(not written yet)", "dim")]
        return
    *leading, rows, columns = (1, 1, *values.shape)
    cells = _cells(values, before.values if before and before.block == tensor.block else None)
    rows_shown, slices = min(rows, _ROWS), min(math.prod(leading), _SLICES)
    starts = [[(s * rows + r) * columns for s in range(slices)] for r in range(rows_shown)]
    shown = min(columns, _COLUMNS)
    width = max(len(cells[at + c][0]) for row in starts for at in row for c in range(shown))
    room = WIDTH - len(indent)
    shown = max(min(shown, room // (width + len(_GAP))), 1)
    slices = max(min(slices, (room + 3) // (shown * (width + len(_GAP)) + 3)), 1)
    for row in starts:
        line: Line = [(indent, "")]
        for start in row[:slices]:
            line += [("  |", "dim")] * (start != row[0])
            line += [
                (_GAP + text.rjust(width), style) for text, style in cells[start : start + shown]
            ]
        yield line
    count, total = slices * rows_shown * shown, math.prod(map(int, tensor.sizes))
    if count < total:
        yield [(f"{indent}{_GAP}(a corner: {count} of {counted(total, 'element')})", "dim")]


def _caption(tensor: TensorState) -> str:
    parts = [f"{tensor.dtype}", f"sizes {listed(tensor.sizes, 6)}"]
    parts += [f"strides {listed(tensor.strides, 6)}"] * bool(tensor.strides)
    parts += [f"offset {tensor.storage_offset}"] * bool(tensor.storage_offset)
    parts += ["requires grad"] * tensor.requires_grad
    return ", ".join(parts)


def _cells(values: Values, before: Values | None) -> list[tuple[str, str]]:
    """The text and style of each. Brackets mark a change where there is no colour."""
    texts = [cell_text(value, values.dtype).brief for value in values.tolist()]
    size = len(values.data) // len(texts)
    if before is None or (before.shape, before.dtype) != (values.shape, values.dtype):
        return [(text, "") for text in texts]
    differs = [
        values.data[at : at + size] != before.data[at : at + size]
        for at in range(0, len(values.data), size)
    ]
    if all(differs):
        return [(text, "yellow") for text in texts]
    return [(f"[{t}]", "yellow") if new else (t, "") for t, new in zip(texts, differs, strict=True)]
