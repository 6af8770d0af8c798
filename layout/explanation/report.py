"""What `layout.explain` returns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from layout import hooks
from layout.decode.snapshot import TensorSnapshot
from layout.rules.overlap import Pair

MOST_LINES = 12


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    tensors: tuple[int, ...] = (0,)
    """Which of the tensors it is about, by position."""
    indices: Pair | None = None
    """For `overlap`, two indices of one element. For `shares elements`, an index of each tensor."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"

    def to_dict(self) -> dict[str, Any]:
        indices = self.indices and [list(index) for index in self.indices]
        return {**vars(self), "tensors": list(self.tensors), "indices": indices}


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print one to read it. A notebook draws the tensors over their storages."""

    tensors: tuple[TensorSnapshot, ...]
    summaries: tuple[str, ...]
    """A line for each tensor."""
    findings: tuple[Finding, ...]
    answers: tuple[str, ...]
    """What was asked and is not a finding: that a view works, or that nothing is shared."""
    picture: Any = dataclasses.field(default=None, compare=False)
    """What a notebook draws, with the values as they were when this was made."""

    def remarks(self, room: int = MOST_LINES) -> list[str]:
        return _cut([*map(str, self.findings), *self.answers], room, "findings")

    def lines(self) -> list[str]:
        """At most a dozen. Where they do not all fit, the summaries give way first."""
        summaries = _cut(list(self.summaries), max(MOST_LINES - len(self.remarks()), 3), "tensors")
        return summaries + self.remarks(MOST_LINES - len(summaries))

    def to_dict(self) -> dict[str, Any]:
        return {
            "tensors": [tensor.to_dict() for tensor in self.tensors],
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def __repr__(self) -> str:
        return hooks.display.text(self)

    def _repr_html_(self) -> str:
        return hooks.display.widget(self)


def _cut(lines: list[str], room: int, attribute: str) -> list[str]:
    if len(lines) <= room:
        return lines
    return [*lines[: room - 1], f"... and {len(lines) - room + 1:,} more, in .{attribute}"]
