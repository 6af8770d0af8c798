"""The real libc. Addresses are plain integers, which is how the heap passes them around."""

from typing import Any

from cffi import FFI

ffi = FFI()
ffi.cdef("""
    uintptr_t malloc(size_t);
    uintptr_t aligned_alloc(size_t, size_t);
    void free(uintptr_t);
    void memcpy(uintptr_t, uintptr_t, size_t);
    void memmove(uintptr_t, uintptr_t, size_t);
    void memset(uintptr_t, int, size_t);
""")
libc: Any = ffi.dlopen(None)

_BYTES = ffi.typeof("char *")


def window(address: int, nbytes: int) -> Any:
    """A writable buffer on real memory. Nothing is checked."""
    return ffi.buffer(ffi.cast(_BYTES, address), nbytes)
