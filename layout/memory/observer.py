"""What a heap tells whoever is watching it."""

from __future__ import annotations

from layout.memory.block import Block
from layout.memory.events import Frame


class Observer:
    """A listener to a heap that ignores every event. Subclasses override what they need."""

    def allocated(
        self, op: str, nbytes: int, block: Block | None, old: Block | None = None
    ) -> None:
        """An allocation has run.

        `block` is None if it failed. `old` is the block that `realloc` was given.
        """

    def released(self, op: str, block: Block) -> None:
        """A block was freed, or a local variable has ended."""

    def filled(
        self,
        op: str,
        block: Block,
        address: int,
        nbytes: int,
        source: Block | None = None,
        source_address: int = 0,
    ) -> None:
        """A `memcpy`, `memmove` or `memset` has run."""

    def virtual_call(self, block: Block, method: str) -> None:
        """A call goes through the vtable of the object in `block`."""

    def find_writes(self) -> None:
        """A libc call is about to run, so this is the time to look for earlier writes."""

    def enter(self, frame: Frame, subject: object) -> None:
        """A marked method starts, on an object or a class."""

    def leave(self) -> None:
        """The innermost marked method ends."""

    def begin_call(self, collected: bool) -> None:
        """A public call starts. `collected` marks the destructor of a dropped handle."""

    def end_call(self, error: str) -> None:
        """The public call has returned or raised."""

    def closing(self) -> None:
        """The heap is about to give all its memory back."""
