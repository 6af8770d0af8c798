"""Draw a tensor's values as a small grid of text."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from layout.render.lines import Line
from layout.render.terminal import WIDTH
from layout.render.values import cell_text
from layout.timeline.tensors import TensorState, Values
from layout.timeline.window import Window, centred
from layout.wording import counted, listed

_ROWS, _COLUMNS, _SLICES = 4, 12, 3
_GAP = "  "


def grid_lines(tensor: TensorState, before: TensorState | None, indent: str) -> Iterator[Line]:
    """Draw a caption, then rows, with slices side by side. What is drawn follows a write."""
    yield [(f"{indent}{tensor.name}", "bold"), (f": {_caption(tensor)}", "dim")]
    window: Window | None = getattr(tensor, "window", None)
    if not window or tensor.effect != "changed":
        values = tensor.values
        if not (values and values.data):
            return
        earlier = before.values if before and before.block == tensor.block else None
        window = Window((0,) * len(values.shape), values, _changed(values, earlier))
    values = window.values
    if values.data == values.unwritten * math.prod(values.shape):
        yield [(f"{indent}{_GAP}(not written yet)", "dim")]
        return
    cells = _cells(values, set(window.changed))
    part = _part(cells, values.shape, min(window.changed, default=0), WIDTH - len(indent))
    width = max(len(cells[at][0]) for at in part.flat)
    for row in part.swapaxes(0, 1):
        line: Line = [(indent, "")]
        for number, run in enumerate(row):
            if number:
                line.append(("  |", "dim"))
            line += [(_GAP + cells[at][0].rjust(width), cells[at][1]) for at in run]
        yield line
    total = math.prod(map(int, tensor.sizes))
    if part.size < total:
        first = np.add(np.unravel_index(part.flat[0], values.shape), window.start).tolist()
        where = f"from {first} on" if any(first) else "a corner"
        yield [(f"{indent}{_GAP}({where}: {part.size} of {counted(total, 'element')})", "dim")]


def _caption(tensor: TensorState) -> str:
    parts = [tensor.dtype, f"sizes {listed(tensor.sizes, 6)}"]
    if tensor.strides:
        parts.append(f"strides {listed(tensor.strides, 6)}")
    if tensor.storage_offset:
        parts.append(f"offset {tensor.storage_offset}")
    if tensor.requires_grad:
        parts.append("requires grad")
    return ", ".join(parts)


def _changed(values: Values, before: Values | None) -> tuple[int, ...]:
    if before is None or (before.shape, before.dtype) != (values.shape, values.dtype):
        return ()
    bits = f"V{np.dtype(values.dtype).itemsize}"
    differs = np.frombuffer(values.data, bits) != np.frombuffer(before.data, bits)
    return tuple(np.flatnonzero(differs).tolist())


def _cells(values: Values, changed: set[int]) -> list[tuple[str, str]]:
    """Give each value's text and style. Brackets mark a change where there is no colour."""
    texts = [cell_text(value, values.dtype).brief for value in values.tolist()]
    if len(changed) == len(texts):
        return [(text, "yellow") for text in texts]
    return [(f"[{t}]", "yellow") if at in changed else (t, "") for at, t in enumerate(texts)]


def _part(
    cells: list[tuple[str, str]], shape: tuple[int, ...], wanted: int, room: int
) -> NDArray[np.intp]:
    """Choose the cells that fit in `room`, by slice, row and column. `wanted` is among them."""
    every = np.arange(len(cells)).reshape(-1, *(1, 1, *shape)[-2:])
    index = np.unravel_index(wanted, every.shape)

    def around(*lengths: int) -> NDArray[np.intp]:
        starts = (
            centred(int(i), length, size) if i >= length else 0
            for i, length, size in zip(index, lengths, every.shape, strict=True)
        )
        return every[tuple(slice(i, i + n) for i, n in zip(starts, lengths, strict=True))]

    most = around(_SLICES, _ROWS, _COLUMNS)
    width = len(_GAP) + max(len(cells[at][0]) for at in most.flat)
    columns = max(min(most.shape[2], room // width), 1)
    slices = max(min(_SLICES, (room + 3) // (columns * width + 3)), 1)
    return around(slices, _ROWS, columns)
