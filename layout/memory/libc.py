"""The host's real C runtime. Addresses are plain integers, which is how the heap passes them."""

import sys
from typing import Any

from cffi import FFI

ffi = FFI()
ffi.cdef("""
    uintptr_t malloc(size_t);
    uintptr_t aligned_alloc(size_t alignment, size_t nbytes);
    void free(uintptr_t);
    void memcpy(uintptr_t, uintptr_t, size_t);
    void memmove(uintptr_t, uintptr_t, size_t);
    void memset(uintptr_t, int, size_t);

    uintptr_t _aligned_malloc(size_t nbytes, size_t alignment);
    void _aligned_free(uintptr_t);
""")


class _WindowsRuntime:
    """Give Microsoft's C runtime the interface of libc.

    It has no `aligned_alloc`, and what it has instead needs its own `free`.
    """

    def __init__(self) -> None:
        real: Any = ffi.dlopen("ucrtbase.dll")
        self._real: Any = real
        self._aligned: set[int] = set()
        self.malloc, self.memset = real.malloc, real.memset
        self.memcpy, self.memmove = real.memcpy, real.memmove

    def aligned_alloc(self, alignment: int, nbytes: int) -> int:
        address: int = self._real._aligned_malloc(nbytes, alignment)
        self._aligned.add(address)
        return address

    def free(self, address: int) -> None:
        if address in self._aligned:
            self._aligned.remove(address)
            self._real._aligned_free(address)
        else:
            self._real.free(address)


libc: Any = _WindowsRuntime() if sys.platform == "win32" else ffi.dlopen(None)

_BYTES = ffi.typeof("char *")


def window(address: int, nbytes: int) -> Any:
    """A writable buffer on real memory. Nothing is checked."""
    return ffi.buffer(ffi.cast(_BYTES, address), nbytes)
