"""The headers and notes of an ELF image, wherever it lies: in a file, or in a target's memory.

Counts and sizes here are untrusted, so each is bounded before anything is read.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from layout.abi import platforms
from layout.abi.rtti import Read
from layout.errors import LayoutError, MemoryFault

MAGIC = b"\x7fELF"
SMALLEST_PAGE = 4096
"""No target has smaller pages than this. On aarch64 they may have 16 or 64 KiB."""
ET_CORE = 4
PT_LOAD, PT_NOTE, PT_GNU_RELRO = 1, 4, 0x6474E552
PF_X, PF_W = 1, 2
MOST_SEGMENTS = 2**18
"""Four times the number of mappings that Linux has long allowed a process by default."""

_NT_GNU_BUILD_ID = 3
_PN_XNUM = 0xFFFF
_HEADER = struct.Struct("<32xQQ8xH6x")
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQQ8x")
_SECTIONS = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<I20xQQ24x")
_SECTION_INFO = struct.Struct("<44xI")
_NOTE = struct.Struct("<III")


class Identity(NamedTuple):
    type: int
    platform: str

    @property
    def foreign_machine(self) -> str | None:
        """The processor that the image is for, unless that is one of those modelled."""
        return None if self.platform in platforms.names() else self.platform.removeprefix("linux-")


class ProgramHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


def reader(path: Path) -> Read:
    """A `Read` for a file that is small enough to hold in memory, as a libc10 is."""
    data = path.read_bytes()

    def read(offset: int, size: int) -> bytes:
        if offset + size > len(data):
            raise MemoryFault(f"it ends at byte {len(data):,}, short of {offset + size:,}")
        return data[offset : offset + size]

    return read


def identity(read: Read) -> Identity | None:
    """What kind of ELF image this is. None if it is not one."""
    try:
        head = read(0, 20)
    except MemoryFault:
        return None
    platform = platforms.of_binary(head)
    if platform is None or not head.startswith(MAGIC):
        return None
    return Identity(int.from_bytes(head[16:18], "big" if head[5] == 2 else "little"), platform)


def program_headers(read: Read) -> list[ProgramHeader]:
    table, sections, count = _HEADER.unpack(read(0, _HEADER.size))
    if count == _PN_XNUM:  # Too many for the header's 16 bits, so the first section has the count.
        (count,) = _SECTION_INFO.unpack(read(sections, _SECTION_INFO.size))
    if count > MOST_SEGMENTS:
        raise LayoutError(f"it claims to have {count:,} segments")
    rows = _PROGRAM_HEADER.iter_unpack(read(table, count * _PROGRAM_HEADER.size))
    return [ProgramHeader(*row) for row in rows]


def section(read: Read, name: str) -> bytes:
    """The content of a file's section. Empty if it has none of that name."""
    table, count, names_at = _SECTIONS.unpack(read(0, _SECTIONS.size))
    rows = list(_SECTION.iter_unpack(read(table, count * _SECTION.size)))
    names = read(*rows[names_at][1:]) if names_at < count else b""
    wanted = f"{name}\0".encode()
    found = (read(at, size) for start, at, size in rows if names.startswith(wanted, start))
    return next(found, b"")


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
    """The image's build ID. None if it has none, or that part of it cannot be read."""
    with suppress(LayoutError):
        headers = program_headers(read) if identity(read) else []
        start = min((each.address for each in headers if each.type == PT_LOAD), default=0)
        for header in [each for each in headers if each.type == PT_NOTE][:8]:
            # The two differ in most wheels, as patchelf has moved the note to the end.
            at = header.address - start if is_loaded else header.offset
            for owner, type_, content in notes(read(at, min(header.file_size, SMALLEST_PAGE))):
                if (owner, type_) == (b"GNU", _NT_GNU_BUILD_ID):
                    return content.hex()
    return None
