"""Find the stretches of a replay that only repeat what earlier statements said."""

from __future__ import annotations

import re
from collections.abc import Hashable
from itertools import groupby
from typing import NamedTuple

from layout.timeline.steps import Replay, Step
from layout.wording import counted, joined

_SHORTEST = 3
"""The fewest statements in a Repeat. Fewer are quicker to read than a note about them."""
_FILES_NAMED = 3


class Repeat(NamedTuple):
    """Consecutive statements, each of which did what its line has done before."""

    steps: range
    text: str


def repeats(replay: Replay) -> list[Repeat]:
    """Find the runs of statements that repeat earlier ones. No print or error is part of one."""
    said: set[Hashable] = set()

    def is_repeat(run: range) -> bool:
        step = replay.steps[run[-1]]
        if not step.account or step.op == "call" or replay.bytes_first:
            return False
        gist = _gist(step)
        is_known = gist in said
        said.add(gist)
        return is_known

    stretches = (list(runs) for repeated, runs in groupby(replay.statements, is_repeat) if repeated)
    return [_repeat(replay, runs) for runs in stretches if len(runs) >= _SHORTEST]


def _gist(step: Step) -> Hashable:
    """What a statement said, apart from numbers that count up, such as versions and indices."""
    shapes = tuple((tensor.sizes, tensor.strides, tensor.dtype) for tensor in step.tensors)
    return step.file, step.line, re.sub(r"\d[\d,]*", "", step.account), shapes


def _repeat(replay: Replay, runs: list[range]) -> Repeat:
    lines: dict[str, list[int]] = {}
    for run in runs:
        step = replay.steps[run[-1]]
        lines.setdefault(step.file, []).append(step.line)
    places = []
    for file, numbers in list(lines.items())[:_FILES_NAMED]:
        first, last = min(numbers), max(numbers)
        span = f"line {first}" if first == last else f"lines {first} to {last}"
        places.append(f"{span} of {replay.file_name(file)}" if len(replay.sources) > 1 else span)
    if len(lines) > _FILES_NAMED:
        places.append(counted(len(lines) - _FILES_NAMED, "more file"))
    text = f"{counted(len(runs), 'more statement')} like those before, on {joined(places)}"
    return Repeat(range(runs[0].start, runs[-1].stop), text)
