"""What a replay is made of. Every view of one, in any medium, shows just these."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from layout import hooks
from layout.abi import Release
from layout.memory.events import LIBC_CALLS
from layout.timeline.copies import Copies, Place
from layout.timeline.tensors import Name, TensorState

MAX_STEPS = 5000
NO_CHANGE = "No named tensor changed."
SHOWN_BYTES = 2048
"""A replay keeps this much of each block."""


def field_name(path: str) -> str:
    """A path without the one prefix that is both common and obvious."""
    return path.removeprefix("sizes_and_strides_.")


class Row(NamedTuple):
    """One field of a block, one dead slot, one stretch of padding, or eight bytes of data."""

    bit_offset: int
    bit_width: int
    path: str
    doc: str
    role: str
    kind: str
    """`bit` for a bit-field, `word` for a SymInt, whose top bits matter, or else `plain`."""
    state: str
    """`live`, `dead`, `padding` or `unwritten`."""
    value: str
    target: int | None
    """The number of the block that it points into."""

    @property
    def span(self) -> slice:
        return slice(self.bit_offset // 8, -(-(self.bit_offset + self.bit_width) // 8))

    def bits(self, data: bytes) -> int:
        whole = int.from_bytes(data[self.span], "little")
        return whole >> self.bit_offset % 8 & (1 << self.bit_width) - 1


@dataclass(frozen=True, slots=True)
class BlockState:
    """One block at one moment."""

    number: int
    kind: str
    nbytes: int
    segment: str
    address: int
    release: Release
    data: bytes = dataclasses.field(repr=False)
    """Its first bytes. None at all, if the block was too large to follow."""
    rows: Sequence[Row] = dataclasses.field(repr=False, compare=False)
    freed: bool = False

    @property
    def name(self) -> str:
        return f"#{self.number} {self.kind}"


class Span(NamedTuple):
    block: int
    offset: int
    nbytes: int


class Change(NamedTuple):
    """A row whose bits differ after a step."""

    block: int
    offset: int
    field: str
    before: str
    after: str
    before_bytes: bytes
    after_bytes: bytes


@dataclass(frozen=True)
class Step:
    """`op` is an event's, or `call`, `line`, `print`, `start` or `snapshot`."""

    op: str
    line: int
    text: str
    """What happened, or what the script printed."""
    method: str = ""
    branch: str = ""
    why: str = ""
    source: Span | None = None
    dest: Span | None = None
    changes: tuple[Change, ...] = ()
    blocks: tuple[BlockState, ...] = dataclasses.field(default=(), repr=False)
    """The blocks that it touched, as it left them."""
    file: str = ""
    """The file that `line` is in."""
    did: tuple[str, ...] = ()
    """Which of `view`, `copy` and `write` its statement did. Only the last step of one says."""
    culprit: Place | None = None
    """If a backward pass failed here over a write in place, the line that wrote."""
    thrown: str = ""
    """What a simulated call threw."""
    stands_alone: bool = False
    """Whether its text is the account of a statement with no smaller steps, as on real torch."""
    statement: int = 0
    """Steps with the same number are those of one statement, run once."""
    subject: tuple[int, ...] = ()
    """The blocks that its statement is about, tensors first."""
    account: str = ""
    """What the statement did to the named tensors. Only its last step has this and what follows."""
    tensors: tuple[TensorState, ...] = ()
    """The named tensors that the statement made, changed or ended."""
    redrawn: tuple[TensorState, ...] = dataclasses.field(default=(), repr=False)
    """Those, and every other named tensor that a picture must now update or drop."""

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    def to_dict(self) -> dict[str, Any]:
        plain = ("op", "file", "line", "text", "method", "branch", "why", "account")
        about = ("number", "kind", "nbytes", "segment", "freed")
        return {
            **{name: getattr(self, name) for name in plain},
            "tensors": [tensor.to_dict() for tensor in self.tensors],
            "culprit": self.culprit and self.culprit._asdict(),
            "source": self.source and self.source._asdict(),
            "dest": self.dest and self.dest._asdict(),
            "changes": [
                {k: v.hex() if isinstance(v, bytes) else v for k, v in change._asdict().items()}
                for change in self.changes
            ],
            "blocks": [
                {name: getattr(block, name) for name in about}
                | {"address": hex(block.address), "data": block.data.hex()}
                for block in self.blocks
            ],
        }


