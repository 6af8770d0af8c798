"""Ways to have the kernel copy one piece of memory, so that a bad address cannot crash.

Each gives all the bytes, or None. They serve where Linux's `process_vm_readv` is absent or denied.
"""

from __future__ import annotations

import errno
import os
import sys
from functools import cache
from typing import Any

from cffi import FFI

_ffi = FFI()
_THIS_PROCESS = -1
"""The handle by which a Windows process names itself."""


def through_pipe(address: int, size: int) -> bytes | None:
    """Read this process, on macOS or Linux: `write` fails with EFAULT on a bad address."""
    outlet, inlet = os.pipe()  # A new one, as a failed write may leave some bytes behind.
    try:
        os.set_blocking(inlet, False)  # A write then takes as much as fits.
        data = bytearray()
        while len(data) < size:
            taken = _system().write(inlet, address + len(data), min(size - len(data), 1 << 20))
            if taken <= 0:
                return None
            data += os.read(outlet, taken)
        return bytes(data)
    finally:
        os.close(outlet)
        os.close(inlet)


def through_proc(pid: int, address: int, size: int) -> bytes | None:
    """Read any Linux process. Raises OSError if it is gone, or may not be read."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return through_descriptor(memory.fileno(), address, size)


def through_descriptor(descriptor: int, address: int, size: int) -> bytes | None:
    """Read a /proc/PID/mem that is open already."""
    if not 0 <= address <= sys.maxsize - size:  # A file offset is signed.
        return None
    data = bytearray()
    try:
        while len(data) < size:
            if not (piece := os.pread(descriptor, size - len(data), address + len(data))):
                raise OSError(errno.ESRCH, os.strerror(errno.ESRCH))
            data += piece
    except OSError as error:
        if error.errno == errno.EIO:
            return None
        raise
    return bytes(data)


def through_windows(address: int, size: int) -> bytes | None:
    """Read this process, on Windows."""
    data = _ffi.new("char[]", size)
    copied = _system().ReadProcessMemory(_THIS_PROCESS, address, data, size, _ffi.NULL)
    return _ffi.buffer(data)[:] if copied or not size else None


@cache
def _system() -> Any:
    _ffi.cdef(
        """
        ssize_t write(int, uintptr_t, size_t);
        int ReadProcessMemory(intptr_t, uintptr_t, void *, size_t, size_t *);
        """,
        override=True,
    )
    return _ffi.dlopen("kernel32.dll" if sys.platform == "win32" else None)
