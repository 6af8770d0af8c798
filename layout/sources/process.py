"""Another process as a target. It keeps running, and is never written to."""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from layout.errors import LayoutError, MemoryFault
from layout.sources import elf
from layout.sources.library import Library, wrong_library
from layout.sources.memory import ProcessMemory, ProcessUnreadable
from layout.sources.target import DELETED, MappedFile, Segment, Target


class Process(Target):
    def __init__(self, pid: int) -> None:
        self.name, self._pid = f"process {pid}", pid
        self.notes = ["the process ran on while it was read, so this is not a consistent snapshot"]
        self._memory = ProcessMemory(pid)
        self.segments, self.files = [], []
        for line in self._maps():
            span, access, offset, _, _, *name = os.fsdecode(line).split(maxsplit=5)
            start, end = (int(each, 16) for each in span.split("-"))
            if name and name[0].startswith("/"):
                self.files.append(MappedFile(start, end, int(offset, 16), name[0]))
            # malloc uses no shared memory, and reading it would make the kernel allocate pages.
            if access.startswith("r") and access.endswith("p"):
                self.segments.append(Segment(start, end, "w" in access, "x" in access))
        self.files.sort()  # The list can change between two reads of it.
        self.segments.sort()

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
        """Nothing is held open."""

    def read(self, address: int, size: int) -> bytes:
        return self._memory.read(address, size)

    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        return self._memory.gather(addresses, size)

    def fill(self, address: int, words: NDArray[np.uint64]) -> int:
        """Page by page, since any may have been unmapped by now. Those come back as zeros."""
        pages = np.arange(address, address + words.nbytes, elf.PAGE, dtype=np.uint64)
        words[:] = self.gather(pages, elf.PAGE)[0].reshape(-1).view(np.uint64)[: len(words)]
        return len(words)

    def find_libc10(self, given: Path | None) -> Path | None:
        """A process has the whole library in memory, so the file only helps to name the release."""
        recorded = self.libc10[0].path
        if given:
            if difference := Library(given, self.libc10).difference(self.fingerprint(recorded)):
                raise wrong_library(given, self.name, difference)
            return given
        path = Path(f"/proc/{self._pid}/root{recorded}")  # It may be in a container.
        return path if not recorded.endswith(DELETED) and os.path.isfile(path) else None
