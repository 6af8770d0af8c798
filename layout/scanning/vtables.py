"""Find the vtables of tensors and of graph nodes, from the target's own RTTI.

Symbols would miss some, such as mkldnn's. But a type_info points at its name and at its base's
type_info, and a vtable points at its type_info, so searching backwards from one class finds all.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np

from layout.abi import classes
from layout.decode.columns import Column
from layout.decode.source import UNNAMED, Source
from layout.errors import LayoutError, MemoryFault
from layout.sources.target import MappedFile, Target

_BLOCK = 2**20
_LARGEST_LIBC10 = 64 * 2**20
_MOST_POINTERS = 16384
_DEEPEST = 8
_MANY_SUBCLASSES = 200
"""So many mark a base as a node's: torch has a class of node for each of its operators."""


@dataclass(frozen=True)
class TargetSource(Source):
    """A target's memory, for the decoder. A class whose library is absent is only unnamed."""

    target: Target = field(kw_only=True)

    def class_name(self, vptr: int) -> str | None:
        name = super().class_name(vptr)
        if name is None and self.target.file_at(vptr):
            try:
                self.read(self.word(self.word(vptr - 8) + 8), 1)
            except MemoryFault as fault:
                return UNNAMED if self.target.file_at(fault.address or 0) else None
        return name


class Vtables:
    """The vptrs that tensors and nodes can have. What limits the search becomes a note."""

    def __init__(self, source: TargetSource) -> None:
        self._source, target = source, source.target
        self._unread: set[str] = set()
        names = _name_addresses(target)
        self._at, self._value, self._before = self._pointers(names)
        tensors = self._vptrs_from({at - 8 for at, _ in self._pointers_to(names)})
        self.tensors: dict[int, str] = {
            vptr: name
            for vptr in tensors
            if (name := source.dynamic_type(vptr)) and name != classes.UNDEFINED_TENSOR
        }
        """The class of each tensor's vptr."""
        if classes.TENSOR not in self.tensors.values():
            raise LayoutError(
                f"cannot find TensorImpl's vtable in {target.name}: its libc10 is damaged, or was "
                "still being loaded"
            )
        self.nodes = self._vptrs_from(set(islice(self._node_type_infos(), 1)))
        if self._unread:
            shown = sorted(self._unread, key=lambda name: ("torch" not in name, name))
            more = f" and {len(shown) - 5} more" if len(shown) > 5 else ""
            target.notes.append(
                "subclasses of TensorImpl were not searched for in libraries that could not be "
                f"read: {', '.join(shown[:5])}{more}"
            )
        if UNNAMED in self.tensors.values():
            uncounted = "" if self.nodes else ", and graph nodes were not counted"
            target.notes.append(
                f"some subclasses of TensorImpl have no name here{uncounted}, as their library was "
                "not found. Put the rest of torch/lib beside libc10.so"
            )

    def _vptrs_from(self, type_infos: set[int]) -> list[int]:
        """The vptrs of these classes, and of all that descend from them."""
        seen, vptrs = set(type_infos), set()
        for _ in range(_DEEPEST):
            derived = set()
            for at, before in self._pointers_to(type_infos):
                if before == 0:  # A vtable: the offset to the object's top, then its type_info.
                    vptrs.add(at + 8)
                elif self._source.target.file_at(before):  # A subclass: its name, then its base.
                    derived.add(at - 16)
                else:  # With several bases, their count comes between the name and the first.
                    derived.add(at - 24)
            type_infos = derived - seen
            seen |= type_infos
        return sorted(vptrs)

    def _node_type_infos(self) -> Iterator[int]:
        """Find Node's type_info above much-used bases, as its name is lost in a huge library."""
        source = self._source
        _, firsts, counts = np.unique(self._value, return_index=True, return_counts=True)
        for slot in self._at[firsts[counts >= _MANY_SUBCLASSES]][:_MOST_POINTERS].tolist():
            with suppress(MemoryFault):
                for _ in range(_DEEPEST):
                    name = source.dynamic_type(slot + 8)
                    if name == classes.GRAPH_NODE:
                        yield source.word(slot)
                    if name in (None, UNNAMED):
                        break
                    slot = source.word(slot) + 16

    def _pointers_to(self, addresses: set[int]) -> Iterator[tuple[int, int]]:
        """Where each word that holds one of the addresses is, and the word before it."""
        wanted = np.array([each for each in addresses if each > 0], np.uint64)
        starts, ends = self._value.searchsorted(wanted), self._value.searchsorted(wanted, "right")
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        rows = list(islice((row for span in spans for row in range(*span)), _MOST_POINTERS))
        return zip(self._at[rows].tolist(), self._before[rows].tolist(), strict=True)

    def _pointers(self, names: set[int]) -> Column:
        """Each word of library data that points at such data or at a name, in order of value.

        The three rows are its address, its value and the word before it.
        """
        mappings = list(_library_data(self._source.target))
        spans = [*((file.start, file.end) for file in mappings), *((at, at + 1) for at in names)]
        starts, ends = np.array([(0, 0), *sorted(spans)], np.uint64).T.copy()
        found, before = [np.empty((3, 0), np.uint64)], bytes(8)
        for start, data in self._blocks(mappings):
            words, before = np.frombuffer(before + data, "<u8", len(data) // 8 + 1), data[-8:]
            near = np.flatnonzero((words[1:] >= starts[1]) & (words[1:] < ends[-1]))
            values = words[1:][near]
            near = near[values < ends[starts.searchsorted(values, "right") - 1]]
            found.append(np.array([8 * near + start, words[1:][near], words[near]], np.uint64))
        table = np.hstack(found)
        return np.asarray(table.take(table[1].argsort(), axis=1))

    def _blocks(self, mappings: list[MappedFile]) -> Iterator[tuple[int, bytes]]:
        target, searched = self._source.target, set()
        for file in mappings:
            with suppress(MemoryFault):
                for start in range(file.start, file.end - 7, _BLOCK):
                    yield start, target.read(start, min(_BLOCK, file.end - start))
                searched.add(file.name)
        self._unread = {file.name for file in mappings} - searched


def _name_addresses(target: Target) -> set[int]:
    name, addresses = classes.mangle(classes.TENSOR).encode() + b"\0", set()
    for file in target.libc10[:16]:
        with suppress(MemoryFault):
            data = target.read(file.start, min(file.end - file.start, _LARGEST_LIBC10))
            addresses |= {
                file.start + match.start() for match in islice(re.finditer(name, data), 16)
            }
    return addresses


def _library_data(target: Target) -> Iterator[MappedFile]:
    """The data of every loaded library: its writable mapping, and the protected one before that."""
    for before, file in pairwise(target.files):
        first, second = target.segment_at(before.start), target.segment_at(file.start)
        if before.path != file.path or before.end > file.start:
            continue
        if second and second.writable and not (first and first.writable):
            # Vtables are in the protected part, if the library was linked to have one.
            is_protected = first and not first.executable and first.end >= before.end
            yield from [before, file] if is_protected else [file]
