"""The copies that a run made, as data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from layout import hooks


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


@dataclass(frozen=True)
class Copy:
    """All the copies of one kind that one operator made on one line."""

    file: str
    line: int
    operator: str
    count: int
    nbytes: int
    """Of all `count` together."""
    kind: str
    """`layout` only rearranges, `conversion` changes dtype or device, `explicit` was asked for."""
    text: str
    """A sentence on what was copied, and why."""
    in_backward: bool = False
    """Whether a backward pass made it. Then `line` is the forward line that caused it."""


class Copies(list[Copy]):
    """A list of them that prints as a table."""

    def __repr__(self) -> str:
        return hooks.display.text(self)
