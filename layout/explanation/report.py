"""Hold what `layout.explain` found, and cut it down to a dozen lines."""

from __future__ import annotations

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

from layout import hooks
from layout.decode.snapshot import TensorSnapshot
from layout.rules.overlap import Index

MOST_LINES = 12


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    tensors: tuple[int, ...] = (0,)
    """Which of the tensors it is about, by position."""
    indices: tuple[Index, ...] | None = None
    """For `overlap`, two indices of one element. For `shares elements`, an index of each tensor."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"

    def to_dict(self) -> dict[str, Any]:
        indices = self.indices and [list(index) for index in self.indices]
        return {**vars(self), "tensors": list(self.tensors), "indices": indices}


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `layout.explain` found. Print it to read it; a notebook draws the tensors too."""

    tensors: tuple[TensorSnapshot, ...]
    names: tuple[str, ...]
    """What the report calls each of them."""
    summaries: tuple[str, ...]
    """A line for each tensor; in a Survey, the totals."""
    findings: tuple[Finding, ...]
    answers: tuple[str, ...]
    """What was asked and is not a finding: that a view works, or that nothing is shared."""
    picture: Any = dataclasses.field(default=None, compare=False)
    """What a notebook draws, with the values as they were when this was made."""

    def remarks(self, room: int = MOST_LINES) -> list[str]:
        return _cut([*map(str, self.findings), *self.answers], room, "findings")

    def lines(self) -> list[str]:
        """Give the report in at most a dozen lines. If it is longer, summaries are cut first."""
        summaries = _cut(list(self.summaries), max(MOST_LINES - len(self.remarks()), 3), "tensors")
        return summaries + self.remarks(MOST_LINES - len(summaries))

    def to_dict(self) -> dict[str, Any]:
        return {
            "tensors": [tensor.to_dict() for tensor in self.tensors],
            "names": list(self.names),
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def __repr__(self) -> str:
        return hooks.display.text(self)

    def _repr_html_(self) -> str | None:
        return hooks.display.widget(self) if self.picture else None


class Survey(Explanation):
    """The report on a model or a checkpoint. However long it is, each kind of finding shows."""

    def remarks(self, room: int = MOST_LINES) -> list[str]:
        ties = {each.tensors for each in self.findings if each.kind == "shares elements"}
        kinds: dict[str, list[str]] = {}
        for each in self.findings:
            if each.kind != "shares storage" or each.tensors not in ties:
                kinds.setdefault(each.kind, []).append(str(each))
        groups = [*kinds.values(), list(self.answers)]
        # Each group in turn gets one more line, until the room is used up.
        turns = sorted((row, at) for at, group in enumerate(groups) for row in range(len(group)))
        shares = Counter(at for _, at in turns[:room])
        lines = []
        for at, group in enumerate(groups):
            lines += group[: shares[at]]
            if 0 < shares[at] < len(group):
                lines[-1] += f" (and {len(group) - shares[at]:,} more like it)"
        return lines

    def lines(self) -> list[str]:
        return [*self.summaries, *self.remarks(MOST_LINES - len(self.summaries))]


def _cut(lines: list[str], room: int, attribute: str) -> list[str]:
    if len(lines) <= room:
        return lines
    return [*lines[: room - 1], f"... and {len(lines) - room + 1:,} more, in .{attribute}"]
