"""The blocks of real torch's memory that a replay follows, and what points at what."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from layout.abi import Struct
from layout.decode.autograd import META, VIEW_META
from layout.decode.snapshot import Region, StorageSnapshot, TensorSnapshot
from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.memory.block import FRESH
from layout.rules.constants import SHAPE_BLOCK
from layout.timeline.poller import Poller
from layout.timeline.tensors import Name

SHOWN_DATA = 1024
"""A replay keeps this many bytes of a real tensor's data."""
WHOLE_DATA = 1 << 20
"""So many bytes of data in all are compared whole. Beyond that, only those that are kept."""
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
    written: int = sys.maxsize
    """For data, where the bytes start that hold only what malloc left there."""
    is_fake: bool = False
    has_ended: bool = False

    def read(self, path: str, data: bytes | None = None) -> int:
        assert self.struct
        return self.struct[path].read(data or self.real)

    def with_unwritten_marked(self, data: bytes, offset: int = 0) -> bytes:
        """Some of its bytes, with `cd` for those that nothing has written."""
        return data[: max(self.written - offset, 0)].ljust(len(data), bytes([FRESH]))

    def part(self, kind: str) -> Watched | None:
        return next((part for part in self.parts if part.kind == kind), None)

    @property
    def data(self) -> Watched | None:
        """The block that holds a tensor's elements."""
        storage = self.part("StorageImpl")
        return storage and storage.part("data")

    def is_held(self, storages: Collection[int] = ()) -> bool:
        """Whether a variable holds this tensor or storage. `storages` are those held directly."""
        return bool(self.names) or self.address in storages or any(t.names for t in self.users)


class Watchlist:
    def __init__(self, source: Source, new_number: Callable[[], int]) -> None:
        self.tensors: dict[int, Watched] = {}
        """By address."""
        self.unshown: dict[Watched, None] = {}
        """The blocks that have come, changed or gone since a step last showed them."""
        self.ended: list[int] = []
        self._source, self._new_number = source, new_number
        self._poller = Poller[Watched]()
        self._blocks: dict[tuple[int, str, int], Watched] = {}
        self._room = WHOLE_DATA

    def changed(self) -> Iterator[tuple[Watched, bytes | None]]:
        """Each block whose bytes differ, with them, or with None if they are no longer mapped."""
        for block in sorted(self._poller.suspects(), key=lambda block: block.number):
            now = self._read(block.address, len(block.real))
            if now != block.real:
                yield block, now

    def add_tensor(self, snapshot: TensorSnapshot, is_unwritten: bool) -> Watched:
        """Or bring one up to date. `is_unwritten` says that any new data has no values yet."""
        tensor = self.tensors[snapshot.address] = self._add(snapshot.regions[0])
        tensor.snapshot = snapshot
        storage = self.add_storage(snapshot.storage, is_unwritten) if snapshot.storage else None
        parts = [self._add(r) for r in snapshot.regions if r.kind in _PARTS and "->" not in r.via]
        self.point(tensor, [storage, *parts] if storage else parts)
        if storage and (counter := tensor.part("VersionCounter")):
            storage.counters[counter] = None
        return tensor

    def add_storage(self, snapshot: StorageSnapshot, is_unwritten: bool) -> Watched:
        storage, parts = self._add(snapshot.regions[0]), []
        address, nbytes = snapshot.data_ptr, snapshot.nbytes
        if address and isinstance(nbytes, int) and nbytes > 0:
            data = self._blocks.get((address, "data", nbytes))
            if data is None:
                size = nbytes if nbytes <= self._room else min(nbytes, SHOWN_DATA)
                real = self._read(address, size) if snapshot.device == "cpu" else None
                data = self._add(Region("data", "", address, real or b""), nbytes)
                self._room -= len(data.real)
                if is_unwritten:  # Resizing keeps the bytes that there were.
                    old = storage.part("data")
                    data.written = min(old.written, old.nbytes) if old else 0
            parts.append(data)
        self.point(storage, parts)
        return storage

    def point(self, block: Watched, parts: list[Watched]) -> None:
        """A part with no count of its own ends with its last user."""
        old, block.parts = block.parts, parts
        for part in parts:
            part.users[block] = None
        for part in old:
            if part not in parts:
                part.users.pop(block, None)
                if not part.users and part.kind not in COUNTED:
                    self.end(part)

    def end(self, block: Watched) -> None:
        """With data or a storage go its users, unless a name shows that they have moved on."""
        if block.has_ended:
            return
        block.has_ended, self.unshown[block] = True, None
        del self._blocks[block.address, block.kind, block.nbytes]
        self._poller.remove(block)
        self.ended += [block.number] if block.number else []
        if block.kind == "TensorImpl":
            del self.tensors[block.address]
        elif block.kind == "data":
            self._room += len(block.real)
        for user in list(block.users) if block.kind in ("data", "StorageImpl") else ():
            if not user.is_held():
                self.end(user)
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
            if block.real:
                self._poller.add(block, address, block.real, block.struct is not None)
        return block

    def _read(self, address: int, size: int) -> bytes | None:
        try:
            return self._source.read(address, size)
        except MemoryFault:
            return None
