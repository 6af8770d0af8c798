"""Read the memory of this process or another. The kernel copies, so a bad address cannot crash."""

from __future__ import annotations

import errno
import os
import platform
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from layout.abi.words import UINT64_MAX
from layout.errors import LayoutError, MemoryFault
from layout.memory.libc import ffi

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_IOV_MAX = 1024
"""How many pieces the kernel takes in one call."""


class ProcessUnreadable(LayoutError):
    """None of a process can be read. `errno` is ESRCH if it is gone, and EPERM if forbidden."""

    def __init__(self, pid: int, code: int) -> None:
        super().__init__(f"cannot read the memory of process {pid}: {os.strerror(code)}")
        self.errno = code


def require_supported_platform() -> None:
    """The layouts are those of x86-64 Linux, and so is the system call."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise LayoutError(
            f"real tensors can be read only on x86-64 Linux, not on {platform.machine()} "
            f"{sys.platform}. Simulated objects, and the commands show, word, struct, diff and "
            "export, need no real tensor"
        )


class ProcessMemory:
    """A read-only view of a process, by default this one. The process is not stopped.

    Memory that is mapped from a device counts as unreadable. Both methods raise ProcessUnreadable
    if the process has ended or may not be read.
    """

    def __init__(self, pid: int | None = None) -> None:
        require_supported_platform()
        self._pid = pid

    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or MemoryFault. Any integer will do as an address."""
        if 0 <= address <= address + size <= UINT64_MAX:
            data, done = ffi.new("char[]", size), 0
            # One call moves at most 2 GiB.
            while done < size and (
                moved := self._copy(data + done, size - done, _piece(address + done, size - done))
            ):
                done += moved
            if done == size:
                return ffi.buffer(data)[:]
        raise MemoryFault(f"cannot read {size} bytes at {address:#x}", address)

    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """A row of `size` bytes for each address, and which rows were readable. The rest are 0."""
        import numpy as np

        rows = np.zeros((len(addresses), size), np.uint8)
        readable = np.ones(len(addresses), np.bool_)
        pieces = np.empty((len(addresses), 2), np.uint64)
        pieces[:, 0], pieces[:, 1] = addresses, size
        start = 0
        while size and start < len(rows):
            batch = pieces[start : start + _IOV_MAX]
            dest, sources = ffi.from_buffer(rows[start:].data), ffi.from_buffer(batch.data)
            whole = self._copy(dest, len(batch) * size, sources, len(batch)) // size
            start += whole
            if whole < len(batch):  # The kernel stops at the first piece that it cannot read.
                rows[start], readable[start] = 0, False
                start += 1
        return rows, readable

    def _copy(self, dest: Any, size: int, pieces: Any, count: int = 1) -> int:
        """How many bytes arrived before the first bad address."""
        pid = os.getpid() if self._pid is None else self._pid  # A fork changes ours.
        local = _piece(int(ffi.cast("uintptr_t", dest)), size)
        moved: int = _process_vm_readv()(pid, local, 1, pieces, count, 0)
        if moved < 0 and ffi.errno != errno.EFAULT:
            raise ProcessUnreadable(pid, ffi.errno)
        return max(moved, 0)


def _piece(address: int, size: int) -> Any:
    """A `struct iovec`."""
    return ffi.new("uint64_t[]", [address, size])


@cache
def _process_vm_readv() -> Any:
    ffi.cdef("long process_vm_readv(int, void *, long, void *, long, long);", override=True)
    libc: Any = ffi.dlopen(None)
    return libc.process_vm_readv
