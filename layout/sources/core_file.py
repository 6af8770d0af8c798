"""A core file, from the kernel or from gcore, as a target."""

from __future__ import annotations

import os
import posixpath
import struct
from contextlib import suppress
from itertools import pairwise, repeat
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from layout.abi.catalog import measured_version
from layout.decode.columns import gather_with
from layout.decode.source import LeftOut
from layout.errors import LayoutError, MemoryFault
from layout.rules.words import ADDRESS_SPACE
from layout.sources import elf
from layout.sources.library import Library, wrong_library
from layout.sources.target import DELETED, MappedFile, Segment, Spans, Target

_NT_FILE = 0x46494C45
_LONGEST_NOTES = 64 * 2**20
_NEARBY = 1024
"""Rows this close together are cheaper to read in one call than in two."""
_WHY_OMITTED = "madvise(MADV_DONTDUMP) or /proc/PID/coredump_filter"


class CoreFile(Target):
    """A core omits the pages that a library's file can supply, so those are read from there."""

    def __init__(self, path: Path) -> None:
        self.name, self.notes = str(path), []
        if not path.is_file():
            reason = "is not a regular file" if path.exists() else "does not exist"
            raise LayoutError(f"the core file {path} {reason}")
        self._fd = os.open(path, os.O_RDONLY)
        self._size = os.fstat(self._fd).st_size
        self._libraries: dict[str, Library | None] = {}
        self._used: set[Path] = set()
        try:
            headers = self._headers()
            self.files = self._mapped_files(headers)
            self._load(headers)
            self._find_omissions(headers)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._fd)

    # Reading

    def read(self, address: int, size: int) -> bytes:
        parts, at, end = [], address, address + size
        while at < end:
            part = self._stored(at, end - at) or self._from_library(at, end - at)
            if not part:
                raise self._lack(at)
            parts.append(part)
            at += len(part)
        return b"".join(parts)

    def fill(self, address: int, words: NDArray[np.uint64]) -> int:
        segment = self.segment_at(address)
        assert segment is not None
        return os.preadv(self._fd, [words.data], segment.offset + address - segment.start) // 8

    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        rows = np.zeros((len(addresses), size), np.uint8)
        wanted = np.minimum(addresses, np.uint64(ADDRESS_SPACE)).astype(np.int64)
        starts, ends, offsets = self._stored_table[
            :, np.searchsorted(self._stored_table[0], wanted, "right") - 1
        ]
        readable: NDArray[np.bool_] = wanted + size <= ends
        if size and readable.any():
            rows[readable] = self._rows((offsets + wanted - starts)[readable], size)
        straddles = (wanted < ends) & ~readable
        rows[straddles], readable[straddles] = gather_with(self.read)(addresses[straddles], size)
        return rows, readable

    def _rows(self, offsets: NDArray[np.int64], size: int) -> NDArray[np.uint8]:
        """`size` bytes at each offset in the file, with one call for each run of nearby rows."""
        offsets, wanted = np.unique(offsets, return_inverse=True)
        opens_run = np.diff(offsets, prepend=-(2**62)) > size + _NEARBY
        firsts = offsets[opens_run]
        lengths = offsets[np.roll(opens_run, -1)] + size - firsts
        data = b"".join(map(os.pread, repeat(self._fd), lengths.tolist(), firsts.tolist()))
        if len(data) != lengths.sum():
            raise LayoutError(f"{self.name} shrank while it was being read")
        places = offsets + (np.cumsum(lengths) - lengths - firsts)[np.cumsum(opens_run) - 1]
        return np.asarray(sliding_window_view(np.frombuffer(data, np.uint8), size)[places[wanted]])

    def _stored(self, address: int, size: int) -> bytes:
        if segment := self.segment_at(address):
            offset = segment.offset + address - segment.start
            size = min(size, segment.end - address, self._size - offset)
            if size > 0:
                return os.pread(self._fd, size, offset)
        return b""

    # What it lacks

    def had(self, starts: NDArray[np.uint64], sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._mapped.cover(starts, sizes) | (not self._lists_every_mapping)

    def left_out(self, addresses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return self._mapped.cover(addresses, 1)

    def _lack(self, address: int) -> MemoryFault:
        if self.segment_at(address):
            cause = f"is truncated, and has lost the bytes at {address:#x}"
        elif file := self.file_at(address):
            offset = file.offset + address - file.start
            cause = f"omits {address:#x}, which was mapped from offset {offset} of {file.path}"
        elif 0 <= address < ADDRESS_SPACE and self.left_out(np.array([address], np.uint64))[0]:
            cause = (
                f"omits {address:#x}, although the process had it mapped. Either that memory was "
                f"never touched, or {_WHY_OMITTED} kept it out"
            )
        else:
            doubt = (
                f". gcore does not record whether it was unmapped, or kept out by {_WHY_OMITTED}"
            )
            is_sure = self._lists_every_mapping or not elf.PAGE <= address < ADDRESS_SPACE
            cause = f"has nothing at {address:#x}{'' if is_sure else doubt}"
            return MemoryFault(f"{self.name} {cause}", address)
        return LeftOut(f"{self.name} {cause}", address)

    def _find_omissions(self, headers: list[elf.ProgramHeader]) -> None:
        """The kernel lists every mapping, with or without its bytes. gcore lists what it wrote."""
        loads = [h for h in headers if h.type == elf.PT_LOAD]
        loads = [h for h in loads if h.address + h.memory_size <= ADDRESS_SPACE]
        spans = [(h.address, h.address + h.memory_size) for h in loads]
        file_starts = np.array([file.start for file in self.files], np.uint64)
        lists_files = bool(Spans(spans).cover(file_starts, 1).all())
        self._lists_every_mapping = lists_files and not _has_notes_last(headers)
        self._mapped = Spans([*spans, *((file.start, file.end) for file in self.files)])
        if not any(s.writable and not self.file_at(s.start) for s in self.segments):
            raise LayoutError(
                f"{self.name} omits the process's private memory, which is where tensors are. "
                "Dump it with bit 0 of /proc/PID/coredump_filter set, as it is in the default, 0x33"
            )
        self._omitted = [
            (h.memory_size, file.path if (file := self.file_at(h.address)) else f"{h.address:#x}")
            for h in loads
            if h.flags & elf.PF_W and not h.file_size
        ]
        if not self._lists_every_mapping:  # Whether these could be written to is not recorded.
            dumped = {file.path for file in self.files if self.segment_at(file.start)}
            unseen = (f for f in self.files if f.path not in dumped and f.path[:5] != "/usr/")
            self._omitted += [(file.end - file.start, file.path) for file in unseen]

    # Libraries

    def _read_own(self, address: int, size: int) -> bytes:
        if len(data := self._stored(address, size)) < size:
            raise self._lack(address)
        return data

    def find_libc10(self, given: Path | None) -> Path:
        recorded = self.libc10[0].path
        loaded, path = self.fingerprint(recorded), given or Path(recorded.removesuffix(DELETED))
        if given is None and not os.path.isfile(path):
            version = measured_version(loaded.build_id)
            raise LayoutError(
                f"{self.name} had loaded {path}{f' (torch {version})' if version else ''}, which "
                "is not on this machine. Give a copy of that very build with --library"
            )
        library = self._libc10 = self._libraries[recorded] = Library(path, self.libc10)
        if difference := library.difference(loaded):
            raise wrong_library(path, self.name, difference)
        if not any(loaded):
            self.notes.append(
                f"the core lacks the headers of libc10, so {path} was matched only by the sizes "
                "of its segments"
            )
        return path

    def _from_library(self, address: int, size: int) -> bytes:
        file = self.file_at(address)
        if file is None:
            return b""
        if file.path not in self._libraries:
            self._libraries[file.path] = self._open_library(file)
        library = self._libraries[file.path]
        return library.read(address, min(size, file.end - address)) if library else b""

    def _open_library(self, file: MappedFile) -> Library | None:
        """The core names the path, so it is used only if it is the library that was loaded."""
        path = Path(file.path.removesuffix(DELETED))
        if posixpath.dirname(file.path) == posixpath.dirname(self.libc10[0].path):
            path = self._libc10.path.parent / file.name
        with suppress(LayoutError, OSError):
            library = Library(path, self.mappings_of(file.path))
            real_path = path.resolve()  # Once each, however many ways the core spells its path.
            if real_path not in self._used and not library.difference(self.fingerprint(file.path)):
                self._used.add(real_path)
                library.find_type_info = self._libc10.type_info
                return library
        return None

    # Parsing

    def _read_file(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise MemoryFault("it is truncated within its headers")
        return os.pread(self._fd, size, offset)

    def _damaged(self, reason: object) -> LayoutError:
        return LayoutError(f"the core file {self.name} is damaged: {reason}")

    def _headers(self) -> list[elf.ProgramHeader]:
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
            raise self._damaged(error) from None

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
            if _has_notes_last(headers):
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
            raise self._damaged(f"it claims to have {count:,} mapped files")
        table, text = note[16 : 16 + 24 * count], note[16 + 24 * count :]
        if len(table) < 24 * count or text.count(0) < count:
            raise self._damaged("its list of mapped files is cut short")
        rows = zip(struct.iter_unpack("<QQQ", table), text.split(b"\0", count), strict=False)
        return sorted(
            MappedFile(start, end, pages * page_size, os.fsdecode(path))
            for (start, end, pages), path in rows
            if start < end <= ADDRESS_SPACE
        )

    def _load(self, headers: list[elf.ProgramHeader]) -> None:
        self.segments = sorted(
            Segment(h.address, end, bool(h.flags & elf.PF_W), bool(h.flags & elf.PF_X), h.offset)
            for h in headers
            if h.type == elf.PT_LOAD
            and h.address < (end := h.address + h.file_size) <= ADDRESS_SPACE
            and h.offset < ADDRESS_SPACE
        )
        kept = [max(min(s.end - s.start, self._size - s.offset), 0) for s in self.segments]
        # Segments that shared bytes would let a small file take any time to search.
        if sum(kept) > self._size or any(a.end > b.start for a, b in pairwise(self.segments)):
            raise self._damaged("its segments overlap")
        stored = [
            (s.start, s.start + n, s.offset) for s, n in zip(self.segments, kept, strict=True)
        ]
        self._stored_table = np.array([(0, 0, 0), *stored], np.int64).T.copy()
        whole = sum(segment.end - segment.start for segment in self.segments)
        self.missing_bytes = whole - sum(kept)
        if self.missing_bytes:
            cut = [end for (_, end, _), s in zip(stored, self.segments, strict=True) if end < s.end]
            self.notes.append(
                f"the core is truncated: {self.missing_bytes:,} of its {whole:,} bytes of memory "
                f"are missing, in {len(cut)} segments from {cut[0]:#x} on. Tensors and values "
                "that were there are lost"
            )

    def heap(self) -> list[Segment]:
        why = f"The core omits them: they were never touched, or {_WHY_OMITTED} kept them out"
        self.note_unsearched(self._omitted, why)
        stored = (
            s._replace(end=min(s.end, s.start + self._size - s.offset)) for s in super().heap()
        )
        return [segment for segment in stored if segment.start < segment.end]


def _has_notes_last(headers: list[elf.ProgramHeader]) -> bool:
    """gcore puts the notes behind the memory, and the kernel before it."""
    memory = min((h.offset for h in headers if h.type == elf.PT_LOAD and h.file_size), default=0)
    return any(h.type == elf.PT_NOTE and h.offset > memory > 0 for h in headers)
