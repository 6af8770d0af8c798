"""Pack a replay as the JSON that types.d.ts describes. It grows only with the changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from layout.memory.block import FREED, FRESH
from layout.render.field_docs import field_doc
from layout.render.page.memories import Memories
from layout.render.page.shape_rows import ShapeRows
from layout.render.page.subjects import ABOUT, Subject, subjects
from layout.render.values import cell_text
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.timeline.copies import Place
from layout.timeline.repeats import repeats
from layout.timeline.steps import BlockState, Replay, Row, Step
from layout.timeline.tensors import KEPT_VALUES, TensorState, Values, Window, corner
from layout.wording import rounded_bytes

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
    start: tuple[int, ...]
    """The index of that part's first element. Empty for a corner."""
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
        self.files = _Table[str]({file: index for index, file in enumerate(replay.sources)})
        self.blocks: dict[int, dict[str, Any]] = {}
        self._packed = {dtype.name for dtype in replay.release.dtypes if dtype.per_byte > 1}
        self._states: dict[int, BlockState] = {}
        self._shown_rows: dict[int, set[Row]] = {}
        self._shape_rows, self._memories = ShapeRows(), Memories()

    def step(self, step: Step, subject: Subject, ends_statement: bool) -> list[Any]:
        self._shape_rows.advance(step, ends_statement)
        self._memories.advance(step)
        upstream = getattr(step, "upstream", "")
        texts = (step.op, step.text, step.method, upstream, step.branch, step.why, step.account)
        rare = {
            "source": step.source,
            "dest": step.dest,
            "culprit": step.culprit and self.place(step.culprit),
            "named": subject.named or None,
            "marked": subject.marked or None,
            "question": subject.question,
            "leadIn": subject.lead_in,
        }
        return [
            *self.place(step.place),
            subject.scene,
            self.wordings[tuple(self.texts[text] for text in texts)],
            subject.blocks,
            *map(int, (ends_statement, step.stands_alone, subject.needs_bytes)),
            [self._delta(block) for block in step.blocks],
            [self._tensor(tensor) for tensor in step.redrawn],
            {name: value for name, value in rare.items() if value is not None},
        ]

    def place(self, place: Place) -> tuple[int, int]:
        return self.files[place.file], place.line

    def _delta(self, new: BlockState) -> list[Any]:
        """The block, its changed bytes, and the rows that come or go."""
        old, self._states[new.number] = self._states.get(new.number), new
        if old is None:
            self.blocks[new.number] = _about(self.replay, new)
        if new.freed:
            return [new.number]
        before, rows = self._shown_rows.get(new.number, set()), set(self._shape_rows.rows(new))
        self._shown_rows[new.number] = rows
        toggled = sorted(before ^ rows, key=lambda row: row._replace(target=row.target or 0))
        patches = _patches(old.data if old else bytes([FRESH]) * len(new.data), new.data)
        return [new.number, patches, [self._row(row) for row in toggled]]

    def _row(self, row: Row) -> int:
        doc = field_doc(row.doc, row.value)
        field = self.fields[row.bit_offset, row.bit_width, row.path, doc, row.role, row.kind]
        return self.rows[field, self.texts[row.state], self.texts[row.value], row.target]

    def _tensor(self, tensor: TensorState) -> list[Any]:
        window = tensor.window
        shape = _shape(tensor, window, tensor.dtype in self._packed)
        # Of a large storage, the picture shows only the places that the grids reach.
        nbytes = tensor.storage_nbytes
        is_whole = isinstance(nbytes, int) and nbytes < (KEPT_VALUES + 1) * tensor.itemsize
        kept = (
            window.values if window else tensor.values,
            tensor.storage_values if is_whole else None,
        )
        return [
            self.keys[tensor.key],
            [self.texts[text] for text in (tensor.name, tensor.scope, tensor.effect)],
            *(tensor.block, tensor.storage, self.shapes[shape], tensor.version),
            *(values and self.values[values] for values in kept),
            self._memories.of(tensor),
            window.written if window and tensor.effect == "changed" else (),
            int(not window or window.is_compared),
        ]


