"""Read the memory of this process or another. The kernel copies, so a bad address cannot crash."""

from __future__ import annotations

import errno
import os
import platform
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from layout.errors import LayoutError, MemoryFault
from layout.memory.libc import ffi
from layout.rules.words import UINT64_MAX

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

    Both methods raise ProcessUnreadable if the process has ended or may not be read.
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
        for start in range(0, len(rows) if size else 0, _IOV_MAX):
            batch = slice(start, start + _IOV_MAX)
            if not (self._pid is None and _push(rows[batch], pieces[batch])):
                self._pull(rows[batch], pieces[batch], readable[batch])
        return rows, readable

    def _pull(self, rows: Any, pieces: Any, readable: Any) -> None:
        """The kernel stops at each piece that it cannot read, so go on from the one after."""
        done, size = 0, rows.shape[1]
        while done < len(rows):
            dest, sources = ffi.from_buffer(rows[done:]), ffi.from_buffer(pieces[done:])
            done += self._copy(dest, len(dest), sources, len(rows) - done) // size
            if done < len(rows):
                rows[done], readable[done] = 0, False
                done += 1

    def _copy(self, dest: Any, size: int, pieces: Any, count: int = 1) -> int:
        """How many bytes arrived before the first bad address."""
        pid = os.getpid() if self._pid is None else self._pid  # A fork changes ours.
        local = _piece(int(ffi.cast("uintptr_t", dest)), size)
        moved: int = _libc().process_vm_readv(pid, local, 1, pieces, count, 0)
        if moved < 0 and ffi.errno != errno.EFAULT:
            raise ProcessUnreadable(pid, ffi.errno)
        return max(moved, 0)


def _push(rows: Any, pieces: Any) -> bool:
    """Fill `rows` from pieces of this process, and say whether all of them arrived.

    The kernel pins the pages of each remote piece, which costs more than the copy. Writing our own
    pieces to `rows` makes that the only remote one, and is several times as fast as reading them.
    """
    sources, dest = ffi.from_buffer(pieces), _piece(rows.ctypes.data, rows.nbytes)
    moved = _libc().process_vm_writev(os.getpid(), sources, len(pieces), dest, 1, 0)
    return bool(moved == rows.nbytes)


def _piece(address: int, size: int) -> Any:
    """A `struct iovec`."""
    return ffi.new("uint64_t[]", [address, size])


@cache
def _libc() -> Any:
    for name in ("process_vm_readv", "process_vm_writev"):
        ffi.cdef(f"long {name}(int, void *, long, void *, long, long);", override=True)
    return ffi.dlopen(None)
