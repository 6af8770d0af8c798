"""The blocks of real torch's memory that a replay follows, and what points at what."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from layout.abi import Struct
from layout.decode.autograd import META, VIEW_META
from layout.decode.snapshot import Region, StorageSnapshot, TensorSnapshot
from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.memory.block import FRESH
from layout.rules.constants import SHAPE_BLOCK
from layout.timeline.tensors import Name
from layout.tracing.real.poller import Poller

SHOWN_DATA = 1024
"""A replay keeps this many bytes of a real tensor's data."""
WHOLE_DATA = 1 << 20
"""So many bytes of data in all are compared whole. Beyond that, only those that are kept."""
LENT_DATA = 16 << 20
"""So many more, of the data that numpy or another process can write with no operator."""
_LONGEST_POLLED = 1 << 16
COUNTED = ("TensorImpl", "StorageImpl", "VersionCounter")
"""These outlive their users here if something else holds them."""

_HIDDEN = (META, VIEW_META)
"""Compared, but not shown: they hold mutexes and strings, whose bytes differ from run to run."""
_PARTS = ("VersionCounter", SHAPE_BLOCK, *_HIDDEN)


@dataclass(eq=False, slots=True)
class Watched:
    number: int
    """0 for a block that is followed but not shown."""
    kind: str
    address: int
    nbytes: int
    struct: Struct | None
    real: bytes
    """As much of it as is compared, as it last was."""
    parts: list[Watched] = field(default_factory=list)
    """What it points at."""
    users: dict[Watched, None] = field(default_factory=dict)
    """What points at it."""
    names: dict[Name, None] = field(default_factory=dict)
    snapshot: TensorSnapshot | None = None
    counters: dict[Watched, None] = field(default_factory=dict)
    """For a storage, the version counters of the tensors that it has had."""
    views: dict[Watched, None] = field(default_factory=dict)
    """For a tensor, those that have had it as their base."""
    parents: tuple[int, ...] = ()
    """For a view, the numbers of the tensors that it was made from, the nearest first."""
    unwritten: NDArray[np.bool_] | None = None
    """For data, which bytes of `real` hold only what malloc left there."""
    is_lent: bool = False
    """For data, whether it is compared whole out of the room for lent data."""
    is_fake: bool = False
    has_ended: bool = False

    def read(self, path: str, data: bytes | None = None) -> int:
        assert self.struct
        return self.struct[path].read(data or self.real)

    def with_unwritten_marked(self, data: bytes, offset: int = 0) -> bytes:
        """Some of its bytes, with `cd` for those that nothing has written."""
        if self.unwritten is None:
            return data
        marks = np.full(len(data), self.unwritten.all())  # The rest is as all that is compared.
        known = self.unwritten[offset : offset + len(data)]
        marks[: len(known)] = known
        return np.where(marks, np.uint8(FRESH), np.frombuffer(data, np.uint8)).tobytes()

    def part(self, kind: str) -> Watched | None:
        return next((part for part in self.parts if part.kind == kind), None)

    @property
    def data(self) -> Watched | None:
        """The block that holds a tensor's elements."""
        storage = self.part("StorageImpl")
        return storage and storage.part("data")


