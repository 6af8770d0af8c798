"""One allocation, and who asked for it."""

from __future__ import annotations

from typing import Any, Literal, NoReturn

from layout.abi import Struct
from layout.memory.libc import window

FRESH = 0xCD
"""The byte that fills memory which nothing has written yet."""
FREED = 0xDD
"""The byte that fills memory after `free`."""

Segment = Literal["heap", "stack", "static"]
"""Where C++ would keep it. Only "heap" blocks cost upstream a call to the allocator."""

Origin = tuple[str, str, int]
"""A public call: its name, and the file and line that made it."""


class OwnsMemory:
    """A base class that refuses copying and pickling, which would free the same memory twice."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        advice = "Use its .copy()" if hasattr(type(self), "copy") else "Make a new one"
        raise TypeError(
            f"a {type(self).__name__} owns real memory, so Python cannot pickle or duplicate it. "
            f"{advice}, or pickle the snapshot that layout.inspect(tensor) gives."
        )


class Block:
    """A run of real memory. Its identity is its serial number, as addresses get reused."""

    __slots__ = (
        "address",
        "alignment",
        "freed_by",
        "kind",
        "limit",
        "nbytes",
        "origin",
        "pin",
        "segment",
        "serial",
        "struct",
    )

    def __init__(
        self,
        serial: int,
        address: int,
        nbytes: int,
        kind: str,
        struct: Struct | None,
        segment: Segment,
        alignment: int,
        origin: Origin,
    ) -> None:
        self.serial = serial
        self.address = address
        self.nbytes = nbytes
        self.limit = address + nbytes  # Zero once freed, so that one comparison checks an access.
        self.kind = kind
        self.struct = struct
        self.segment = segment
        self.alignment = alignment  # Zero unless the caller asked for one.
        self.origin = origin
        self.freed_by: Origin | None = None
        self.pin: Any = None  # Once an array shares the memory, this owns it.

    @property
    def freed(self) -> bool:
        return not self.limit

    def buffer(self) -> Any:
        """The block's memory. Only for use while the block is live."""
        return window(self.address, self.nbytes)

    def __repr__(self) -> str:
        text = (
            f"block #{self.serial} ({self.kind}, {self.nbytes} bytes at {self.address:#x}), "
            f"allocated by {describe(self.origin)}"
        )
        return f"{text}, freed by {describe(self.freed_by)}" if self.freed_by else text


def describe(origin: Origin) -> str:
    call, file, line = origin
    return f"{call} at {file}:{line}" if file else call
