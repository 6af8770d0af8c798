"""Where the decoder gets its bytes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from layout.abi import Release, classes
from layout.errors import MemoryFault

_NAME_CHUNK = 16
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Source:
    """Some memory, and the release that laid it out."""

    release: Release
    read: Callable[[int, int], bytes]
    """Gives exactly `size` bytes at `address`, or raises MemoryFault."""
    describe: Callable[[int], str | None] = lambda address: None
    """An optional extra: the expression of the node at an address, or the name of a function."""
    _types: dict[int, str | None] = field(default_factory=dict, repr=False)

    def dynamic_type(self, vptr: int) -> str | None:
        """The class whose vtable this is, by its RTTI name. None if it is no vtable."""
        if vptr not in self._types:
            self._types[vptr] = None
            with suppress(MemoryFault):
                type_info = self._word(vptr - 8)
                self._types[vptr] = classes.demangle(self._text(self._word(type_info + 8)))
        return self._types[vptr]

    def _word(self, address: int) -> int:
        return int(struct.unpack("<Q", self.read(address, 8))[0])

    def _text(self, address: int) -> str:
        # Aligned chunks, so that no read runs off the page where the string ends.
        text = b""
        while b"\0" not in text and len(text) < _LONGEST_NAME:
            start = address + len(text)
            text += self.read(start, _NAME_CHUNK - start % _NAME_CHUNK)
        return text.partition(b"\0")[0].decode("latin-1")
