"""A target: the memory of a core file or of another process, and the map of it."""

from __future__ import annotations

import posixpath
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from layout.errors import LayoutError, MemoryFault
from layout.sources import elf

DELETED = " (deleted)"
"""What the kernel adds to the path of a mapped file that has been removed or replaced."""

_LIBC10 = re.compile(r"libc10(-[0-9a-f]+)?\.so(\.\d+)*")
_START = itemgetter(0)
_WORTH_A_NOTE = 2**20
_DEVICE = re.compile(r"/dev/(?!zero|shm/|hugepages)|/anon_inode|/dmabuf")
"""Matches a driver's mappings, which hold no C++ objects, and may change when read."""


class Segment(NamedTuple):
    """Addresses whose bytes the target should have."""

    start: int
    end: int
    writable: bool
    executable: bool
    offset: int = 0
    """Where the bytes are in a core file."""


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.path).removesuffix(DELETED)


class Spans:
    """Ranges of addresses, of which those that touch count as one."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        merged = [[0, 0]]
        for start, end in sorted(spans):
            if start > merged[-1][1]:
                merged.append([start, end])
            merged[-1][1] = max(merged[-1][1], end)
        self._starts, self._ends = np.array(merged, np.uint64).T.copy()

    def cover(self, starts: NDArray[np.uint64], sizes: ArrayLike) -> NDArray[np.bool_]:
        ends = self._ends[self._starts.searchsorted(starts, "right") - 1]
        return np.asarray((starts < ends) & (np.asarray(sizes, np.uint64) <= ends - starts))


class Fingerprint(NamedTuple):
    """What a target's own memory tells of a library that it loaded. A core may have neither."""

    build_id: str | None
    first_page: bytes | None


class Target(ABC):
    """Memory that is only ever read. `segments` and `files` are in order of address."""

    name: str
    segments: list[Segment]
    files: list[MappedFile]
    notes: list[str]
    """What a reader of any result should know about this target."""
    missing_bytes = 0
    """How much of its memory a truncated core has lost."""
    is_running = False
    is_this_process = False

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or MemoryFault."""

    @abstractmethod
    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """A row of `size` bytes for each address, and which rows were readable. The rest are 0."""

    @abstractmethod
    def fill(self, address: int, words: NDArray[np.uint64]) -> int:
        """Copy part of one segment into `words`, and give how many of them that filled."""

    @abstractmethod
    def were_mapped(
        self, starts: NDArray[np.uint64], sizes: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Whether the process had each of these spans mapped. False only where that is certain."""

    def is_mapped(self, address: int, size: int) -> bool:
        return bool(self.were_mapped(np.array([address], np.uint64), np.array([size], np.int64))[0])

    def left_out(self, addresses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Of some unreadable addresses, those that the process is known to have had."""
        return np.zeros(len(addresses), np.bool_)

    def resident_bytes(self) -> int | None:
        """How much of the process is in RAM now. A core does not record that."""
        return None

    @abstractmethod
    def find_libc10(self, given: Path | None) -> Path | None:
        """A file with the same bytes as the target's libc10. Refuses a `given` one that differs."""

    @abstractmethod
    def close(self) -> None: ...

    def file_at(self, address: int) -> MappedFile | None:
        i = bisect_right(self.files, address, key=_START)
        return self.files[i - 1] if i and address < self.files[i - 1].end else None

    def segment_at(self, address: int) -> Segment | None:
        i = bisect_right(self.segments, address, key=_START)
        return self.segments[i - 1] if i and address < self.segments[i - 1].end else None

    def heap(self) -> list[Segment]:
        """The segments in which malloc may have put an object. Some allocators map a file."""
        return [
            segment
            for segment in self.segments
            if segment.writable
            and not ((file := self.file_at(segment.start)) and _DEVICE.match(file.path))
        ]

    def note_unsearched(self, pieces: list[tuple[int, str]], why: str) -> None:
        """Say where tensors would have been missed, given each piece's bytes and its name."""
        if (nbytes := sum(size for size, _ in pieces)) >= _WORTH_A_NOTE:
            self.notes.append(
                f"{nbytes:,} bytes that could hold tensors were not searched, the largest piece "
                f"being in {max(pieces)[1]}. {why}"
            )

    def mappings_of(self, path: str) -> list[MappedFile]:
        return self._by_path[path]

    @cached_property
    def libc10(self) -> list[MappedFile]:
        """The mappings of the library that defines TensorImpl."""
        paths = [path for path, files in self._by_path.items() if _LIBC10.fullmatch(files[0].name)]
        if not paths:
            raise LayoutError(
                f"there is no torch in {self.name}: libc10.so is not among its mapped files"
            )
        self.notes += [f"a second libc10 is loaded, and was left out: {path}" for path in paths[1:]]
        return self.mappings_of(paths[0])

    @cached_property
    def _by_path(self) -> dict[str, list[MappedFile]]:
        by_path: dict[str, list[MappedFile]] = {}
        for file in self.files:
            by_path.setdefault(file.path, []).append(file)
        return by_path

    def fingerprint(self, path: str) -> Fingerprint:
        start, first_page = self.mappings_of(path)[0].start, None
        with suppress(MemoryFault):
            first_page = self.read_without_files(start, elf.SMALLEST_PAGE)
        build_id = elf.build_id(
            lambda at, size: self.read_without_files(start + at, size), is_loaded=True
        )
        return Fingerprint(build_id, first_page)

    def read_without_files(self, address: int, size: int) -> bytes:
        """Like `read`, but never with the help of a file."""
        return self.read(address, size)
