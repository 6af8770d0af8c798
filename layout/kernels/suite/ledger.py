"""What the checks of a whole suite found: one diagnosis for each bug, less those that are known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from layout.kernels.layouts import layout_named
from layout.kernels.report import indented
from layout.wording import counted


@dataclass
class Bug:
    """`tensor` is "-" if no one tensor is to blame."""

    operator: str
    tensor: str
    layouts: list[str]
    text: str
    test: str

    def is_same(self, other: Bug) -> bool:
        """Two kinds of call, such as two dtypes, fail alike for one tensor in one layout."""
        is_same_tensor = (self.operator, self.tensor) == (other.operator, other.tensor)
        return is_same_tensor and not set(self.layouts).isdisjoint(other.layouts)

    def __str__(self) -> str:
        layouts = ", ".join(map(repr, self.layouts))
        lines = [f"{'layouts' if len(self.layouts) > 1 else 'layout'}: {layouts}"]
        lines.append(f"reached by {self.test}")
        lines.append(f"as a known finding: {self.operator} {self.tensor} {', '.join(self.layouts)}")
        is_named = self.text.startswith(f"{self.operator} ")
        return indented(self.text if is_named else f"{self.operator}: {self.text}", lines)


@dataclass
class Result:
    """The check of one kind of call. `error` says why there was none."""

    operator: str
    kind: str
    bugs: list[Bug]
    notes: list[str]
    error: str = ""

    def to_plain(self) -> dict[str, Any]:
        """As xdist can send it."""
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Result:
        return replace(cls(**plain), bugs=[Bug(**each) for each in plain["bugs"]])


class Known:
    """A line of the configuration: an operator and, if it says more, a tensor and some layouts."""

    def __init__(self, line: str) -> None:
        self.line = line
        self._operator, self._tensor, layouts = [*line.split(maxsplit=2), "", ""][:3]
        # The operator may be spelt as in Python, and the layouts as in a report.
        if self._operator.startswith("torch.ops."):
            dotted = self._operator.removeprefix("torch.ops.")
            self._operator = dotted.replace(".", "::", 1)
        self._operator = self._operator.removesuffix(".default")
        self._tensor = self._tensor.strip("`") or "*"
        names = [each.strip(" '\"") for each in layouts.split(",")]
        self._layouts = {layout_named(each) for each in names if each not in ("", "*")}

    def covers(self, bug: Bug, layout: str) -> bool:
        is_named = _matches(bug.operator, self._operator) and _matches(bug.tensor, self._tensor)
        return is_named and (not self._layouts or layout in self._layouts)

    def is_about(self, operator: str) -> bool:
        return _matches(operator, self._operator)


@dataclass
class Ledger:
    known: Sequence[Known]
    results: list[Result] = field(default_factory=list)
    calls: int = 0

    @property
    def new_bugs(self) -> list[Bug]:
        """Each bug, with only those of its layouts that no line of the configuration covers."""
        bugs = [replace(bug, layouts=self._unknown_layouts(bug)) for bug in self._bugs]
        return _merged(bug for bug in bugs if bug.layouts)

    def lines(self, functions: Iterable[str], with_notes: bool) -> Iterator[str]:
        """The summary. `functions` are those that the configuration names."""
        new = self.new_bugs
        yield from map(str, new)
        operators = {each.operator for each in self.results}
        checked = {(each.operator, each.kind) for each in self.results if not each.error}
        errors = {(each.operator, each.error) for each in self.results if each.error}
        yield from (f"not checked: a call of {name} ({why})" for name, why in sorted(errors))
        for name in functions:
            if name not in operators:
                yield f"not checked: {name}, which no test was seen to call with a tensor"
        for known in self.known:
            was_reached = any(known.is_about(name) for name, _ in checked)
            if was_reached and not any(known.covers(b, x) for b in self._bugs for x in b.layouts):
                yield f"known, but not found in this run: {known.line}"
        notes = sorted({(each.operator, note) for each in self.results for note in each.notes})
        if with_notes:
            yield from (f"note: {name}: {note}" for name, note in notes)
        elif notes:
            yield f"{counted(len(notes), 'note')} on what was left out; -v shows them"
        old = [bug for bug in _merged(self._bugs) if not self._unknown_layouts(bug)]
        verdict = counted(len(new), "problem") if new else "no problems"
        left = len({(each.operator, each.kind) for each in self.results} - checked)
        rest = f"; {counted(left, 'kind')} of call not checked" if left else ""
        yield (
            f"found {verdict}{f', besides {len(old)} known,' if old else ''} in "
            f"{counted(len(checked), 'kind')} of call of "
            f"{counted(len({name for name, _ in checked}), 'operator')} "
            f"({counted(self.calls, 'call')} seen){rest}"
        )

    @property
    def _bugs(self) -> list[Bug]:
        return [bug for result in self.results for bug in result.bugs]

    def _unknown_layouts(self, bug: Bug) -> list[str]:
        return [x for x in bug.layouts if not any(each.covers(bug, x) for each in self.known)]


def _merged(bugs: Iterable[Bug]) -> list[Bug]:
    """One for each set of the same, worded as the first that names a cause."""
    merged: list[Bug] = []
    for bug in sorted(bugs, key=lambda each: (each.operator, each.tensor, each.test)):
        same = [*(each for each in merged if each.is_same(bug)), bug]
        best = max(same, key=lambda each: "; " in each.text.partition("\n")[0])
        layouts = list(dict.fromkeys(x for each in [best, *same] for x in each.layouts))
        merged = [each for each in merged if each not in same] + [replace(best, layouts=layouts)]
    return merged


def _matches(name: str, pattern: str) -> bool:
    """A name such as `tensors[0]` is no pattern."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))
