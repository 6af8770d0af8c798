"""The headers and notes of an ELF image, wherever it lies: in a file, or in a target's memory.

Counts and sizes here are untrusted, so each is bounded before anything is read.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from layout.errors import LayoutError, MemoryFault

Read: TypeAlias = Callable[[int, int], bytes]
"""Gives exactly `size` bytes at an offset into the image, or raises MemoryFault."""

MAGIC = b"\x7fELF"
PAGE = 4096
ET_CORE = 4
PT_LOAD, PT_NOTE, PT_GNU_RELRO = 1, 4, 0x6474E552
PF_X, PF_W = 1, 2
MOST_SEGMENTS = 2**18
"""Four times the number of mappings that Linux has long allowed a process by default."""

_NT_GNU_BUILD_ID = 3
_PN_XNUM = 0xFFFF
_HEADER = struct.Struct("<32xQQ8xH6x")
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQQ8x")
_SECTION_INFO = struct.Struct("<44xI")
_NOTE = struct.Struct("<III")
_MACHINES = {3: "32-bit x86", 21: "PowerPC", 22: "s390", 40: "ARM", 183: "AArch64", 243: "RISC-V"}


class Identity(NamedTuple):
    type: int
    foreign_machine: str | None
    """The processor that the image is for, unless that is x86-64."""


class ProgramHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


def identity(read: Read) -> Identity | None:
    """What kind of ELF image this is. None if it is not one."""
    try:
        magic, width, order, rest = struct.unpack("4sBB10x4s", read(0, 20))
    except MemoryFault:
        return None
    if magic != MAGIC:
        return None
    type_, machine = struct.unpack(">HH" if order == 2 else "<HH", rest)
    if (width, order, machine) == (2, 1, 62):
        return Identity(type_, None)
    return Identity(type_, _MACHINES.get(machine, f"ELF machine {machine} of class {width}"))


def program_headers(read: Read) -> list[ProgramHeader]:
    table, sections, count = _HEADER.unpack(read(0, _HEADER.size))
    if count == _PN_XNUM:  # Too many for the header's 16 bits, so the first section has the count.
        (count,) = _SECTION_INFO.unpack(read(sections, _SECTION_INFO.size))
    if count > MOST_SEGMENTS:
        raise LayoutError(f"it claims to have {count:,} segments")
    rows = _PROGRAM_HEADER.iter_unpack(read(table, count * _PROGRAM_HEADER.size))
    return [ProgramHeader(*row) for row in rows]


def notes(data: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """The owner, type and content of each whole note."""
    at = 0
    while at + _NOTE.size <= len(data):
        owner_size, size, type_ = _NOTE.unpack_from(data, at)
        owner = at + _NOTE.size
        content = owner + owner_size + -owner_size % 4
        if not owner_size or content + size > len(data):
            return
        yield data[owner : owner + owner_size].rstrip(b"\0"), type_, data[content : content + size]
        at = content + size + -size % 4


def build_id(read: Read, *, is_loaded: bool = False) -> str | None:
    """None if the image has no build ID, or that part of it cannot be read."""
    with suppress(LayoutError):
        headers = program_headers(read) if identity(read) else []
        start = min((each.address for each in headers if each.type == PT_LOAD), default=0)
        for header in [each for each in headers if each.type == PT_NOTE][:8]:
            # The two differ in most wheels, as patchelf has moved the note to the end.
            at = header.address - start if is_loaded else header.offset
            for owner, type_, content in notes(read(at, min(header.file_size, PAGE))):
                if (owner, type_) == (b"GNU", _NT_GNU_BUILD_ID):
                    return content.hex()
    return None
