"""Read a Windows library. pefile parses its headers, and finds each address in the file.

Its own walk of the tables stops, without a word, after a few thousand names. Torch's have more.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from typing import Any

import pefile

from layout.abi import platforms
from layout.extensions.binaries.binary import MAX_TABLE, Binary, Damaged, File, names_at

_EXPORTS, _IMPORTS = 0, 1
_DESCRIPTOR = "I8xII"
_NAME_COUNT_AND_TABLE = struct.Struct("<24xI4xI4x")
_LONGEST_NAME = 4096
"""MSVC replaces a longer name with its hash."""


def read(file: File) -> Binary:
    with mmap.mmap(file.stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        image = pefile.PE(data=data, fast_load=True)
        if len(image.sections) < image.FILE_HEADER.NumberOfSections:
            raise Damaged("it is cut short, or its section headers are damaged")
        spans = [
            (section.Name, file.require(section.PointerToRawData, section.SizeOfRawData))
            for section in image.sections
        ]
        libraries = _imports(image)
        return Binary(
            platform=platforms.of_binary(data[:4096]) or "",
            links=tuple(library for library, _ in libraries),
            imports={name: library for library, names in libraries for name in names},
            exports=frozenset(_exports(file, image)),
            constants=tuple(span for name, span in spans if name.startswith(b".rdata")),
        )


def _imports(image: Any) -> list[tuple[str, list[str]]]:
    """Each library's name, in lower case as Windows ignores case, and what is taken from it."""
    address = "Q" if image.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS else "I"
    by_number = 1 << 8 * struct.calcsize(address) - 1
    room = MAX_TABLE  # Rows may share a name or a list, but not so that memory runs out.

    def name(at: int) -> str:
        nonlocal room
        found = names_at(image.get_data(at, _LONGEST_NAME + 1), [0])[0]
        if (room := room - max(len(found), 256)) < 0:
            raise Damaged("its table of imports does not end")
        return found

    def symbols(at: int) -> list[str]:
        return [name(hint + 2) for (hint,) in _rows(image, at, address) if not hint & by_number]

    start = image.OPTIONAL_HEADER.DATA_DIRECTORY[_IMPORTS].VirtualAddress
    return [
        (name(library).lower(), symbols(lookups or addresses))
        for lookups, library, addresses in (_rows(image, start, _DESCRIPTOR) if start else ())
    ]


def _rows(image: Any, at: int, fields: str) -> Iterator[tuple[int, ...]]:
    """The rows of a table that ends with an empty one."""
    row = struct.Struct(f"<{fields}")
    while any(values := row.unpack(image.get_data(at, row.size))):
        yield values
        at += row.size


def _exports(file: File, image: Any) -> list[str]:
    directory = image.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS]
    if not directory.Size:
        return []
    start = directory.VirtualAddress
    table = file.read(image.get_offset_from_rva(start), directory.Size)
    count, pointers = _NAME_COUNT_AND_TABLE.unpack_from(table)
    addresses = struct.unpack_from(f"<{count}I", table, pointers - start) if count else ()
    return names_at(table, (address - start for address in addresses))
