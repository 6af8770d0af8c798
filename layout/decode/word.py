"""One 64-bit word, read two ways: as what a SymInt holds, and as an integer to store in one."""

from __future__ import annotations

from dataclasses import dataclass

from layout.abi import Release
from layout.rules import words


@dataclass(frozen=True)
class Word:
    word: str
    """In hexadecimal, since JSON readers may round a 64-bit number."""
    bits: str
    integer: int
    """The bits as an int64_t."""
    meaning: str
    """`integer`, `pointer` or `bad tag`."""
    pointer: str | None
    stored_as: str
    """What constructing a SymInt from `integer` does: `inline`, `constant node` or `throws`."""


def read_word(release: Release, value: int) -> Word:
    signed, unsigned, tag = words.signed(value), words.unsigned(value), release.traits.pointer_tag
    meaning, pointer, stored_as = "integer", None, "inline"
    if words.is_pointer(signed):
        meaning = "pointer" if words.has_tag(signed, tag) else "bad tag"
        pointer = f"{words.unpack(signed, tag):#x}"
        stored_as = "constant node" if release.traits.promotes_negative else "throws"
    return Word(f"{unsigned:#018x}", f"{unsigned:064b}", signed, meaning, pointer, stored_as)
