"""Read a Linux library. pyelftools parses its headers."""

from __future__ import annotations

import struct
from typing import Any

from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_ST_INFO_BIND

from layout.abi import platforms
from layout.extensions.binaries.binary import Binary, Damaged, File, names_at

# pyelftools would take seconds over torch's 100,000 symbols, so the rows are unpacked in bulk.
_SYMBOL = {64: "IBxH16x", 32: "I8xBxH"}
_DYNAMIC_ENTRY = {64: "qQ", 32: "iI"}
_LOCAL, _GLOBAL = ENUM_ST_INFO_BIND["STB_LOCAL"], ENUM_ST_INFO_BIND["STB_GLOBAL"]


def read(file: File) -> Binary | None:
    """None for an object file, a core file or anything else that is not linked dynamically."""
    header = ELFFile(file.stream)
    if header["e_type"] not in ("ET_DYN", "ET_EXEC"):
        return None
    sections = _sections(file, header)
    by_type = {section["sh_type"]: section for section in sections}
    if "SHT_DYNAMIC" not in by_type or "SHT_DYNSYM" not in by_type:
        return None

    def content(section: Any) -> bytes:
        return file.read(section["sh_offset"], section["sh_size"])

    def rows(kind: str, formats: dict[int, str]) -> list[tuple[int, ...]]:
        order = "<" if header.little_endian else ">"
        return list(struct.iter_unpack(order + formats[header.elfclass], content(by_type[kind])))

    def tagged(*tags: str) -> list[str]:
        wanted = [ENUM_D_TAG_COMMON[tag] for tag in tags]
        return names_at(names, (value for tag, value in entries if tag in wanted))

    names = content(sections[by_type["SHT_DYNSYM"]["sh_link"]])
    symbols, entries = rows("SHT_DYNSYM", _SYMBOL), rows("SHT_DYNAMIC", _DYNAMIC_ENTRY)
    # A weak symbol may stay undefined, so it is no import.
    imports = (name for name, info, section in symbols if not section and info >> 4 == _GLOBAL)
    exports = (name for name, info, section in symbols if section and info >> 4 != _LOCAL)
    titles = content(sections[header["e_shstrndx"]])
    return Binary(
        platform=platforms.of_binary(file.read(0, 64)) or "",
        links=tuple(name.rpartition("/")[2] for name in tagged("DT_NEEDED")),
        imports=dict.fromkeys(names_at(names, imports)),
        exports=frozenset(names_at(names, exports)),
        soname=next(iter(tagged("DT_SONAME")), None),
        search_path=tuple(
            folder for path in tagged("DT_RPATH", "DT_RUNPATH") for folder in path.split(":")
        ),
        constants=tuple(
            file.require(section["sh_offset"], section["sh_size"])
            for section in sections
            if titles.startswith((b".rodata", b".lrodata"), section["sh_name"])
        ),
    )


def _sections(file: File, header: ELFFile) -> list[Any]:
    """The sections' headers. `iter_sections` would also parse each hash table, which is slow."""
    start, count, size = header["e_shoff"], header["e_shnum"], header["e_shentsize"]
    if not count:
        raise Damaged("its section headers have been removed")
    file.require(start, count * size)
    sections = [
        struct_parse(header.structs.Elf_Shdr, file.stream, start + index * size)
        for index in range(count)
    ]
    for section in sections:
        if section["sh_type"] != "SHT_NOBITS":
            file.require(section["sh_offset"], section["sh_size"])
    return sections
