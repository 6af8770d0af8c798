"""Read a macOS library, with macholib's structures. Its `MachO` would hold the whole file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from layout.abi import platforms
from layout.extensions.binaries.binary import Binary, Damaged, File, names_at

_SYMBOL = struct.Struct("<IBxH8x")
_ARM64 = 0x0100000C
_REQUIRED = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_LINKED = (*_REQUIRED, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_LAZY_LOAD_DYLIB)


def read(file: File) -> Binary | None:
    """None for an object file, debugging symbols or anything else that is not loaded."""
    base = _slice(file)
    header = _structure(mach_o.mach_header_64, file, base)
    kinds = (mach_o.MH_DYLIB, mach_o.MH_BUNDLE, mach_o.MH_EXECUTE)
    if header.magic != mach_o.MH_MAGIC_64 or header.filetype not in kinds:
        return None
    linked, soname, constants, table = [], None, [], None
    for kind, at, size in _commands(file, base, header):
        if kind in _LINKED:
            linked.append((kind, _library_name(file, at, size)))
        elif kind == mach_o.LC_ID_DYLIB:
            soname = _library_name(file, at, size)
        elif kind == mach_o.LC_SYMTAB:
            table = _structure(mach_o.symtab_command, file, at)
        elif kind == mach_o.LC_SEGMENT_64:
            constants += [
                file.require(base + section.offset, section.size)
                for section in _sections(file, base, at)
                if section.sectname.startswith(b"__cstring")
            ]
    if table is None:
        raise Damaged("it has no table of symbols")
    imports, exports = _symbols(file, base, table)
    libraries = {ordinal: name for ordinal, (_, name) in enumerate(linked, 1)}
    return Binary(
        platform=platforms.of_binary(file.read(base, 8)) or "",
        links=tuple(name for kind, name in linked if kind in _REQUIRED),
        imports={name: libraries.get(ordinal) for name, ordinal in imports.items()},
        exports=exports,
        soname=soname,
        constants=tuple(constants),
    )


def _structure(kind: Any, file: File, at: int, order: str = "<") -> Any:
    return kind.from_str(file.read(at, sizeof(kind)), _endian_=order)


def _slice(file: File) -> int:
    """Where the library starts. Of a universal one, this is the part for arm64, or the first."""
    header = _structure(mach_o.fat_header, file, 0, ">")
    if header.magic != mach_o.FAT_MAGIC:
        return 0
    first, size = sizeof(mach_o.fat_header), sizeof(mach_o.fat_arch)
    parts = [
        _structure(mach_o.fat_arch, file, first + index * size, ">")
        for index in range(header.nfat_arch)
    ]
    return int(max(parts, key=lambda part: part.cputype == _ARM64).offset)


def _commands(file: File, base: int, header: Any) -> Iterator[tuple[int, int, int]]:
    """Each load command's kind, and the start and size of its body."""
    at, head = base + sizeof(mach_o.mach_header_64), sizeof(mach_o.load_command)
    for _ in range(header.ncmds):
        command = _structure(mach_o.load_command, file, at)
        if command.cmdsize < head:
            raise Damaged("one of its load commands is empty")
        yield command.cmd, at + head, command.cmdsize - head
        at += command.cmdsize


def _library_name(file: File, at: int, size: int) -> str:
    start = _structure(mach_o.dylib_command, file, at).name - sizeof(mach_o.load_command)
    return names_at(file.read(at, size), [start])[0].rpartition("/")[2]


def _sections(file: File, base: int, at: int) -> Iterator[Any]:
    segment = _structure(mach_o.segment_command_64, file, at)
    file.require(base + segment.fileoff, segment.filesize)
    first, size = at + sizeof(mach_o.segment_command_64), sizeof(mach_o.section_64)
    for index in range(segment.nsects):
        yield _structure(mach_o.section_64, file, first + index * size)


def _symbols(file: File, base: int, table: Any) -> tuple[dict[str, int], frozenset[str]]:
    """The imports, each with the number of the library to look in, and the exports."""
    text = file.read(base + table.stroff, table.strsize)
    rows = _SYMBOL.iter_unpack(file.read(base + table.symoff, table.nsyms * _SYMBOL.size))
    flags = mach_o.N_STAB | mach_o.N_PEXT | mach_o.N_EXT
    external = [row for row in rows if row[1] & flags == mach_o.N_EXT]
    imports, exports = {}, set()
    names = names_at(text, (row[0] for row in external))
    for name, (_, kind, description) in zip(names, external, strict=True):
        name = name.removeprefix("_")  # The linker puts one before every name.
        if kind & mach_o.N_TYPE != mach_o.N_UNDF:
            exports.add(name)
        elif not description & mach_o.N_WEAK_REF:
            imports[name] = description >> 8
    return imports, frozenset(exports)
