"""Read ELF, PE and Mach-O libraries on any host, without loading them."""

from __future__ import annotations

from importlib import import_module

from layout.extensions.binaries.binary import Binary, Damaged, File

__all__ = ["Binary", "Damaged", "File", "format_of", "read"]

_FORMATS = {
    b"\x7fELF": "elf",
    b"MZ": "pe",
    b"\xcf\xfa\xed\xfe": "macho",
    b"\xca\xfe\xba\xbe": "macho",
}


def format_of(head: bytes) -> str | None:
    """The module that reads a file which starts with these four bytes."""
    return next((name for magic, name in _FORMATS.items() if head.startswith(magic)), None)


def read(file: File) -> Binary | None:
    """None if the file is sound, but is nothing that a loader links."""
    name = format_of(file.read(0, min(file.size, 4)))
    if name is None:
        raise Damaged("it is not a library for Linux, macOS or Windows")
    reader = import_module(f"{__name__}.{name}")  # Each parser takes a while to import.
    try:
        binary: Binary | None = reader.read(file)
    except Damaged:
        raise
    except Exception as error:  # The three parsers raise all kinds over bad bytes.
        raise Damaged(f"it is cut short or damaged ({error})") from error
    return binary
