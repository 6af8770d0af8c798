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
from layout.verify.binary.arguments import FORMATS, Arguments, pattern

THEMES: tuple[tuple[str, ...], ...] = (
    ("shape",),
    ("int", "value"),
    ("tensor", "plain"),
    ("int", "storage"),
    ("tensor", "symbolic"),
    ("int", "value"),
    ("int", "tensor", "symbolic", "plain", "storage"),
)
"""An episode keeps to a few groups of operations, so that its objects build up a history."""

_EXPORTED_THEMES = (("shape",), ("int", "value"), ("tensor", "plain"))
_NOT_EXPORTED = re.compile(r"symbol|float|wrap_node|check_range|device=|str\(|\{[BbDFfV]\}")
"""What the Windows driver cannot do, having no compiler to make a symbolic node with."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FAILURE_RATE = 0.12


class Operation(NamedTuple):
    group: str
    weight: int
    template: str

    @property
    def may_be_absent(self) -> bool:
        """Whether the model answers this question even in releases that lack it."""
        return self.weight < 0


class Step(NamedTuple):
    operation: Operation
    python: str
    arguments: tuple[str, ...]
    """The text in each placeholder."""
    failing: int = 0
    """Which of the step's allocations fails; 0 for none."""

    def __str__(self) -> str:
        return f"sim.heap.fail_nth({self.failing}); {self.python}" if self.failing else self.python

    @staticmethod
    @cache
    def parse(line: str) -> Step:
        """The reverse of `str`."""
        failing = re.match(r"sim\.heap\.fail_nth\((\d+)\); ", line)
        python = line[failing.end() :] if failing else line
        for operation in operations():
            if found := _pattern(operation).fullmatch(python):
                return Step(operation, python, found.groups(), int(failing[1]) if failing else 0)
        raise ValueError(f"operations.h has no step such as {python!r}")

    def words(self, release: Release) -> str:
        """The arguments as driver.cpp reads them: an enum is a number, and a list has a length."""
        words = []
        placeholders = _PLACEHOLDER.findall(self.operation.template)
        for name, text in zip(placeholders, self.arguments, strict=True):
            if name == "dtype":
                text = str(release.dtypes.named(text.strip("'")).number)
            elif name == "format":
                text = str(FORMATS.index(text.strip("'")))
            elif name == "bool":
                text = str(int(text == "True"))
            words.append(re.sub(r"\[(.*?)\]", lambda m: f"{len(m[1].split())} {m[1]}", text))
        return re.sub(r"[',]", "", " ".join(words))


@cache
def operations() -> tuple[Operation, ...]:
    source = Path(__file__).with_name("operations.h").read_text("utf-8")
    rows = re.findall(r'^STEP\((\w+), (-?\d+), "(.*?)"\)', source, re.MULTILINE)
    return tuple(Operation(group, int(weight), template) for group, weight, template in rows)


@cache
def _pattern(operation: Operation) -> re.Pattern[str]:
    parts = enumerate(_PLACEHOLDER.split(operation.template))
    return re.compile("".join(f"({pattern(p)})" if n % 2 else re.escape(p) for n, p in parts))


def through_exports(release: Release) -> bool:
    """Whether the real side is exports.py, which calls c10.dll, in place of driver.cpp."""
    return release.platform == "windows-x86_64"


class Steps:
    """Draws the steps of one episode. It looks at `variables` so that most steps make sense."""

    def __init__(self, release: Release, seed: int, episode: int) -> None:
        self._random = Random(f"{seed} {episode}")
        self._arguments = Arguments(release, self._random)
        themes, possible = THEMES, operations()
        if through_exports(release):
            themes = _EXPORTED_THEMES
            possible = tuple(each for each in possible if not _NOT_EXPORTED.search(each.template))
        theme = ("all", *themes[episode % len(themes)])
        self._operations = [each for each in possible if each.group in theme]
        self._totals = list(accumulate(abs(each.weight) for each in self._operations))

    def draw(self, variables: Mapping[str, Any]) -> Step:
        operation = self._random.choices(self._operations, cum_weights=self._totals)[0]
        self._arguments.start(variables)
        drawn = tuple(map(self._arguments.draw, _PLACEHOLDER.findall(operation.template)))
        python = _PLACEHOLDER.sub("{}", operation.template).format(*drawn)
        fails = self._random.random() < _FAILURE_RATE and "malloc" not in python
        failing = self._random.choice((1, 1, 1, 2, 3, 4)) if fails else 0
        return Step(operation, python, drawn, failing)
