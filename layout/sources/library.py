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

_ABSOLUTE, _RELATIVE = (1, 257), (8, 1027)
"""The relocations that store an address, as x86-64 and aarch64 number them."""
_RELOCATION = np.dtype([("at", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
_SYMBOL = np.dtype([("name", "<u4"), ("", "V2"), ("section", "<u2"), ("value", "<u8"), ("", "V8")])


class Library:
    """The file at `path`, placed where `mappings` say that the target had loaded it."""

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
        self._base = mappings[0].start - _page(self._loads[0].address)
        self.build_id = elf.build_id(self._read_file)
        self.find_type_info: Callable[[bytes], int] = lambda symbol: 0
        """Gives the address of a type_info that another library defines, or 0."""

    def difference(self, loaded: Fingerprint) -> str | None:
        """How this differs from the library that the target loaded, by the best evidence left."""
        if loaded.build_id:
            is_same = self.build_id == loaded.build_id
            return None if is_same else f"its build ID is {self.build_id}, not {loaded.build_id}"
        if loaded.first_page:
            is_same = loaded.first_page.startswith(self._read_file(0, min(elf.PAGE, self._size)))
            return None if is_same else "its headers differ"
        last = self._loads[-1]
        end = self._base + _page(last.address + last.file_size + elf.PAGE - 1)
        fits = all(self._is_mapped(h, at) for h in self._loads for at in (0, h.file_size - 1))
        return None if fits and end == self._mappings[-1].end else "its segments have other sizes"

    def _is_mapped(self, header: elf.ProgramHeader, at: int) -> bool:
        address = self._base + header.address + at
        return any(
            file.start <= address < file.end
            and file.offset + address - file.start == header.offset + at
            for file in self._mappings
        )

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes, as the loader left them. Empty where the program could write."""
        at = address - self._base
        for header in self._headers:
            is_constant = header.type == elf.PT_LOAD and not header.flags & elf.PF_W
            if is_constant and 0 <= at - header.address < header.file_size:
                # The rest of the last page is mapped too.
                stop = min(_page(header.offset + header.file_size + elf.PAGE - 1), self._size)
                start = header.offset + at - header.address
                return self._read_file(start, min(size, stop - start))
        start, image = self._relocated
        return image[at - start : at - start + size] if at >= start else b""

    def type_info(self, symbol: bytes) -> int:
        """The address of a type_info that this library defines, or 0."""
        return self._type_infos.get(symbol, 0)

    @cached_property
    def _relocated(self) -> tuple[int, bytes]:
        """The pages that the loader fills in and then protects. Vtables and type_infos are here."""
        header = next((each for each in self._headers if each.type == elf.PT_GNU_RELRO), None)
        if header is None or header.memory_size > self._size:
            return 0, b""
        start = _page(header.address)
        size = _page(header.address + header.memory_size) - start
        data = self._read_file(_page(header.offset), min(size, self._size - _page(header.offset)))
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


def _page(address: int) -> int:
    return address - address % elf.PAGE


def wrong_library(path: Path, target: str, difference: str) -> LayoutError:
    return LayoutError(
        f"{path} is not the libc10 that {target} had loaded: {difference}. "
        "Give that very build with --library"
    )
