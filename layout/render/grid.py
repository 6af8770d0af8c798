"""Draw a tensor's values as a small grid of text."""

from __future__ import annotations

import math
from collections.abc import Iterator

from layout.decode.tensor_summary import tensor_summary
from layout.render.lines import Line
from layout.render.terminal import WIDTH
from layout.render.values import cell_text
from layout.timeline.tensors import TensorState, Values, Window, centred
from layout.wording import counted

_ROWS, _COLUMNS, _SLICES = 4, 12, 3
_GAP = "  "
_DIVIDER = "  |"


def grid_lines(tensor: TensorState, before: TensorState | None, indent: str) -> Iterator[Line]:
    """Draw a caption, then rows, with slices side by side. What is drawn follows a write."""
    yield [(f"{indent}{tensor.name}", "bold"), (f": {_caption(tensor)}", "dim")]
    window = tensor.window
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
    cells = _cells(values, set(window.written))
    part = _part(cells, values.shape, min(window.written, default=0), WIDTH - len(indent))
    shown = [at for row in part for run in row for at in run]
    width = max(len(cells[at][0]) for at in shown)
    for row in part:
        line: Line = [(indent, "")]
        for number, run in enumerate(row):
            if number:
                line.append((_DIVIDER, "dim"))
            line += [(_GAP + cells[at][0].rjust(width), cells[at][1]) for at in run]
        yield line
    total = math.prod(map(int, tensor.sizes))
    if len(shown) < total:
        first = [i + at for i, at in zip(_index(shown[0], values.shape), window.start, strict=True)]
        where = f"from {first} on" if any(first) else "a corner"
        yield [(f"{indent}{_GAP}({where}: {len(shown)} of {counted(total, 'element')})", "dim")]


def _caption(tensor: TensorState) -> str:
    summary = tensor_summary(tensor, without=("device",), most_dims=6)
    return f"{summary}, requires grad" if tensor.requires_grad else summary


def _changed(values: Values, before: Values | None) -> tuple[int, ...]:
    if before is None or (before.shape, before.dtype) != (values.shape, values.dtype):
        return ()
    size = len(values.data) // math.prod(values.shape)
    pairs = enumerate(zip(values.data, before.data, strict=True))
    return tuple(sorted({at // size for at, (now, was) in pairs if now != was}))


def _cells(values: Values, changed: set[int]) -> list[tuple[str, str]]:
    """Give each value's text and style. Brackets mark a change where there is no colour."""
    texts = [cell_text(value, values.dtype).brief for value in values.tolist()]
    if len(changed) == len(texts):
        return [(text, "yellow") for text in texts]
    return [(f"[{t}]", "yellow") if at in changed else (t, "") for at, t in enumerate(texts)]


def _index(position: int, shape: tuple[int, ...]) -> list[int]:
    """Give the index of the element at a position in row-major order."""
    return [position // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape)]


def _part(
    cells: list[tuple[str, str]], shape: tuple[int, ...], wanted: int, room: int
) -> list[list[list[int]]]:
    """Choose the cells that fit in `room`, by row, slice and column. `wanted` is among them."""
    *leading, height, length = (1, 1, *shape)
    sizes = math.prod(leading), height, length

    def around(*counts: int) -> list[list[list[int]]]:
        slices, rows, columns = (
            range(size)[centred(i, count, size) if i >= count else 0 :][:count]
            for i, count, size in zip(_index(wanted, sizes), counts, sizes, strict=True)
        )
        return [[[(s * height + r) * length + c for c in columns] for s in slices] for r in rows]

    most = around(_SLICES, _ROWS, _COLUMNS)
    width = len(_GAP) + max(len(cells[at][0]) for row in most for run in row for at in run)
    columns = max(min(length, _COLUMNS, room // width), 1)
    fitting = (room + len(_DIVIDER)) // (columns * width + len(_DIVIDER))
    slices = max(min(_SLICES, fitting), 1)
    return around(slices, _ROWS, columns)
