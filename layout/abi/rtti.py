"""The way from an object's `vptr` to the name of its class, which each compiler lays out.

In the Itanium ABI, the word before a vtable points at a type_info, whose second word points at the
name. With Microsoft's compiler it points at a locator, which leads to a descriptor with the name.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable

from layout.abi import classes
from layout.abi.release import Release

Read = Callable[[int, int], bytes]
"""Gives exactly `size` bytes at an address or an offset, or raises MemoryFault."""

VTABLE_SIZE = 320
"""How many bytes `vtable` gives."""

_WORD = struct.Struct("<Q")
_LOCATOR = struct.Struct("<I8xI4xI")
"""MSVC's locator: a 1, then the offsets in the library of the descriptor and of the locator."""
_NAME_IN_DESCRIPTOR = 16
_NOT_UNIQUE = 1 << 63
"""Set in a name's address, on Apple's arm64, if other libraries may have a copy of the name."""
_TEMPLATE = re.compile(r"\.\?A[UV]\?\$(?P<name>\w+)@(?:.*@@|\w+@)(?P<outer>(?:\w+@)*)@", re.ASCII)
"""An MSVC template's name. Its arguments end with a class and its `@@`, or are built-in types."""
_NAME_CHUNK = 16
_LONGEST_NAME = 256


def class_name(release: Release, read: Read, vptr: int) -> str | None:
    """The class whose vtable this is, or None if it is no vtable. `read` may raise."""
    (before,) = _WORD.unpack(read(vptr - 8, 8))
    if release.runtime.rtti == "itanium":
        (name,) = _WORD.unpack(read(before + 8, 8))
        if release.platform == "macos-arm64":
            name &= ~_NOT_UNIQUE
        return classes.demangle(_text(read, name))
    signature, descriptor, itself = _LOCATOR.unpack(read(before, _LOCATOR.size))
    if signature != 1:
        return None
    return _undecorated(_text(read, before - itself + descriptor + _NAME_IN_DESCRIPTOR))


def vtable(release: Release, name: str, address: int) -> tuple[bytes, int]:
    """Build a stand-in vtable for class `name`: the bytes to put at `address`, and the `vptr`.

    It has the least that `class_name` needs. Its one slot is empty, since the model's methods are
    Python.
    """
    after_slot = address + 16
    if release.runtime.rtti == "itanium":
        rest = struct.pack("<QQ", 0, after_slot + 16)
    else:
        rest = _LOCATOR.pack(1, 16 + _LOCATOR.size, 16) + bytes(_NAME_IN_DESCRIPTOR)
    data = struct.pack("<QQ", after_slot, 0) + rest + stored_name(release, name).encode()
    return data.ljust(VTABLE_SIZE, b"\0"), address + 8


def stored_name(release: Release, name: str) -> str:
    """Spell a class's name as RTTI stores it: `N3c1010TensorImplE` or `.?AUTensorImpl@c10@@`."""
    int64, is_template = release.runtime.int64, name == classes.CONSTANT_NODE
    if release.runtime.rtti == "itanium":
        return classes.mangle(name).replace("IlE", f"I{int64}E")
    inner, *outer = reversed(name.split("::"))
    kind = "V" if inner.endswith("SymNodeImpl") else "U"  # A class, or a struct.
    return f".?A{kind}{'@'.join([f'?${inner}@{int64}' if is_template else inner, *outer])}@@"


def _undecorated(stored: str) -> str | None:
    """Turn a name that Microsoft's compiler stored into `a::B`, without template arguments."""
    if template := _TEMPLATE.fullmatch(stored):
        parts = [template["name"], *template["outer"].split("@")[:-1]]
    elif plain := re.fullmatch(r"\.\?A[UV]((?:(?:\w+|\?A0x\w+)@)+)@", stored, re.ASCII):
        parts = plain[1].split("@")[:-1]
    else:
        return None
    return "::".join("(anonymous)" if part[0] == "?" else part for part in reversed(parts))


def _text(read: Read, address: int) -> str:
    """Read the C string at `address`."""
    # Aligned chunks, so that no read runs off the page where the string ends.
    text = b""
    while b"\0" not in text and len(text) < _LONGEST_NAME:
        start = address + len(text)
        text += read(start, _NAME_CHUNK - start % _NAME_CHUNK)
    return text.partition(b"\0")[0].decode("latin-1")
