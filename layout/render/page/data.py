"""A replay as the JSON that timeline.js reads. It grows with the changes, and nothing repeats."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from typing import Any

from layout.memory.block import FREED, FRESH
from layout.timeline.steps import BlockState, Replay, Row, Shape, Step


class _Table(dict[Hashable, int]):
    """Gives each distinct value an index."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def page_data(replay: Replay) -> dict[str, Any]:
    texts, fields, rows = _Table(), _Table(), _Table()
    blocks: dict[int, dict[str, Any]] = {}
    states: dict[int, BlockState] = {}

    def row_index(row: Row) -> int:
        return rows[fields[row[:6]], texts[row.state], texts[row.value], row.target]

    def delta(new: BlockState) -> list[Any]:
        """The block, its changed bytes, the rows that come or go, and a shape if that is new."""
        old, states[new.number] = states.get(new.number), new
        if old is None:
            blocks[new.number] = _about(replay, new)
        if new.freed:
            return [new.number]
        toggled = sorted(set(old.rows if old else ()) ^ set(new.rows), key=lambda row: row[:-1])
        patches = _patches(old.data if old else bytes([FRESH]) * len(new.data), new.data)
        shape = [] if new.shape == (old and old.shape) else [_shape(new.shape)]
        return [new.number, patches, [row_index(row) for row in toggled], *shape]

    ending = [Step("error" if replay.error else "cut", 0, replay.ending)] if replay.ending else []
    steps = [
        [
            step.line,
            [texts[text] for text in (step.op, step.text, step.method, step.branch, step.why)],
            [delta(block) for block in step.blocks],
            *((step.source, step.dest) if step.dest else ()),
        ]
        for step in (*replay.steps, *ending)
    ]
    return {
        "script": list(replay.script.items()),
        "realAddresses": replay.real_addresses,
        "fresh": FRESH,
        "freed": FREED,
        "blocks": blocks,
        "steps": steps,
        "texts": list(texts),
        "fields": list(fields),
        "rows": list(rows),
    }


def _about(replay: Replay, block: BlockState) -> dict[str, Any]:
    return {
        "kind": block.kind,
        "nbytes": block.nbytes,
        "kept": len(block.data),
        "segment": block.segment,
        "address": hex(block.address),
        "variable": replay.variables.get(block.number, ""),
        "release": block.release.name,
        "tag": block.release.traits.pointer_tag,
    }


def _patches(old: bytes, new: bytes) -> list[tuple[int, str]]:
    """Each run of words that differ."""
    runs = groupby(range(0, len(new), 8), lambda at: old[at : at + 8] != new[at : at + 8])
    spans = (list(words) for differs, words in runs if differs)
    return [(words[0], new[words[0] : words[-1] + 8].hex()) for words in spans]


def _shape(shape: Shape | None) -> dict[str, Any] | None:
    """Numbers go as strings, since JavaScript would round a 64-bit one."""
    return shape and {
        **shape._asdict(),
        "sizes": list(map(str, shape.sizes)),
        "strides": list(map(str, shape.strides)),
        "offset": str(shape.offset),
    }
