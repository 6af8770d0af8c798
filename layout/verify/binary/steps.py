"""Seeded steps: the operations of operations.h, filled in with random arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from layout.abi import Release
from layout.verify.binary.arguments import Arguments

THEMES = (
    ("shape",),
    ("int", "value"),
    ("tensor", "plain"),
    ("int", "storage"),
    ("tensor", "symbolic"),
    ("int", "value"),
    ("int", "tensor", "symbolic", "plain", "storage"),
)
"""An episode keeps to a few groups of operations, so that its objects build up a history."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FAILURE_RATE = 0.12


class Operation(NamedTuple):
    group: str
    weight: int
    template: str


class Step(NamedTuple):
    operation: Operation
    python: str
    words: str
    """The arguments, for the driver."""
    failing: int = 0
    """Which of the step's allocations fails; 0 for none."""

    def __str__(self) -> str:
        return f"sim.heap.fail_nth({self.failing}); {self.python}" if self.failing else self.python


@cache
def operations() -> tuple[Operation, ...]:
    source = Path(__file__).with_name("operations.h").read_text("utf-8")
    rows = re.findall(r'^STEP\((\w+), (-?\d+), "(.*?)"\)', source, re.MULTILINE)
    return tuple(Operation(group, int(weight), template) for group, weight, template in rows)


class Steps:
    """Draws the steps of one episode. It looks at `variables` so that most steps make sense."""

    def __init__(self, release: Release, seed: int, episode: int) -> None:
        self._random = Random(f"{seed} {episode}")
        self._arguments = Arguments(release, self._random)
        theme = ("all", *THEMES[episode % len(THEMES)])
        self._operations = [each for each in operations() if each.group in theme]
        self._totals = list(accumulate(abs(each.weight) for each in self._operations))

    def draw(self, variables: Mapping[str, Any]) -> Step:
        operation = self._random.choices(self._operations, cum_weights=self._totals)[0]
        self._arguments.start(variables)
        drawn = [self._arguments.draw(name) for name in _PLACEHOLDER.findall(operation.template)]
        texts = (argument.python for argument in drawn)
        python = _PLACEHOLDER.sub(lambda _: next(texts), operation.template)
        fails = self._random.random() < _FAILURE_RATE and "malloc" not in python
        failing = self._random.choice((1, 1, 1, 2, 3, 4)) if fails else 0
        return Step(operation, python, " ".join(argument.words for argument in drawn), failing)
