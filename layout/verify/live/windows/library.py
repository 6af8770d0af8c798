"""Call the C++ methods that a loaded DLL exports, by their plain names.

Every argument is one 64-bit word. An object that is passed by value goes as the address of a copy,
and one that is returned is written to an address that comes right after `this`.
"""

from __future__ import annotations

import ctypes
import re
from pathlib import Path
from typing import Any

MUTEX = (2).to_bytes(4, "little")
"""How a std::mutex starts: with its kind."""

_WORD = ctypes.c_uint64
_UNWRITTEN = b"\xcd"


class Library:
    def __init__(self, path: Path) -> None:
        self._dll = ctypes.PyDLL(str(path))  # Torch calls back into Python, so the GIL is kept.
        names = re.findall(rb"\?[\w?@$]+(?=\0)", path.read_bytes())
        self._names = sorted({name.decode() for name in names})

    def has(self, name: str) -> bool:
        return self._find(name, "") is not None

    def address(self, name: str, having: str = "") -> int:
        """Find the address of `Class::method`, or of `Class::Class`.

        `having` chooses among overloads: it is a part of the wanted one's symbol.
        """
        function = self._find(name, having)
        if function is None:
            raise LookupError(f"{Path(self._dll._name).name} does not export {name}")
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    def call(self, name: str, *arguments: float, having: str = "") -> int:
        types = (ctypes.c_double if isinstance(each, float) else _WORD for each in arguments)
        signature = ctypes.PYFUNCTYPE(_WORD, *types)
        return int(signature(self.address(name, having))(*arguments))

    def _find(self, name: str, having: str) -> Any:
        owner, _, method = name.rpartition("::")
        start = f"??0{owner}@" if method == owner else f"?{method}@{owner}@"
        found = (each for each in self._names if each.startswith(start) and having in each)
        return next((self._dll[each] for each in found if hasattr(self._dll, each)), None)


def block_size(address: int) -> int:
    """The size that `new` was asked for at `address`, which Microsoft's heap remembers exactly."""
    size_of = ctypes.CDLL("ucrtbase.dll")._msize
    size_of.restype = _WORD
    return int(size_of(_WORD(address)))


_kept: list[object] = []


def keep_alive(obj: Any) -> Any:
    """Keep `obj` alive until the process exits. What was tampered with must not be destroyed."""
    _kept.append(obj)
    return obj


def address_of_copy(data: bytes) -> int:
    """The address of a copy of `data`."""
    return ctypes.addressof(keep_alive(ctypes.create_string_buffer(data, len(data))))


def scratch_space(size: int) -> int:
    """Allocate space for C++ to build an object in. It is not zeroed, so a written 0 shows."""
    return address_of_copy(_UNWRITTEN * size)


def packed(*words: int) -> bytes:
    return b"".join((word % 2**64).to_bytes(8, "little") for word in words)


def short_string(text: bytes) -> bytes:
    """A std::string that holds its text itself: the text, its length and the room for it."""
    return text.ljust(16, b"\0") + packed(len(text), 15)
