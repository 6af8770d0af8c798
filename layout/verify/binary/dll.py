"""Load c10.dll, call its exports, and stand between it and the allocator as watch.h does.

This runs in a Windows Python that may have nothing but the standard library.
"""

from __future__ import annotations

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import Any

_WORD = ctypes.c_uint64
_READ_WRITE = 4
_COMMIT_HIGH = 0x103000
_ARENA = 1 << 27
_IMPORT_DIRECTORY = 144
"""Where a 64-bit PE header says what the library imports."""


class Absent(Exception):
    """This release exports no such function."""


class Dll:
    """New bytes are 0xcd, realloc always moves, and an address is never used twice."""

    def __init__(self, path: str) -> None:
        self._library, self._runtime = ctypes.CDLL(path), ctypes.CDLL("ucrtbase")
        self._runtime.malloc.restype = self._runtime.realloc.restype = _WORD
        self.blocks: dict[int, int] = {}
        """The size of each live block."""
        self.watching = False
        self.until_failure = 0
        kernel = ctypes.CDLL("kernel32")
        kernel.VirtualAlloc.restype = _WORD
        # Wine's own heap is so low that a size could be mistaken for an address in it.
        self._unused = kernel.VirtualAlloc(None, _WORD(_ARENA), _COMMIT_HIGH, _READ_WRITE)
        self._arena = range(self._unused, self._unused + _ARENA)
        pointer_to = ctypes.CFUNCTYPE
        self._hooks = {
            b"malloc": pointer_to(_WORD, _WORD)(self.malloc),
            b"realloc": pointer_to(_WORD, _WORD, _WORD)(self._realloc),
            b"free": pointer_to(None, _WORD)(self.free),
        }
        protect = kernel.VirtualProtect
        for name, slot in _imports(self._library._handle):
            if name in self._hooks:
                protect(_WORD(slot), _WORD(8), _READ_WRITE, ctypes.byref(ctypes.c_uint32()))
                write(slot, ctypes.cast(self._hooks[name], ctypes.c_void_p).value or 0)

    def function(self, *spellings: str) -> Callable[..., int]:
        """The first of these that is exported. A C++ exception comes out of it as an OSError."""
        for spelling in spellings:
            if function := getattr(self._library, spelling, None):
                function.restype = ctypes.c_int64
                return lambda *words: int(function(*map(_WORD, words)))
        raise Absent(spellings[0])

    def poisoned(self, size: int) -> int:
        """Memory that is not watched, in place of C++'s stack."""
        block = self._unused
        self._unused += size + 32 - size % 16
        if self._unused > self._arena.stop:
            raise MemoryError
        return int(ctypes.memset(block, 0xCD, size))

    def malloc(self, size: int, old: int = 0) -> int:
        if not self.watching:
            return int(self._runtime.malloc(_WORD(size)))
        self.until_failure -= 1
        block = self.poisoned(size) if self.until_failure else 0
        print("call", "realloc" if old else "malloc", size, 0, block, old)
        if block and old:
            ctypes.memmove(block, old, min(size, self.blocks.pop(old)))
        if block:
            self.blocks[block] = size
        return block

    def _realloc(self, old: int, size: int) -> int:
        if not old or old in self.blocks:
            return self.malloc(size, old)
        return int(self._runtime.realloc(_WORD(old), _WORD(size)))

    def free(self, block: int) -> None:
        if block not in self._arena:
            self._runtime.free(_WORD(block))
        elif self.blocks.pop(block, None) is not None:
            print("call free 0 0 0", block)


def read(address: int, code: str = "q") -> Any:
    """What is at an address, in the notation of `struct`."""
    return struct.unpack(f"<{code}", ctypes.string_at(address, struct.calcsize(f"<{code}")))


def write(address: int, *words: int) -> None:
    ctypes.memmove(address, (_WORD * len(words))(*words), 8 * len(words))


def _imports(image: int) -> Iterator[tuple[bytes, int]]:
    """Each function that a loaded library imports by name, and the slot that it calls through."""
    (header,) = read(image + 60, "I")
    (directory,) = read(image + header + _IMPORT_DIRECTORY, "I")
    for library in itertools.count(image + directory, 20):
        names, *_, slots = read(library, "5I")
        if not slots:
            return
        at = 0
        while name := read(image + names + at)[0]:
            if name > 0:  # The top bit marks an import by number.
                yield ctypes.string_at(image + name + 2), image + slots + at
            at += 8
