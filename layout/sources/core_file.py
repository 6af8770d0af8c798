"""A core file, from the kernel or from gcore, as a target."""

from __future__ import annotations

import os
import posixpath
from contextlib import suppress
from itertools import pairwise, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from layout.abi.catalog import measured_version
from layout.decode.columns import gather_with
from layout.decode.source import LeftOut
from layout.errors import LayoutError, MemoryFault
from layout.rules.words import ADDRESS_SPACE
from layout.sources import elf
from layout.sources.core_headers import CoreHeaders
from layout.sources.library import Library, wrong_library
from layout.sources.target import DELETED, MappedFile, Segment, Spans, Target

_NEARBY = 1024
"""Rows this close together are cheaper to read in one call than in two."""
_WHY_OMITTED = "madvise(MADV_DONTDUMP) or /proc/PID/coredump_filter"


class CoreFile(Target):
    """The memory in a core. The pages of libraries that it omits are read from their files."""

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
            headers = CoreHeaders(self.name, self._fd, self._size)
            self.files = headers.files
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
        order = offsets.argsort(kind="stable")  # Which is quick on what is nearly in order.
        offsets, places = offsets[order], np.empty_like(offsets)
        opens_run = np.diff(offsets, prepend=-(2**62)) > size + _NEARBY
        firsts = offsets[opens_run]
        lengths = offsets[np.roll(opens_run, -1)] + size - firsts
        data = b"".join(map(os.pread, repeat(self._fd), lengths.tolist(), firsts.tolist()))
        if len(data) != lengths.sum():
            raise LayoutError(f"{self.name} shrank while it was being read")
        places[order] = offsets + (np.cumsum(lengths) - lengths - firsts)[np.cumsum(opens_run) - 1]
        records = np.ndarray(len(data) - size + 1, f"V{size}", data, 0, (1,))
        return records[places].view(np.uint8).reshape(-1, size)

    def _stored(self, address: int, size: int) -> bytes:
        if segment := self.segment_at(address):
            offset = segment.offset + address - segment.start
            size = min(size, segment.end - address, self._size - offset)
            if size > 0:
                return os.pread(self._fd, size, offset)
        return b""

    # What it lacks

    def were_mapped(
        self, starts: NDArray[np.uint64], sizes: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        return self._mapped.cover(starts, sizes) | (not self._lists_every_mapping)

    def left_out(self, addresses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return self._mapped.cover(addresses, 1)

    def _lack(self, address: int) -> MemoryFault:
        """The error that says why the core has no bytes for an address."""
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
            is_sure = self._lists_every_mapping or not elf.SMALLEST_PAGE <= address < ADDRESS_SPACE
            cause = f"has nothing at {address:#x}{'' if is_sure else doubt}"
            return MemoryFault(f"{self.name} {cause}", address)
        return LeftOut(f"{self.name} {cause}", address)

    def _find_omissions(self, headers: CoreHeaders) -> None:
        """Find what the core omits. The kernel lists every mapping; gcore, only what it wrote."""
        loads = [h for h in headers.loads if h.address + h.memory_size <= ADDRESS_SPACE]
        spans = [(h.address, h.address + h.memory_size) for h in loads]
        file_starts = np.array([file.start for file in self.files], np.uint64)
        lists_files = bool(Spans(spans).cover(file_starts, 1).all())
        self._lists_every_mapping = lists_files and not headers.has_notes_last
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

    def read_without_files(self, address: int, size: int) -> bytes:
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
        return library.read(file, address, size) if library else b""

    def _open_library(self, file: MappedFile) -> Library | None:
        """The library at a path that the core names, if it is the very one that was loaded."""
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

    # Its segments

    def _load(self, headers: CoreHeaders) -> None:
        self.segments = sorted(
            Segment(h.address, end, bool(h.flags & elf.PF_W), bool(h.flags & elf.PF_X), h.offset)
            for h in headers.loads
            if h.address < (end := h.address + h.file_size) <= ADDRESS_SPACE
            and h.offset < ADDRESS_SPACE
        )
        kept = [max(min(s.end - s.start, self._size - s.offset), 0) for s in self.segments]
        # Segments that shared bytes would let a small file take any time to search.
        if sum(kept) > self._size or any(a.end > b.start for a, b in pairwise(self.segments)):
            raise headers.damaged("its segments overlap")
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
