"""Where the decoder gets its bytes, and what they say about the classes of objects."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from layout.abi import Release, classes, rtti
from layout.errors import MemoryFault

UNNAMED = "unnamed class"
"""The type of an object whose name is in a library that is not at hand."""

_MOST_ANCESTORS = 32


class LeftOut(MemoryFault):
    """The process had this memory, but its core does not. The pointer to it may well be right."""


@dataclass(frozen=True)
class Source:
    """Some memory, and the release that laid it out."""

    release: Release
    read: rtti.Read
    """A function that gives exactly `size` bytes at `address`, or raises MemoryFault."""
    describe: Callable[[int], str | None] = lambda address: None
    """The expression of the node at an address, or the name of a function, if that is known."""
    is_mapped: Callable[[int, int], bool] = lambda address, size: True
    """Whether a storage's data is there. It says False only where it is sure."""
    _types: dict[int, str | None] = field(default_factory=dict, repr=False)
    _roots: dict[int, str | None] = field(default_factory=dict, repr=False)

    @classmethod
    def of_process(cls, release: Release, read: rtti.Read) -> Source:
        """Real memory, where data counts as mapped if its first and last byte can be read."""
        return cls(release, read, is_mapped=partial(_ends_are_readable, read))

    def dynamic_type(self, vptr: int) -> str | None:
        """The class whose vtable this is, by its RTTI name. None if it is no vtable."""
        if vptr not in self._types:
            self._types[vptr] = self.class_name(vptr)
        return self._types[vptr]

    def class_name(self, vptr: int) -> str | None:
        """Like `dynamic_type`, but it asks the memory each time."""
        with suppress(MemoryFault):
            return rtti.class_name(self.release, self.read, vptr)
        return None

    def is_a(self, vptr: int, root: str) -> bool:
        """Whether this is the vtable of `root`, one of `classes.OF_STRUCT`, or of a descendant.

        A class whose ancestry cannot be read is taken to be what was expected.
        """
        if vptr not in self._roots:
            self._roots[vptr] = self._root(vptr)
        return self._roots[vptr] in (root, UNNAMED)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def base_slots(self, type_info: int) -> Iterator[int]:
        """Where an Itanium type_info may point at those of its bases.

        One base comes right behind the name. Several come behind their count, two words apiece.
        """
        with suppress(MemoryFault):
            flags, count = struct.unpack("<II", self.read(type_info + 16, 8))
            if flags < 4 and count <= _MOST_ANCESTORS:
                yield from range(type_info + 24, type_info + 24 + 16 * count, 16)
            else:
                yield type_info + 16

    def _root(self, vptr: int) -> str | None:
        slots, unsure = [vptr - 8], False  # A vtable points at its type_info, as a subclass does.
        for slot in slots:
            name = self.dynamic_type(slot + 8)
            if name in classes.ROOT_OF:
                return classes.ROOT_OF[name]
            unsure |= name == UNNAMED
            if name and self.release.runtime.rtti != "itanium":
                return UNNAMED
            if name and len(slots) < _MOST_ANCESTORS:
                with suppress(MemoryFault):
                    slots += self.base_slots(self.word(slot))
        return UNNAMED if unsure else None


def _ends_are_readable(read: rtti.Read, address: int, size: int) -> bool:
    try:
        return bool(read(address, 1) and read(address + size - 1, 1))
    except MemoryFault:
        return False
