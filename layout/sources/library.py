"""A shared library on disk, standing in for the pages of it that a core file lacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from layout.errors import LayoutError, MemoryFault
from layout.sources import elf
from layout.sources.target import Fingerprint, MappedFile

_PAGE_SIZES = (2**12, 2**14, 2**16)
_ABSOLUTE, _RELATIVE = (1, 257), (8, 1027)
"""The relocations that store an address, as x86-64 and aarch64 number them."""
_RELOCATION = np.dtype([("at", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
_SYMBOL = np.dtype([("name", "<u4"), ("", "V2"), ("section", "<u2"), ("value", "<u8"), ("", "V8")])


class Library:
    """The file at `path`, placed where `mappings` say that the target had loaded it.

    The mappings also say where its pages start and end, whatever size the target's pages had.
    """

    def __init__(self, path: Path, mappings: Sequence[MappedFile]) -> None:
        self.path, self._mappings = path, mappings
        if not path.is_file():
            raise LayoutError(f"{path} is not a file" if path.exists() else f"{path} is not there")
        self._size = path.stat().st_size
        try:
            identity = elf.identity(self._read_file)
            if identity is None or identity.foreign_machine:
                raise LayoutError("its header says otherwise")
            self._headers = elf.program_headers(self._read_file)
            self._loads = [
                each for each in self._headers if each.type == elf.PT_LOAD and each.file_size
            ]
            if not self._loads or any(h.offset + h.file_size > self._size for h in self._loads):
                raise LayoutError("it is cut short")
        except LayoutError as error:
            raise LayoutError(
                f"{path} is not an x86-64 or aarch64 Linux library: {error}"
            ) from None
        first = self._loads[0]
        self._base = mappings[0].start - mappings[0].offset - (first.address - first.offset)
        self.build_id = elf.build_id(self._read_file)
        self.find_type_info: Callable[[bytes], int] = lambda symbol: 0
        """Gives the address of a type_info that another library defines, or 0."""

    def difference(self, loaded: Fingerprint) -> str | None:
        """How this differs from the library that the target loaded, by the best evidence left."""
        if loaded.build_id:
            is_same = self.build_id == loaded.build_id
            return None if is_same else f"its build ID is {self.build_id}, not {loaded.build_id}"
        if loaded.first_page:
            head = self._read_file(0, min(len(loaded.first_page), self._size))
            return None if loaded.first_page.startswith(head) else "its headers differ"
        end = self._base + self._loads[-1].address + self._loads[-1].file_size
        fits = all(self._mapping_at(h, at) for h in self._loads for at in (0, h.file_size - 1))
        ends_there = any(end + -end % page == self._mappings[-1].end for page in _PAGE_SIZES)
        return None if fits and ends_there else "its segments have other sizes"

    def _mapping_at(self, header: elf.ProgramHeader, at: int) -> MappedFile | None:
        """The mapping that has this byte of a segment, if one has it in its proper place."""
        address = self._base + header.address + at
        for file in self._mappings:
            if file.start <= address < file.end and self._is_placed_as(file, header):
                return file
        return None

    def _is_placed_as(self, file: MappedFile, header: elf.ProgramHeader) -> bool:
        """Whether a mapping puts each byte of the file at the address that this segment does."""
        return file.start - file.offset == self._base + header.address - header.offset

    def read(self, file: MappedFile, address: int, size: int) -> bytes:
        """Up to `size` bytes of a mapping, as the loader left them. Empty if they can change."""
        offset, stop = file.offset + address - file.start, self._end_of_constants(file)
        if offset < stop:
            return self._read_file(offset, min(size, stop - offset))
        start, image = self._relocated
        at = address - self._base - start
        return image[at : at + min(size, file.end - address)] if at >= 0 else b""

    def _end_of_constants(self, file: MappedFile) -> int:
        """The offset up to which a mapping has the file's own bytes. Those fill whole pages."""
        end = min(file.offset + file.end - file.start, self._size)
        segments = [
            header
            for header in self._loads
            if self._is_placed_as(file, header)
            and max(header.offset, file.offset) < min(header.offset + header.file_size, end)
        ]
        writable = [header.offset for header in segments if header.flags & elf.PF_W]
        return min([end, *writable]) if len(writable) < len(segments) else 0

    def type_info(self, symbol: bytes) -> int:
        """The address of a type_info that this library defines, or 0."""
        return self._type_infos.get(symbol, 0)

    @cached_property
    def _relocated(self) -> tuple[int, bytes]:
        """The part that the loader fills in and then protects. Vtables and type_infos are here."""
        header = next((each for each in self._headers if each.type == elf.PT_GNU_RELRO), None)
        file = header and self._mapping_at(header, 0)
        if header is None or file is None or header.memory_size > self._size:
            return 0, b""
        start = max(file.start - self._base, header.address - header.address % max(_PAGE_SIZES))
        offset = header.offset - (header.address - start)
        size = (header.address + header.memory_size - start) // 8 * 8
        data = self._read_file(offset, min(size, self._size - offset))
        words = np.frombuffer(data.ljust(size, b"\0"), "<u8").copy()
        rows = self._table(".rela.dyn", _RELOCATION)
        rows = rows[np.isin(rows["type"], _ABSOLUTE + _RELATIVE)]
        rows = rows[(rows["at"] - np.uint64(start) < size) & (rows["symbol"] < len(self._symbols))]
        base = np.uint64(self._base % 2**64)
        values = np.where(self._symbols["section"] != 0, self._symbols["value"] + base, 0)
        for i, name in self._named_type_infos(defined=False):
            values[i] = self.find_type_info(name)
        targets = np.where(np.isin(rows["type"], _RELATIVE), base, values[rows["symbol"]])
        words[(rows["at"] - np.uint64(start)) // np.uint64(8)] = targets + rows["addend"]
        return start, words.tobytes()

    @cached_property
    def _type_infos(self) -> dict[bytes, int]:
        named = self._named_type_infos(defined=True)
        return {name: (self._base + int(self._symbols["value"][i])) % 2**64 for i, name in named}

    def _named_type_infos(self, defined: bool) -> list[tuple[int, bytes]]:
        text = self._table(".dynstr", np.dtype("u1")).tobytes()
        rows = np.flatnonzero((self._symbols["section"] != 0) == defined).tolist()
        starts = zip(rows, self._symbols["name"][rows].tolist(), strict=True)
        return [(i, text[s : text.find(0, s)]) for i, s in starts if text.startswith(b"_ZTI", s)]

    @cached_property
    def _symbols(self) -> NDArray[Any]:
        return self._table(".dynsym", _SYMBOL)

    def _table(self, section: str, row: np.dtype[Any]) -> NDArray[Any]:
        """A section as an array."""
        try:
            data = elf.section(self._read_file, section)
        except MemoryFault as error:
            raise LayoutError(f"{self.path} is damaged: {error}") from None
        return np.frombuffer(data, row, len(data) // row.itemsize)

    def _read_file(self, offset: int, size: int) -> bytes:
        if size < 0 or offset + size > self._size:
            raise MemoryFault("it is cut short")
        with self.path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)


def wrong_library(path: Path, target: str, difference: str) -> LayoutError:
    return LayoutError(
        f"{path} is not the libc10 that {target} had loaded: {difference}. "
        "Give that very build with --library"
    )
