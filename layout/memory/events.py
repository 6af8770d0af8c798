"""The records in a trace of a heap: events, public calls, and the methods that were running."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from layout import hooks
from layout.abi import Release
from layout.memory.block import Block

LIBC_CALLS = ("malloc", "realloc", "free", "memcpy", "memmove", "memset")


class Frame(NamedTuple):
    """A marked method of the model that was running. See `layout.c10.marks`."""

    method: str
    doc: str
    """What the whole call does."""
    struct: str = ""
    """The struct that it was running on. Empty for a free function."""
    cpp: str = ""
    branch: str = ""
    reasons: tuple[tuple[str, str], ...] = ()
    """Why it takes a step, for each kind of step."""


@dataclass(frozen=True, repr=False)
class Event:
    """One thing that happened to memory.

    `op` is a libc call's name, `write` for a field write, `virtual` for a virtual call, or `push`
    and `pop` for the start and end of a value that C++ would keep on the stack.
    """

    op: str
    nbytes: int
    block: Block | None
    """The block that it happened to. None for an allocation that failed."""
    offset: int = 0
    source: Block | None = None
    """What a copy read, or what `realloc` replaced."""
    source_offset: int = 0
    field: str | None = None
    """The path of the field that was written, or the name of the virtual method."""
    before: int | float | bytes | None = None
    after: int | float | bytes | None = None
    contents: bytes | None = None
    """What the block holds from `offset` on, as far as this event changed it."""
    stack: tuple[Frame, ...] = ()
    """The model's methods, outermost first. It is empty for a write through `.raw`."""
    file: str = ""
    line: int = 0
    collected: bool = False
    """Whether it belongs to the destructor of a handle that Python collected."""

    @property
    def method(self) -> str:
        return self.stack[-1].method if self.stack else ""

    def __repr__(self) -> str:
        block = f"#{self.block.serial} {self.block.kind}" if self.block else "failed"
        if self.op == "write":
            return f"<write {block} {self.field}: {self.before!r} -> {self.after!r}>"
        return f"<{self.op} {self.field or self.nbytes}, {block}>"


class Call(NamedTuple):
    """A public call, and the slice of the trace's events that it caused. It may be empty."""

    name: str
    file: str
    line: int
    start: int
    stop: int
    collected: bool
    error: str = ""
    """What it raised, if anything."""
    doc: str = ""
    struct: str = ""
    cpp: str = ""
    """`doc`, `struct` and `cpp` are those of the call's outermost Frame."""


class Trace(list[Event]):
    """The events in order, with enough beside them to rebuild every block at every step."""

    def __init__(self, release: Release) -> None:
        super().__init__()
        self.release = release
        self.initial: dict[Block, bytes | None] = {}
        """The blocks that were live at the start; None where one is too large to follow."""
        self.statics: dict[Block, bytes] = {}
        """The stand-ins for the library's own memory, such as vtables. They cause no events."""
        self.labels: dict[Block, str] = {}
        """The expression of each symbolic node."""
        self.calls: list[Call] = []

    def _repr_html_(self) -> str:
        return hooks.display.widget(self)
