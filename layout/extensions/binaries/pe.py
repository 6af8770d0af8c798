"""Read a Windows library. pefile parses its headers and its imports."""

from __future__ import annotations

import mmap
import struct
from typing import Any

import pefile

from layout.abi import platforms
from layout.extensions.binaries.binary import Binary, Damaged, File, names_at

_EXPORTS, _IMPORTS = 0, 1
_NAME_COUNT_AND_TABLE = struct.Struct("<24xI4xI4x")
_LONGEST_NAME = 4096
"""MSVC replaces a longer name with its hash. pefile alone would cut each at 512 characters."""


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
    image.parse_data_directories([_IMPORTS])
    entries = getattr(image, "DIRECTORY_ENTRY_IMPORT", [])
    if image.OPTIONAL_HEADER.DATA_DIRECTORY[_IMPORTS].Size and not entries:
        raise Damaged("its table of imports cannot be read")

    def whole_name(symbol: Any) -> str:
        name = image.get_string_at_rva(symbol.hint_name_table_rva + 2, _LONGEST_NAME)
        return str(name.decode("latin-1"))

    return [
        (
            entry.dll.decode("latin-1").lower(),
            [whole_name(symbol) for symbol in entry.imports if not symbol.import_by_ordinal],
        )
        for entry in entries
    ]


def _exports(file: File, image: Any) -> list[str]:
    """Read in bulk, since pefile gives up on a table as large as torch's."""
    directory = image.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS]
    if not directory.Size:
        return []
    start = directory.VirtualAddress
    table = file.read(image.get_offset_from_rva(start), directory.Size)
    count, pointers = _NAME_COUNT_AND_TABLE.unpack_from(table)
    addresses = struct.unpack_from(f"<{count}I", table, pointers - start) if count else ()
    return names_at(table, (address - start for address in addresses))
