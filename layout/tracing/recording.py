"""What a recorder has found so far, in pieces that can be sent to another process."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from layout.abi import Release
from layout.timeline.copies import Copies, Copy, Place
from layout.timeline.steps import MAX_STEPS, Replay, Step


@dataclass(frozen=True)
class Options:
    release: Release
    """For the simulators that name none."""
    max_steps: int = MAX_STEPS
    stop: bool = False
    only: str = ""
    summary: bool = False
    real_addresses: bool = False

    def __post_init__(self) -> None:
        if self.max_steps < 1:
            raise ValueError(f"a replay needs room for at least one step, not {self.max_steps}")


@dataclass
class Progress:
    """What is new since the last piece."""

    steps: list[Step] = field(default_factory=list)
    sources: dict[str, dict[int, str]] = field(default_factory=dict)
    variables: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    copies: list[Copy] | None = None
    """The whole table, if it has changed."""
    release: Release | None = None
    cut: bool = False
    error: str = ""
    raised_at: Place | None = None


def assembled(title: str, options: Options, pieces: Iterable[Progress]) -> Replay:
    whole = Progress()
    for piece in pieces:
        whole.steps += piece.steps
        whole.sources |= piece.sources
        whole.variables |= piece.variables
        whole.notes += piece.notes
        whole.copies = piece.copies or whole.copies
        whole.release = piece.release or whole.release
        whole.cut = whole.cut or piece.cut
        whole.error, whole.raised_at = (
            piece.error or whole.error,
            piece.raised_at or whole.raised_at,
        )
    return Replay(
        title,
        whole.release or options.release,
        tuple(whole.steps),
        whole.sources,
        whole.variables,
        options.real_addresses,
        error=whole.error,
        cut=whole.cut,
        status=1 if whole.error else 0,
        raised_at=whole.raised_at,
        copies=Copies(whole.copies or ()),
        notes=tuple(whole.notes),
    )
