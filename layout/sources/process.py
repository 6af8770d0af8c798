"""Another process as a target. It keeps running, and is never written to."""

from __future__ import annotations

import errno
import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from layout.decode.columns import Gather
from layout.errors import LayoutError, MemoryFault
from layout.sources.library import Library, wrong_library
from layout.sources.memory import ProcessMemory, ProcessUnreadable
from layout.sources.status import size_in
from layout.sources.target import DELETED, MappedFile, Segment, Spans, Target

_NOT_CONSISTENT = "the process ran on while it was read, so this is not a consistent snapshot"

_IN_MEMORY_OR_SWAP = np.uint64(0b11 << 62)
"""The bits of an entry in /proc/PID/pagemap that say that its page holds something."""
_TORCH_SHARED_MEMORY = "/dev/shm/torch_"
_LONG_READ = 16 * mmap.PAGESIZE


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes: ...

    @property
    def gather(self) -> Gather: ...


class Process(Target):
    """A live process. Pages that it never touched are skipped, or the kernel would map them.

    A debugger that has stopped the process, and may alone read it, passes its own `memory`.
    """

    def __init__(self, pid: int, memory: Memory | None = None) -> None:
        self.name, self._pid = f"process {pid}", pid
        self.is_running, self.is_this_process = memory is None, pid == os.getpid()
        self.notes = [_NOT_CONSISTENT] if self.is_running else []
        self._memory = memory or ProcessMemory(pid)
        self.segments, self.files = [], []
        self._shared: list[MappedFile] = []
        lines = self._maps()
        for line in lines:
            span, access, offset, _, _, *name = os.fsdecode(line).split(maxsplit=5)
            start, end = (int(each, 16) for each in span.split("-"))
            if name and name[0].startswith("/"):
                self.files.append(MappedFile(start, end, int(offset, 16), name[0]))
                if access == "rw-s" and not name[0].startswith(_TORCH_SHARED_MEMORY):
                    self._shared.append(self.files[-1])
            if access.startswith("r"):
                self.segments.append(Segment(start, end, "w" in access, "x" in access))
        self.files.sort()  # The list can change between two reads of it.
        self.segments.sort()
        self._mapped = _spans(lines)
        self._pagemap: int | None = None
        with suppress(OSError):  # Some sandboxes have none. Every page is then read.
            self._pagemap = os.open(f"/proc/{pid}/pagemap", os.O_RDONLY)

    def _maps(self) -> list[bytes]:
        try:
            lines = Path(f"/proc/{self._pid}/maps").read_bytes().splitlines()
            if lines:
                with suppress(MemoryFault):  # Reading memory can need more rights than the map.
                    self._memory.read(int(lines[0].partition(b"-")[0], 16), 1)
        except (OSError, ProcessUnreadable) as error:
            if error.errno not in (errno.EPERM, errno.EACCES):
                raise LayoutError(f"there is no such process: {self._pid}") from None
            raise LayoutError(
                f"no permission to read {self.name}. It takes the right to attach a debugger: "
                "be root, or be its owner with kernel.yama.ptrace_scope at 0. A container needs "
                "CAP_SYS_PTRACE"
            ) from None
        if not lines:
            raise LayoutError(f"{self.name} has no memory: it has exited, or is a kernel thread")
        return lines

    def close(self) -> None:
        if self._pagemap is not None:
            os.close(self._pagemap)

    def read(self, address: int, size: int) -> bytes:
        if size >= _LONG_READ and self._is_untouched(address, size):
            return bytes(size)
        return self._memory.read(address, size)

    def _is_untouched(self, address: int, size: int) -> bool:
        """Whether these bytes are anonymous memory that was never touched, and so all zero."""
        segment = self.segment_at(address)
        is_anonymous = segment and address + size <= segment.end and not self.file_at(address)
        return bool(is_anonymous) and not self._touched(address, size).any()

    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        return self._memory.gather(addresses, size)

    def fill(self, address: int, words: NDArray[np.uint64]) -> int:
        """Copy page by page, since any may have been unmapped by now. Those come back as zeros."""
        touched, skipped = self._touched(address, words.nbytes), address % mmap.PAGESIZE
        if not touched.any():
            return 0
        pages = (np.flatnonzero(touched) * mmap.PAGESIZE + (address - skipped)).astype(np.uint64)
        data = rows = self.gather(pages, mmap.PAGESIZE)[0]
        if not touched.all():
            data = np.zeros((len(touched), mmap.PAGESIZE), np.uint8)
            data[touched] = rows
        words.view(np.uint8)[:] = data.reshape(-1)[skipped : skipped + words.nbytes]
        if self.is_this_process:  # Or the search would come upon these copies.
            rows[:] = data[:] = 0
        return len(words)

    def _touched(self, address: int, size: int) -> NDArray[np.bool_]:
        """Whether the process has touched each page that these bytes are on."""
        first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
        entries = np.full(last + 1 - first, _IN_MEMORY_OR_SWAP)
        if self._pagemap is not None:
            with suppress(OSError):
                os.preadv(self._pagemap, [entries.data], entries.itemsize * first)
        return np.asarray(entries & _IN_MEMORY_OR_SWAP != 0)

    def heap(self) -> list[Segment]:
        """The segments to search. Notes shared pages that only another process may have filled."""
        heap = super().heap()
        starts = {segment.start for segment in heap}
        absent = [
            (mmap.PAGESIZE * int((~self._touched(file.start, file.end - file.start)).sum()), file)
            for file in self._shared
            if file.start in starts
        ]
        self.note_unsearched(
            [(nbytes, file.path) for nbytes, file in absent if nbytes],
            "The process has not touched those shared pages, or not lately",
        )
        return heap

    def were_mapped(
        self, starts: NDArray[np.uint64], sizes: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        if not self._mapped.cover(starts, sizes).all():  # It may have been mapped since.
            self._mapped = _spans(self._maps())
        return self._mapped.cover(starts, sizes)

    def resident_bytes(self) -> int | None:
        try:
            status = Path(f"/proc/{self._pid}/status").read_text("utf-8", "replace")
        except OSError:  # It has just exited.
            return None
        return size_in(status, "VmRSS")

    def find_libc10(self, given: Path | None) -> Path | None:
        """The library's file, if it is still there. It is needed only to name the release."""
        recorded = self.libc10[0].path
        if given:
            if difference := Library(given, self.libc10).difference(self.fingerprint(recorded)):
                raise wrong_library(given, self.name, difference)
            return given
        path = Path(f"/proc/{self._pid}/root{recorded}")  # It may be in a container.
        return path if not recorded.endswith(DELETED) and os.path.isfile(path) else None


def _spans(lines: list[bytes]) -> Spans:
    bounds = (line.partition(b" ")[0].split(b"-") for line in lines)
    return Spans((int(start, 16), int(end, 16)) for start, end in bounds)
