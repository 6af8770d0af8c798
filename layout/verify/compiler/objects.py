"""Get at the DWARF in what a compiler wrote: an ELF library, or a Mach-O object for macOS."""

from __future__ import annotations

import inspect
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.elf.elffile import ELFFile

from layout.abi import platforms

_HEADER = struct.Struct("<16xI12x")
"""A Mach-O header, of which only the number of load commands is read."""
_COMMAND = struct.Struct("<II")
_SEGMENT = struct.Struct("<64xI4x")
"""A segment's load command, of which only the number of sections is read."""
_SECTION = struct.Struct("<16s24xQI28x")
_LC_SEGMENT_64 = 0x19


def compilation_units(binary: Path) -> Iterator[Any]:
    data = binary.read_bytes()
    if platforms.of_binary(data) == "macos-arm64":
        info = _from_sections(dict(_mach_o_sections(data)))
    else:
        info = ELFFile(io.BytesIO(data)).get_dwarf_info()
    return info.iter_CUs() if info.has_debug_info else iter(())


def _mach_o_sections(data: bytes) -> Iterator[tuple[str, bytes]]:
    (commands,), at = _HEADER.unpack_from(data), _HEADER.size
    for _ in range(commands):
        kind, length = _COMMAND.unpack_from(data, at)
        sections = _SEGMENT.unpack_from(data, at)[0] if kind == _LC_SEGMENT_64 else 0
        for number in range(sections):
            place = at + _SEGMENT.size + number * _SECTION.size
            name, size, offset = _SECTION.unpack_from(data, place)
            yield name.strip(b"_\0").decode("latin-1"), data[offset : offset + size]
        at += length


def _from_sections(sections: dict[str, bytes]) -> DWARFInfo:
    # DWARFInfo wants an argument for every section that it knows of, and each version knows more.
    arguments: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    arguments["config"] = DwarfConfig(True, "AArch64", 8)
    for name, data in sections.items():
        if f"{name}_sec" in arguments:
            arguments[f"{name}_sec"] = DebugSectionDescriptor(
                io.BytesIO(data), name, 0, len(data), 0
            )
    return DWARFInfo(**arguments)
