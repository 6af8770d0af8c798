"""A target: the memory of a core file or of another process, and the map of it."""

from __future__ import annotations

import posixpath
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.errors import LayoutError, MemoryFault
from layout.sources import elf

DELETED = " (deleted)"
"""What the kernel adds to the path of a mapped file that has been removed or replaced."""

_LIBC10 = re.compile(r"libc10(-[0-9a-f]+)?\.so(\.\d+)*")
_HEAP_FILES = ("/anon_hugepage", "/dev/zero")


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


class Fingerprint(NamedTuple):
    """What a target's own memory tells of a library that it loaded. A core may have neither."""

    build_id: str | None
    first_page: bytes | None


class Target(ABC):
    """Read-only. Both lists are in order of address."""

    name: str
    segments: list[Segment]
    files: list[MappedFile]
    notes: list[str]
    """What a reader of any result should know about this target."""
    missing_bytes = 0
    """How much of its memory a truncated core has lost."""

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
    def find_libc10(self, given: Path | None) -> Path | None:
        """A file with the same bytes as the target's libc10. Refuses a `given` one that differs."""

    @abstractmethod
    def close(self) -> None: ...

    def file_at(self, address: int) -> MappedFile | None:
        i = bisect_right(self.files, address, key=lambda file: file.start)
        return self.files[i - 1] if i and address < self.files[i - 1].end else None

    def segment_at(self, address: int) -> Segment | None:
        i = bisect_right(self.segments, address, key=lambda segment: segment.start)
        return self.segments[i - 1] if i and address < self.segments[i - 1].end else None

    def heap(self) -> list[Segment]:
        """The segments in which malloc may have put an object."""
        return [
            segment
            for segment in self.segments
            if segment.writable
            and (not (file := self.file_at(segment.start)) or file.path.startswith(_HEAP_FILES))
        ]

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
            first_page = self._read_own(start, elf.PAGE)
        build_id = elf.build_id(lambda at, size: self._read_own(start + at, size), is_loaded=True)
        return Fingerprint(build_id, first_page)

    def _read_own(self, address: int, size: int) -> bytes:
        """Like `read`, but never with the help of a file."""
        return self.read(address, size)
