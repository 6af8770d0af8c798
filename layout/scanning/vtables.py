"""Find the vtable of TensorImpl and of each subclass, from the target's own RTTI.

Symbols would miss some, such as mkldnn's. But a type_info points at its name and at its base's
type_info, and a vtable points at its type_info, so searching backwards from one name finds all.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np

from layout.abi import classes
from layout.decode.objects import decode_tensor
from layout.decode.snapshot import TensorSnapshot
from layout.decode.source import UNNAMED, Source
from layout.errors import LayoutError, MemoryFault
from layout.sources.target import MappedFile, Target

_BLOCK = 2**20
_LARGEST_LIBC10 = 64 * 2**20
_MOST_POINTERS = 4096
_DEEPEST = 8


@dataclass(frozen=True)
class TargetSource(Source):
    """A core leaves type names to the libraries' files. One that is absent is no fault of its."""

    target: Target = field(kw_only=True)

    def class_name(self, vptr: int) -> str | None:
        name = super().class_name(vptr)
        if name is None and self.target.file_at(vptr):
            try:
                self.read(self.word(self.word(vptr - 8) + 8), 1)
            except MemoryFault as fault:
                return UNNAMED if self.target.file_at(fault.address or 0) else None
        return name

    def tensor(self, address: int) -> TensorSnapshot:
        return decode_tensor(self, address)


def tensor_vtables(source: TargetSource) -> dict[int, str]:
    """The class of each vptr that a tensor can have. Adds a note of libraries left unsearched."""
    target = source.target
    search = _LibraryData(target)
    found = {at - 8 for at, _ in search.pointers_to(_name_addresses(target))}
    seen, vptrs = set(found), set()
    for _ in range(_DEEPEST):
        derived = set()
        for at, before in search.pointers_to(found):
            if before == 0:  # A vtable: the offset to the object's top, then its type_info.
                vptrs.add(at + 8)
            elif target.file_at(before):  # The type_info of a subclass: its name, then its base.
                derived.add(at - 16)
            else:  # With several bases, their count comes between the name and the first.
                derived.add(at - 24)
        found = derived - seen
        seen |= found
    names = {vptr: source.dynamic_type(vptr) for vptr in sorted(vptrs)}
    if classes.TENSOR not in names.values():
        raise LayoutError(
            f"cannot find TensorImpl's vtable in {target.name}: its libc10 is damaged, or was "
            "still being loaded"
        )
    if search.unread:
        shown = sorted(search.unread, key=lambda name: ("torch" not in name, name))
        more = f" and {len(shown) - 5} more" if len(shown) > 5 else ""
        target.notes.append(
            "subclasses of TensorImpl were not searched for in libraries that could not be read: "
            f"{', '.join(shown[:5])}{more}"
        )
    if UNNAMED in names.values():
        target.notes.append(
            "some subclasses of TensorImpl have no name here, as their library was not found. "
            "Put the rest of torch/lib beside libc10.so"
        )
    return {
        vptr: name for vptr, name in names.items() if name not in (None, classes.UNDEFINED_TENSOR)
    }


def _name_addresses(target: Target) -> set[int]:
    name, addresses = classes.mangle(classes.TENSOR).encode() + b"\0", set()
    for file in target.libc10[:16]:
        with suppress(MemoryFault):
            data = target.read(file.start, min(file.end - file.start, _LARGEST_LIBC10))
            addresses |= {
                file.start + match.start() for match in islice(re.finditer(name, data), 16)
            }
    return addresses


class _LibraryData:
    """The data of every loaded library: its writable mapping, and the protected one before that."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._mappings: list[MappedFile] = []
        self.unread: set[str] = set()
        for before, file in pairwise(target.files):
            first, second = target.segment_at(before.start), target.segment_at(file.start)
            if before.path != file.path or before.end > file.start:
                continue
            if second and second.writable and not (first and first.writable):
                # Vtables are in the protected part, if the library was linked to have one.
                is_protected = first and not first.executable and first.end >= before.end
                self._mappings += [before, file] if is_protected else [file]

    def pointers_to(self, addresses: set[int]) -> list[tuple[int, int]]:
        """Where each word that holds one of the addresses is, and the word before it."""
        wanted = np.array(sorted(each for each in addresses if each > 0), np.uint64)
        found: list[tuple[int, int]] = []
        for start, data in self._blocks() if len(wanted) else ():
            words = np.frombuffer(data, "<u8", len(data) // 8)
            near = np.flatnonzero((words >= wanted[0]) & (words <= wanted[-1]))
            near = near[wanted[np.searchsorted(wanted, words[near])] == words[near]]
            for i in near[: _MOST_POINTERS - len(found)].tolist():
                with suppress(MemoryFault):
                    at = start + 8 * i
                    found.append((at, struct.unpack("<Q", self._target.read(at - 8, 8))[0]))
        return found

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        searched = set()
        for file in self._mappings:
            with suppress(MemoryFault):
                for start in range(file.start, file.end, _BLOCK):
                    yield start, self._target.read(start, min(_BLOCK, file.end - start))
                searched.add(file.name)
        self.unread = {file.name for file in self._mappings} - searched