def page_data(replay: Replay) -> dict[str, Any]:
    packer, steps = _Packer(replay), (*replay.steps, *_ending(replay))
    ends = {run[-1] for run in replay.statements} | {len(steps) - 1}
    packed = [
        packer.step(step, subject, index in ends)
        for index, (step, subject) in enumerate(zip(steps, subjects(replay, steps), strict=True))
    ]
    copies = [
        {"place": packer.place(Place(copy.file, copy.line)), "size": rounded_bytes(copy.nbytes)}
        | {"operator": copy.operator, "count": copy.count, "kind": copy.kind, "text": copy.text}
        for copy in replay.copies
    ]
    deeds = _deeds(replay)
    return {
        "files": [_file(replay, file, deeds) for file in packer.files],
        "copies": copies,
        "notes": replay.notes,
        "repeats": [(each.steps.start, each.steps[-1], each.text) for each in repeats(replay)],
        "cause": _cause(replay),
        "bytesFirst": replay.bytes_first,
        "realAddresses": replay.real_addresses,
        "fresh": FRESH,
        "freed": FREED,
        "steps": packed,
        "blocks": packer.blocks,
        "texts": list(packer.texts),
        "wordings": list(packer.wordings),
        "fields": list(packer.fields),
        "rows": list(packer.rows),
        "shapes": [shape._asdict() for shape in packer.shapes],
        "values": [_cell_texts(values) for values in packer.values],
    }


def _ending(replay: Replay) -> list[Step]:
    """One more step, if the replay stops short of the script's end."""
    if not replay.ending:
        return []
    file, line = replay.raised_at or ("", 0)
    return [Step("error" if replay.error else "cut", line, replay.ending, file=file, statement=-1)]


def _cause(replay: Replay) -> int | None:
    """The index of the step that explains the script's error. Others may be of caught errors."""
    for index, step in reversed(list(enumerate(replay.steps if replay.error else ()))):
        if step.op == "call" and step.stands_alone:
            return index if step.text.removeprefix("raises ") in replay.error else None
    return None


def _deeds(replay: Replay) -> dict[Place, set[str]]:
    """Which of `view`, `copy` and `write` each line ever did, or made a backward pass do."""
    deeds: dict[Place, set[str]] = defaultdict(set)
    for step in replay.steps:
        deeds[step.place].update(step.did)
    for copy in replay.copies:  # They go on past the last step that was recorded.
        deeds[Place(copy.file, copy.line)].add("copy in backward" if copy.in_backward else "copy")
    return deeds


def _file(replay: Replay, file: str, deeds: dict[Place, set[str]]) -> dict[str, Any]:
    lines = [
        (number, text, sorted(deeds.get(Place(file, number), ())))
        for number, text in replay.sources.get(file, {}).items()
        if not ABOUT.fullmatch(text)
    ]
    return {"name": replay.file_name(file), "lines": lines}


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


def _shape(tensor: TensorState, window: Window | None, is_packed: bool) -> _Shape:
    """A packed dtype has several elements to a byte, and the picture's places are whole bytes."""
    drawn, has_places = None, tensor.is_strided and tensor.itemsize and not is_packed
    if has_places and isinstance(tensor.storage_nbytes, int):
        drawn = corner(tuple(max(int(size), 0) for size in tensor.sizes))
        drawn = window.values.shape if window else drawn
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
        start=window.start if window else (),
        dtype=tensor.dtype,
        itemsize=tensor.itemsize,
        lazy=tensor.lazy,
        about=tuple(each for each in about if isinstance(each, str) and each),
        note=f"{tensor.note[0].upper()}{tensor.note[1:]}." if tensor.note and drawn else "",
    )


def _cell_texts(values: Values) -> list[list[str]]:
    """Each value's brief text, and then its exact one if that differs."""
    return [list(dict.fromkeys(cell_text(value, values.dtype))) for value in values.tolist()]