def tally(steps: Iterable[Step]) -> str:
    """Count their libc calls and virtual calls: `4 malloc, 1 free`."""
    ops = Counter(step.op for step in steps if step.op in (*LIBC_CALLS, "virtual"))
    return ", ".join(f"{count} {op}" for op, count in ops.items())


@dataclass(frozen=True, repr=False)
class Replay:
    """A run, step by step. Print one to read it through; a notebook shows it as a page."""

    title: str
    release: Release
    steps: tuple[Step, ...]
    sources: dict[str, dict[int, str]] = dataclasses.field(default_factory=dict)
    """The lines to show, by file and number. The script itself comes first."""
    variables: dict[int, str] = dataclasses.field(default_factory=dict)
    """The first name that the script gave to each block, by the block's number."""
    real_addresses: bool = False
    error: str = ""
    """The traceback, if the script raised."""
    cut: bool = False
    """Whether the recording ended at the limit on steps."""
    status: int = 0
    """The script's exit status. A signal's number has 128 added, as in a shell."""
    raised_at: Place | None = None
    """The line of the user's code that raised."""
    copies: Copies = dataclasses.field(default_factory=Copies)
    """The lines that copied, the most bytes first."""
    notes: tuple[str, ...] = ()
    """What could not be watched, and why."""
    bytes_first: bool = False
    """Whether the bytes are the subject, so that a view of the replay opens on them."""

    @cached_property
    def statements(self) -> list[range]:
        """The indices of each statement's steps. Printed text stands alone."""
        runs = groupby(range(len(self.steps)), lambda index: self.steps[index].statement)
        return [range(run[0], run[-1] + 1) for run in (list(run) for _, run in runs)]

    @property
    def heading(self) -> str:
        """The title, and every release that the run used."""
        used = (str(block.release) for step in self.steps for block in step.blocks)
        return f"{self.title}, on torch {', '.join(dict.fromkeys(used)) or self.release}"

    @property
    def ending(self) -> str:
        """Why the replay stops short of the script's end, if it does."""
        cut = f"The replay was cut at {len(self.steps):,} steps. `trace --max-steps N` shows more."
        return "\n\n".join(filter(None, (cut if self.cut else "", self.error)))

    def file_name(self, file: str) -> str:
        """A short name for one of `sources`: as much of its path as tells it from the others."""
        parts = file.split(os.sep)
        others = [other.split(os.sep) for other in self.sources if other != file]
        count = 2 if parts[-1] == "__init__.py" else 1
        while count < len(parts) and any(other[-count:] == parts[-count:] for other in others):
            count += 1
        return "/".join(parts[-count:])

    def blocks_at(self, count: int) -> dict[int, BlockState]:
        """The live blocks after the first `count` steps, by number."""
        latest = {block.number: block for step in self.steps[:count] for block in step.blocks}
        return {number: block for number, block in latest.items() if not block.freed}

    def tensors_at(self, count: int) -> dict[Name, TensorState]:
        """The named tensors after the first `count` steps, by their keys."""
        latest = {tensor.key: tensor for step in self.steps[:count] for tensor in step.redrawn}
        return {key: t for key, t in latest.items() if t.effect not in ("freed", "unnamed")}

    def to_dict(self) -> dict[str, Any]:
        steps = [step.to_dict() for step in self.steps]
        return {
            "title": self.title,
            "steps": steps,
            "error": self.error or None,
            "cut": self.cut,
            "status": self.status,
            "copies": [dataclasses.asdict(copy) for copy in self.copies],
            "notes": list(self.notes),
        }

    def to_html(self) -> str:
        """One self-contained page."""
        return hooks.display.page(self)

    def _repr_html_(self) -> str:
        return hooks.display.widget(self)

    def __repr__(self) -> str:
        return hooks.display.text(self)