class Watchlist:
    def __init__(self, source: Source, new_number: Callable[[], int]) -> None:
        self.tensors: dict[int, Watched] = {}
        self.storages: dict[int, Watched] = {}
        """Both by address."""
        self.unshown: dict[Watched, None] = {}
        """The blocks that have come, changed or gone since a step last showed them."""
        self.ended: list[Watched] = []
        self._source, self._new_number = source, new_number
        self._poller = Poller[Watched]()
        self._blocks: dict[tuple[int, str, int], Watched] = {}
        self._long: dict[Watched, None] = {}
        self._room, self._lent_room = WHOLE_DATA, LENT_DATA

    def changed(self) -> Iterator[tuple[Watched, bytes | None]]:
        """Each block whose bytes differ, with them, or with None if they are no longer mapped."""
        suspects = (*self._poller.suspects(), *self._long)
        for block in sorted(suspects, key=lambda block: block.number):
            now = self._read(block.address, len(block.real))
            if now != block.real:
                yield block, now

    def add_tensor(self, snapshot: TensorSnapshot) -> Watched:
        """Follow a tensor and its parts, or bring them up to date."""
        tensor = self.tensors[snapshot.address] = self._add(snapshot.regions[0])
        tensor.snapshot = snapshot
        storage = self.add_storage(snapshot.storage) if snapshot.storage else None
        parts = [self._add(r) for r in snapshot.regions if r.kind in _PARTS and "->" not in r.via]
        self.point(tensor, [storage, *parts] if storage else parts)
        if storage and (counter := tensor.part("VersionCounter")):
            storage.counters[counter] = None
        return tensor

    def add_storage(self, snapshot: StorageSnapshot) -> Watched:
        storage, parts = self._add(snapshot.regions[0]), []
        self.storages[storage.address] = storage
        address, nbytes = snapshot.data_ptr, snapshot.nbytes
        if address and isinstance(nbytes, int) and nbytes > 0:
            data = self._blocks.get((address, "data", nbytes))
            if data is None:
                size = nbytes if nbytes <= self._room else min(nbytes, SHOWN_DATA)
                real = self._read(address, size) if snapshot.device == "cpu" else None
                data = self._add(Region("data", "", address, real or b""), nbytes)
                self._room -= len(data.real)
            parts.append(data)
        self.point(storage, parts)
        return storage

    def compare_whole(self, data: Watched) -> bool:
        """Start to compare the rest of some lent data. False if there is no room for it."""
        known = len(data.real)
        if known in (0, data.nbytes):  # That of a GPU is never read.
            return True
        fits = data.nbytes <= self._lent_room
        if not (rest := fits and self._read(data.address + known, data.nbytes - known)):
            return False
        self._poller.remove(data)
        self._room, self._lent_room = self._room + known, self._lent_room - data.nbytes
        data.real, data.is_lent, self._long[data] = data.real + rest, True, None
        if data.unwritten is not None:
            data.unwritten = np.pad(data.unwritten, (0, len(rest)), "edge")
        return True

    def point(self, block: Watched, parts: list[Watched]) -> None:
        """Set the parts that a block points at. A part with no count ends with its last user."""
        old, block.parts = block.parts, parts
        for part in parts:
            part.users[block] = None
        for part in old:
            if part not in parts:
                part.users.pop(block, None)
                if not part.users and part.kind not in COUNTED:
                    self.end(part)

    def end(self, block: Watched) -> None:
        """Stop following a block that has been freed."""
        if block.has_ended:
            return
        block.has_ended, self.unshown[block] = True, None
        del self._blocks[block.address, block.kind, block.nbytes]
        self._poller.remove(block)
        self._long.pop(block, None)
        self.ended.append(block)
        if block.kind == "TensorImpl":
            del self.tensors[block.address]
        elif block.kind == "StorageImpl":
            del self.storages[block.address]
        elif block.is_lent:
            self._lent_room += block.nbytes
        elif block.kind == "data":
            self._room += len(block.real)
        self.point(block, [])
        for counter in block.counters:
            if not counter.users:
                self.end(counter)

    def _add(self, region: Region, nbytes: int = 0) -> Watched:
        kind, address, nbytes = region.kind, region.address, nbytes or len(region.data)
        block = self._blocks.get((address, kind, nbytes))
        if block is None:
            number = 0 if kind in _HIDDEN else self._new_number()
            block = Watched(number, kind, address, nbytes, region.struct, region.data)
            self._blocks[address, kind, nbytes], self.unshown[block] = block, None
            if len(block.real) > _LONGEST_POLLED:
                self._long[block] = None
            elif block.real:
                self._poller.add(block, address, block.real, block.struct is not None)
        return block

    def _read(self, address: int, size: int) -> bytes | None:
        try:
            return self._source.read(address, size)
        except MemoryFault:
            return None
