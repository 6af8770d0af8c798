"""A replay as the JSON that timeline.js reads. It grows with the changes, and nothing repeats."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from layout.memory.block import FREED, FRESH
from layout.render.values import cell_text
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.timeline.steps import BlockState, Replay, Row, Step
from layout.timeline.tensors import KEPT_VALUES, TensorState, Values, corner

_Key = TypeVar("_Key", bound=Hashable)
_ON_READING = {CONJUGATE: "conjugated on reading", NEGATIVE: "negated on reading"}


class _Table(dict[_Key, int]):
    """Gives each distinct value an index."""

    def __missing__(self, value: _Key) -> int:
        self[value] = len(self)
        return self[value]


class _Shape(NamedTuple):
    """Numbers that may need 64 bits go as digits, since JavaScript would round them."""

    sizes: tuple[str, ...]
    sized: bool
    """False where a subclass answers for the sizes."""
    strides: tuple[str, ...]
    offset: str
    nbytes: str
    drawn: tuple[int, ...] | None
    """The sizes of the part that the grid shows. None where there can be no grid."""
    dtype: str
    itemsize: int
    lazy: tuple[str, ...]
    about: tuple[str, ...]
    note: str


class _Packer:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.texts, self.shapes, self.values = _Table[str](), _Table[_Shape](), _Table[Values]()
        self.fields, self.rows, self.keys = _Table[Any](), _Table[Any](), _Table[Any]()
        self.wordings = _Table[tuple[int, ...]]()
        self.blocks: dict[int, dict[str, Any]] = {}
        self._packed = {dtype.name for dtype in replay.release.dtypes if dtype.per_byte > 1}
        self._states: dict[int, BlockState] = {}
        self._shown_rows: dict[int, set[Row]] = {}

    def step(self, step: Step) -> list[Any]:
        texts = (step.op, step.text, step.method, step.branch, step.why, step.account)
        wording = self.wordings[tuple(self.texts[text] for text in texts)]
        return [
            *(step.line, step.statement, wording, step.subject),
            int(step.stands_alone),
            [self._delta(block) for block in step.blocks],
            [self._tensor(tensor) for tensor in step.redrawn],
            *((step.source, step.dest) if step.dest else ()),
        ]

    def _delta(self, new: BlockState) -> list[Any]:
        """The block, its changed bytes, and the rows that come or go."""
        old, self._states[new.number] = self._states.get(new.number), new
        if old is None:
            self.blocks[new.number] = _about(self.replay, new)
        if new.freed:
            return [new.number]
        before, rows = self._shown_rows.get(new.number, set()), set(new.rows)
        self._shown_rows[new.number] = rows
        toggled = sorted(before ^ rows, key=lambda row: row._replace(target=row.target or 0))
        patches = _patches(old.data if old else bytes([FRESH]) * len(new.data), new.data)
        return [new.number, patches, [self._row(row) for row in toggled]]

    def _row(self, row: Row) -> int:
        field = self.fields[row.bit_offset, row.bit_width, row.path, row.doc, row.role, row.kind]
        return self.rows[field, self.texts[row.state], self.texts[row.value], row.target]

    def _tensor(self, tensor: TensorState) -> list[Any]:
        shape = _shape(tensor, tensor.dtype in self._packed)
        # Of a large storage, the picture shows only the places that the grids reach.
        nbytes = tensor.storage_nbytes
        is_whole = isinstance(nbytes, int) and nbytes < (KEPT_VALUES + 1) * tensor.itemsize
        kept = (tensor.values, tensor.storage_values if is_whole else None)
        return [
            self.keys[tensor.key],
            [self.texts[text] for text in (tensor.name, tensor.scope, tensor.effect)],
            *(tensor.block, tensor.storage, self.shapes[shape], tensor.version),
            *(values and self.values[values] for values in kept),
        ]


def page_data(replay: Replay) -> dict[str, Any]:
    packer, steps = _Packer(replay), replay.steps
    if replay.ending:
        op = "error" if replay.error else "cut"
        file, line = replay.raised_at or ("", 0)
        steps = (*steps, Step(op, line, replay.ending, file=file, statement=-1))
    return {
        "script": list(next(iter(replay.sources.values()), {}).items()),
        "bytesFirst": replay.bytes_first,
        "realAddresses": replay.real_addresses,
        "fresh": FRESH,
        "freed": FREED,
        "steps": [packer.step(step) for step in steps],
        "blocks": packer.blocks,
        "texts": list(packer.texts),
        "wordings": list(packer.wordings),
        "fields": list(packer.fields),
        "rows": list(packer.rows),
        "shapes": [shape._asdict() for shape in packer.shapes],
        "values": [_cell_texts(values) for values in packer.values],
    }


def _about(replay: Replay, block: BlockState) -> dict[str, Any]:
    return {
        "kind": block.kind,
        "nbytes": block.nbytes,
        "kept": len(block.data),
        "segment": block.segment,
        "address": hex(block.address),
        "variable": replay.variables.get(block.number, ""),
        "release": str(block.release),
        "tag": block.release.traits.pointer_tag,
    }


def _patches(old: bytes, new: bytes) -> list[tuple[int, str]]:
    """Each run of words that differ."""
    runs = groupby(range(0, len(new), 8), lambda at: old[at : at + 8] != new[at : at + 8])
    spans = (list(words) for differs, words in runs if differs)
    return [(words[0], new[words[0] : words[-1] + 8].hex()) for words in spans]


def _shape(tensor: TensorState, is_packed: bool) -> _Shape:
    """A packed dtype has several elements to a byte, and the picture's places are whole bytes."""
    drawn, has_places = None, tensor.is_strided and tensor.itemsize and not is_packed
    if has_places and isinstance(tensor.storage_nbytes, int):
        drawn = corner(tuple(max(int(size), 0) for size in tensor.sizes))
    about = (
        tensor.dtype,
        tensor.kind,
        tensor.device not in ("cpu", "meta") and f"on {tensor.device}",
        *(_ON_READING[bit] for bit in tensor.lazy),
        f"made by {tensor.grad_fn}" if tensor.grad_fn else tensor.requires_grad and "requires grad",
    )
    return _Shape(
        sizes=tuple(map(str, tensor.sizes)),
        sized=tensor.has_sizes,
        strides=tuple(map(str, tensor.strides)),
        offset=str(tensor.storage_offset),
        nbytes=str(tensor.storage_nbytes),
        drawn=drawn,
        dtype=tensor.dtype,
        itemsize=tensor.itemsize,
        lazy=tensor.lazy,
        about=tuple(each for each in about if isinstance(each, str) and each),
        note=f"{tensor.note[0].upper()}{tensor.note[1:]}." if tensor.note and drawn else "",
    )


def _cell_texts(values: Values) -> list[list[str]]:
    """Each value's brief text, and then its exact one if that differs."""
    return [list(dict.fromkeys(cell_text(value, values.dtype))) for value in values.tolist()]
