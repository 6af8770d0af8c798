"""Read the memory of this process or another. The kernel copies, so a bad address cannot crash."""

from __future__ import annotations

import errno
import os
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from layout.errors import LayoutError, MemoryFault
from layout.memory.libc import ffi
from layout.rules.words import UINT64_MAX
from layout.sources import safe_reads

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_IOV_MAX = 1024
"""How many pieces the kernel takes in one call."""
_NEARBY = 4096
"""Rows this close together are cheaper to read in one call than in two."""
_LONGEST_RUN = 1 << 20


class ProcessUnreadable(LayoutError):
    """None of a process can be read. `errno` is ESRCH if it is gone, and EPERM if forbidden."""

    def __init__(self, pid: int, code: int) -> None:
        super().__init__(f"cannot read the memory of process {pid}: {os.strerror(code)}")
        self.errno = code


class _Denied(Exception):
    """`process_vm_readv` is not allowed. That may be a sandbox's doing, and not the process's."""


def require_linux() -> None:
    """Raise LayoutError on other hosts, which lack Linux's core format and its /proc."""
    if sys.platform != "linux":
        host = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, sys.platform)
        raise LayoutError(
            f"scan and read work only on Linux, not on {host}. "
            "layout.inspect and layout.table read the tensors of your own process here too"
        )


class ProcessMemory:
    """A read-only view of a process, by default this one. The process is not stopped.

    Linux has a call that reads many pieces at once. Without it, `safe_reads` gives the same bytes.
    Both methods raise ProcessUnreadable if the process has ended or may not be read.
    """

    def __init__(self, pid: int | None = None) -> None:
        if pid is not None:
            require_linux()
        self._pid = pid
        self._has_readv = sys.platform == "linux"

    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or MemoryFault. Any integer will do as an address."""
        data = self._fetch(address, size)
        if data is None:
            raise MemoryFault(f"cannot read {size} bytes at {address:#x}", address)
        return data

    def gather(
        self, addresses: NDArray[np.uint64], size: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """A row of `size` bytes for each address, and which rows were readable. The rest are 0."""
        import numpy as np

        rows = np.zeros((len(addresses), size), np.uint8)
        readable = np.ones(len(addresses), np.bool_)
        if rows.size and self._has_readv:
            with suppress(_Denied):
                self._gather_batches(addresses, rows, readable)
        if rows.size and not self._has_readv:
            self._gather_runs(addresses, rows, readable)
        return rows, readable

    def _fetch(self, address: int, size: int) -> bytes | None:
        if not 0 <= address <= address + size <= UINT64_MAX:
            return None
        if self._has_readv:
            with suppress(_Denied):
                return self._readv(address, size)
        if sys.platform == "win32":
            return safe_reads.through_windows(address, size)
        if self._pid is None:
            return safe_reads.through_pipe(address, size)
        try:
            return safe_reads.through_proc(self._pid, address, size)
        except OSError as error:
            codes = {errno.ENOENT: errno.ESRCH, errno.EACCES: errno.EPERM}
            code = error.errno or errno.EIO
            raise ProcessUnreadable(self._pid, codes.get(code, code)) from None

    def _gather_runs(self, addresses: Any, rows: Any, readable: Any) -> None:
        """Rows that lie close together come in one read, or one by one if that fails."""
        import numpy as np

        size, order = rows.shape[1], np.argsort(addresses)
        ordered = addresses[order]
        is_break = (np.diff(ordered) > _NEARBY) | (np.diff(ordered // _LONGEST_RUN) > 0)
        for run in np.split(order, np.flatnonzero(is_break) + 1):
            first, last = int(addresses[run[0]]), int(addresses[run[-1]])
            if data := self._fetch(first, last - first + size):
                windows = np.ndarray((last - first + 1, size), np.uint8, data, strides=(1, 1))
                rows[run] = windows[addresses[run] - addresses[run[0]]]
            elif first == last:
                readable[run] = False
            else:
                for row in run:
                    data = self._fetch(int(addresses[row]), size)
                    rows[row] = np.frombuffer(data, np.uint8) if data else 0
                    readable[row] = data is not None

    # With process_vm_readv

    def _readv(self, address: int, size: int) -> bytes | None:
        data, done = ffi.new("char[]", size), 0
        # One call moves at most 2 GiB.
        while done < size and (
            moved := self._copy(data + done, size - done, _piece(address + done, size - done))
        ):
            done += moved
        return ffi.buffer(data)[:] if done == size else None

    def _gather_batches(self, addresses: Any, rows: Any, readable: Any) -> None:
        import numpy as np

        pieces = np.empty((len(addresses), 2), np.uint64)
        pieces[:, 0], pieces[:, 1] = addresses, rows.shape[1]
        for start in range(0, len(rows), _IOV_MAX):
            batch = slice(start, start + _IOV_MAX)
            if not (self._pid is None and _push(rows[batch], pieces[batch])):
                self._pull(rows[batch], pieces[batch], readable[batch])

    def _pull(self, rows: Any, pieces: Any, readable: Any) -> None:
        """Fill `rows` from the pieces, going on after each one at which the kernel stops."""
        done, size = 0, rows.shape[1]
        while done < len(rows):
            dest, sources = ffi.from_buffer(rows[done:]), ffi.from_buffer(pieces[done:])
            done += self._copy(dest, len(dest), sources, len(rows) - done) // size
            if done < len(rows):
                rows[done], readable[done] = 0, False
                done += 1

    def _copy(self, dest: Any, size: int, pieces: Any, count: int = 1) -> int:
        """Copy pieces to `dest`, and give how many bytes arrived before the first bad address."""
        pid = os.getpid() if self._pid is None else self._pid  # A fork changes ours.
        local = _piece(int(ffi.cast("uintptr_t", dest)), size)
        moved: int = _libc().process_vm_readv(pid, local, 1, pieces, count, 0)
        if moved < 0 and ffi.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS):
            self._has_readv = False
            raise _Denied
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
