"""What a core file says about itself: its segments, and the files that were mapped."""

from __future__ import annotations

import os
import struct

from layout.errors import LayoutError, MemoryFault
from layout.rules.words import ADDRESS_SPACE
from layout.sources import elf
from layout.sources.target import MappedFile

_NT_FILE = 0x46494C45
_LONGEST_NOTES = 64 * 2**20


class CoreHeaders:
    """A core's segments and mapped files. Any other file raises LayoutError, with the cause."""

    def __init__(self, name: str, descriptor: int, size: int) -> None:
        self.name, self._fd, self._size = name, descriptor, size
        headers = self._program_headers()
        self.loads = [each for each in headers if each.type == elf.PT_LOAD]
        memory = min((each.offset for each in self.loads if each.file_size), default=0)
        self.has_notes_last = any(h.type == elf.PT_NOTE and h.offset > memory > 0 for h in headers)
        """gcore puts the notes behind the memory, and the kernel before it."""
        self.files = self._mapped_files(headers)

    def _read_file(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise MemoryFault("it is truncated within its headers")
        return os.pread(self._fd, size, offset)

    def damaged(self, reason: object) -> LayoutError:
        return LayoutError(f"the core file {self.name} is damaged: {reason}")

    def _program_headers(self) -> list[elf.ProgramHeader]:
        identity = elf.identity(self._read_file)
        if identity is None:
            raise LayoutError(
                f"{self.name} is not a core file: it has no ELF header. If it is compressed, "
                "unpack it first, as `coredumpctl dump --output FILE` does"
            )
        if identity.type != elf.ET_CORE:
            raise LayoutError(f"{self.name} is not a core file, but a program or a library")
        if identity.foreign_machine:
            raise LayoutError(
                f"{self.name} is from another architecture, {identity.foreign_machine}; "
                "only x86-64 and aarch64 are modelled"
            )
        try:
            return elf.program_headers(self._read_file)
        except LayoutError as error:
            raise self.damaged(error) from None

    def _mapped_files(self, headers: list[elf.ProgramHeader]) -> list[MappedFile]:
        notes = [header for header in headers if header.type == elf.PT_NOTE][:4]
        for header in notes:
            size = min(header.file_size, self._size - header.offset, _LONGEST_NOTES)
            data = self._read_file(header.offset, size) if size > 0 else b""
            for owner, type_, content in elf.notes(data):
                if (owner, type_) == (b"CORE", _NT_FILE):
                    return self._parse_files(content)
        if any(header.offset + header.file_size > self._size for header in notes):
            cause = "It ends before any memory: `ulimit -c` was too low, or the disk was full"
            if self.has_notes_last:
                cause = "gcore writes it last, so its cores must be whole"
            raise LayoutError(
                f"{self.name} is truncated, and has lost the note that says where libraries were "
                f"loaded (NT_FILE). {cause}"
            )
        raise LayoutError(
            f"{self.name} has no note of where libraries were loaded (NT_FILE). The kernel leaves "
            "it out if it would exceed the sysctl kernel.core_file_note_size_limit"
        )

    def _parse_files(self, note: bytes) -> list[MappedFile]:
        count, page_size = struct.unpack_from("<QQ", note.ljust(16, b"\0"))
        if count > elf.MOST_SEGMENTS:
            raise self.damaged(f"it claims to have {count:,} mapped files")
        table, text = note[16 : 16 + 24 * count], note[16 + 24 * count :]
        if len(table) < 24 * count or text.count(0) < count:
            raise self.damaged("its list of mapped files is cut short")
        rows = zip(struct.iter_unpack("<QQQ", table), text.split(b"\0", count), strict=False)
        return sorted(
            MappedFile(start, end, pages * page_size, os.fsdecode(path))
            for (start, end, pages), path in rows
            if start < end <= ADDRESS_SPACE
        )
