"""Follow the real tensors of this process, from one statement to the next.

Holding a tensor would change its counts and its lifetime, and even a weak reference makes
`swap_tensors` fail. So this keeps only addresses and copies of bytes, and reads through the kernel,
which is safe where a block has been freed. What it costs is that malloc may give a freed address
to a new tensor within one statement: `_replaced` tells the two apart.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layout.decode.autograd import META, VIEW_META
from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import Region, StorageSnapshot, TensorSnapshot
from layout.errors import MemoryFault
from layout.rules.constants import SHAPE_BLOCK
from layout.sources import this_torch
from layout.timeline.names import Name, Observed, differing
from layout.timeline.poller import Poller
from layout.timeline.steps import BlockState
from layout.timeline.tensors import tensor_state
from layout.timeline.timeline import Timeline
from layout.timeline.watched import SHOWN_DATA, Painter, Watched

WHOLE_DATA = 1 << 20
"""So many bytes of data in all are compared whole. Beyond that, a storage's first bytes are."""

_IDENTITY = {
    "TensorImpl": ("storage_", "version_counter_", "sizes_and_strides_", "storage_offset_"),
    "StorageImpl": ("data_ptr_.ptr_.data_", "size_bytes_"),
    "VersionCounter": (),
}
"""The counted structs, and the fields that tell one from its successor at the same address."""
_HIDDEN = (META, VIEW_META)
"""Compared, but not shown: they hold mutexes and strings, whose bytes differ from run to run."""


class TorchSteps:
    def __init__(self, timeline: Timeline, real_addresses: bool) -> None:
        self.source = this_torch.source()
        self._timeline, self._painter = timeline, Painter(self.source, real_addresses)
        self._header = self.source.release.struct("intrusive_ptr_target").size
        self._poller = Poller[Watched]()
        self._blocks: dict[tuple[int, str, int], Watched] = {}
        self._tensors: dict[int, Watched] = {}
        """By address."""
        self._bound: dict[Name, Watched] = {}
        self._room = WHOLE_DATA
        self._before = 0
        """Blocks with higher numbers than this are the running statement's."""
        self._is_unwritten = False
        self._unshown: dict[Watched, None] = {}
        """The blocks that have changed since `blocks` was last called."""

    def observe(
        self,
        bound: Mapping[Name, Any],
        storages: Collection[int],
        is_unwritten: bool,
        seen: Observed,
    ) -> None:
        """Tell `seen` what became of the tensors.

        `bound` has the names that changed, each with its tensor or None. `storages` are the
        addresses of those that variables hold, and `is_unwritten` says that new data has no values.
        """
        changed, self._before = dict(self._changed()), self._timeline.numbered
        self._is_unwritten = is_unwritten
        for name in bound:
            self._unbind(name, seen)
        snapshots: dict[int, TensorSnapshot] = {}
        stale = dict.fromkeys(
            t for block, now in changed.items() for t in self._affected(block, now)
        )
        wanted = self._wanted(bound, stale, snapshots, seen)
        for block, now in changed.items():
            if not block.has_ended and self._replaced(block, now, changed, storages):
                self._end(block, seen)
        for block, now in changed.items():
            if now and not block.has_ended:
                self._accept(block, now, seen)

        placed = [t for t in stale if not t.has_ended]
        for tensor in placed:
            snapshot = snapshots.get(tensor.address) or decode_tensor(self.source, tensor.address)
            self._place(snapshot, seen)
        for name, address in wanted.items():
            if address in self._tensors:
                tensor = self._tensors[address]
            else:
                snapshot = snapshots.get(address) or decode_tensor(self.source, address)
                placed.append(tensor := self._place(snapshot, seen))
            self._bound[name], tensor.names[name], seen.bound[name] = tensor, None, tensor.number
        for tensor in placed:  # The list grows by the bases that are new.
            base = _autograd(tensor.snapshot, "base")
            if base and base not in self._tensors:
                placed.append(self._place(decode_tensor(self.source, base), seen))
        for tensor in placed:
            self._describe(tensor, bound, seen)

    def blocks(self) -> list[BlockState]:
        """The blocks for a step: those that have changed since the last."""
        unshown, self._unshown, before = self._unshown, {}, self._timeline.blocks
        states = []
        for block in sorted(unshown, key=lambda block: block.number):
            old = before.get(block.number)
            if not block.has_ended and block.number:
                new = self._painter.state(block)
                states += [new] if not old or (new.data, new.shape) != (old.data, old.shape) else []
            elif old:
                states.append(replace(old, freed=True))
        return states

    def snapshot(self, name: Name) -> TensorSnapshot | None:
        return self._bound[name].snapshot if name in self._bound else None

    def snapshot_of(self, tensor: Any) -> TensorSnapshot:
        """Of any real tensor. One that a name holds is known already."""
        known = self._tensors.get(this_torch.addresses([tensor])[0])
        return (known and known.names and known.snapshot) or this_torch.tensor_snapshot(tensor)

    def is_unwritten(self, name: Name) -> bool:
        data = _data_of(self._bound[name]) if name in self._bound else None
        return bool(data and not data.written)

    # What changed

    def _changed(self) -> Iterator[tuple[Watched, bytes | None]]:
        """Each with its bytes, or None if they are no longer mapped."""
        for block in sorted(self._poller.suspects(), key=lambda block: block.number):
            now = self._read(block.address, len(block.real))
            if now != block.real:
                yield block, now

    def _affected(self, block: Watched, now: bytes | None) -> Iterator[Watched]:
        """The tensors that must be decoded again. A count alone is no reason."""
        if block.kind in _IDENTITY and now and now[self._header :] == block.real[self._header :]:
            return
        if block.kind == "TensorImpl":
            yield block
        for user in block.users:
            yield from self._affected(user, None)

    def _wanted(
        self,
        bound: Mapping[Name, Any],
        stale: Collection[Watched],
        snapshots: dict[int, TensorSnapshot],
        seen: Observed,
    ) -> dict[Name, int]:
        """The address that each changed name is to have. A gradient is named after its tensor."""
        tensors = {name: tensor for name, tensor in bound.items() if tensor is not None}
        wanted = dict(zip(tensors, this_torch.addresses(list(tensors.values())), strict=True))
        grads = dict.fromkeys(bound, 0)
        for name, address in wanted.items():
            known = self._tensors.get(address)
            if known and known.snapshot and known not in stale:
                snapshots[address] = known.snapshot
            elif address not in snapshots:
                snapshots[address] = this_torch.tensor_snapshot(tensors[name])
            grads[name] = _autograd(snapshots[address], "grad")
        for tensor in stale:
            if tensor.names:
                if tensor.address not in snapshots:
                    snapshots[tensor.address] = decode_tensor(self.source, tensor.address)
                grads |= dict.fromkeys(tensor.names, _autograd(snapshots[tensor.address], "grad"))
        for (depth, scope, path), address in grads.items():
            name = depth, scope, f"{path}.grad"
            if address != (self._bound[name].address if name in self._bound else 0):
                self._unbind(name, seen)
                wanted |= {name: address} if address else {}
        return wanted

    def _replaced(
        self,
        block: Watched,
        now: bytes | None,
        changed: Mapping[Watched, bytes | None],
        storages: Collection[int],
    ) -> bool:
        """Whether a block was freed. One that a name has held all along cannot have been."""
        if block.kind == "data":
            for storage in list(block.users):
                # New values with no new version are those of a new storage at the same addresses.
                counted = (
                    c.read("version_", changed.get(c)) > c.read("version_")
                    for c in storage.counters
                )
                is_own = storage.read("resizable_") and not any(counted)
                if is_own and not _is_held(storage, storages):
                    return True
            return False
        if block.kind not in _IDENTITY:
            return False
        count = self.source.release.strong_count
        if not now or not count.read(now) or block.read("vptr", now) != block.read("vptr"):
            return True
        differs = any(block.read(path, now) != block.read(path) for path in _IDENTITY[block.kind])
        return differs and not _is_held(block, storages)

    def _accept(self, block: Watched, now: bytes, seen: Observed) -> None:
        if block.kind == "data":
            self._note_write(block, now, seen)
        elif block.kind == "VersionCounter" and block.read("version_", now) != block.read(
            "version_"
        ):
            for data in filter(None, map(_data_of, block.users)):
                if data.number not in seen.written and not data.has_ended:
                    self._note_write(data, self._read(data.address, len(data.real)), seen)
        is_moved = block.kind == "StorageImpl" and now[self._header :] != block.real[self._header :]
        block.real, self._unshown[block] = now, None
        if is_moved:
            storage: Any = decode(self.source, "StorageImpl", block.address)
            self._place_storage(storage, seen)

    def _note_write(self, data: Watched, now: bytes | None, seen: Observed) -> None:
        if data.number > self._before:
            return
        if data.written < data.nbytes:  # Which bytes differ from what malloc left is chance.
            seen.written[data.number] = np.ones(len(data.real), bool)
            data.written, self._unshown[data] = data.nbytes, None
        elif now and data.number not in seen.written:
            seen.written[data.number] = differing(data.real, now)

    # Keeping track

    def _place(self, snapshot: TensorSnapshot, seen: Observed) -> Watched:
        tensor = self._tensors[snapshot.address] = self._follow(snapshot.regions[0])
        tensor.snapshot = snapshot
        storage = snapshot.storage and self._place_storage(snapshot.storage, seen)
        kinds = ("VersionCounter", SHAPE_BLOCK, *_HIDDEN)
        parts = [self._follow(r) for r in snapshot.regions if r.kind in kinds and "->" not in r.via]
        self._point(tensor, [storage, *parts] if storage else parts, seen)
        if storage and (counter := tensor.part("VersionCounter")):
            storage.counters[counter] = None
        return tensor

    def _place_storage(self, snapshot: StorageSnapshot, seen: Observed) -> Watched:
        storage, parts = self._follow(snapshot.regions[0]), []
        address, nbytes = snapshot.data_ptr, snapshot.nbytes
        if address and isinstance(nbytes, int) and nbytes > 0:
            data = self._blocks.get((address, "data", nbytes))
            if data is None:
                size = nbytes if nbytes <= self._room else min(nbytes, SHOWN_DATA)
                real = self._read(address, size) if snapshot.device == "cpu" else None
                data = self._follow(Region("data", "", address, real or b""), nbytes)
                self._room -= len(data.real)
                if self._is_unwritten:  # Resizing keeps the bytes that there were.
                    old = storage.part("data")
                    data.written = min(old.written, old.nbytes) if old else 0
            parts.append(data)
        self._point(storage, parts, seen)
        return storage

    def _follow(self, region: Region, nbytes: int = 0) -> Watched:
        kind, address, nbytes = region.kind, region.address, nbytes or len(region.data)
        block = self._blocks.get((address, kind, nbytes))
        if block is None:
            number = 0 if kind in _HIDDEN else self._timeline.new_number()
            block = Watched(number, kind, address, nbytes, region.struct, region.data)
            self._blocks[address, kind, nbytes], self._unshown[block] = block, None
            if block.real:
                self._poller.add(block, address, block.real, block.struct is not None)
        return block

    def _point(self, block: Watched, parts: list[Watched], seen: Observed) -> None:
        """A part with no count of its own ends with its last user."""
        old, block.parts = block.parts, parts
        for part in parts:
            part.users[block] = None
        for part in old:
            if part not in parts:
                part.users.pop(block, None)
                if not part.users and part.kind not in _IDENTITY:
                    self._end(part, seen)

    def _end(self, block: Watched, seen: Observed) -> None:
        if block.has_ended:
            return
        block.has_ended, self._unshown[block] = True, None
        del self._blocks[block.address, block.kind, block.nbytes]
        self._poller.remove(block)
        seen.ended += [block.number] if block.number else []
        if block.kind == "TensorImpl":
            del self._tensors[block.address]
        elif block.kind == "data":
            self._room += len(block.real)
        for user in list(block.users) if block.kind in ("data", "StorageImpl") else ():
            if not _is_held(user, ()):
                self._end(user, seen)
        self._point(block, [], seen)
        for counter in block.counters:
            if not counter.users:
                self._end(counter, seen)

    def _unbind(self, name: Name, seen: Observed) -> None:
        if tensor := self._bound.pop(name, None):
            del tensor.names[name]
            seen.bound[name] = None

    def _describe(self, tensor: Watched, bound: Mapping[Name, Any], seen: Observed) -> None:
        def number_of(address: int) -> int | None:
            known = (
                part for part in (tensor, *tensor.parts, data) if part and part.address == address
            )
            block = next(known, None) or self._tensors.get(address)
            return block.number if block else None

        def read(address: int, size: int) -> bytes:
            real = self.source.read(address, size)
            return data.without_chance(real, address - data.address) if data else real

        assert tensor.snapshot
        data = _data_of(tensor)
        is_partial = data is not None and data.written < data.nbytes
        state = tensor_state(tensor.snapshot, read, number_of, marks_unwritten=is_partial)
        tensor.is_fake |= any(type(bound.get(n)).__name__ == "FakeTensor" for n in tensor.names)
        if tensor.is_fake:
            state = replace(state, kind="fake")
        seen.tensors[tensor.number] = state

    def _read(self, address: int, size: int) -> bytes | None:
        try:
            return self.source.read(address, size)
        except MemoryFault:
            return None


def _is_held(block: Watched, storages: Collection[int]) -> bool:
    """Whether a variable has held this tensor or storage throughout the statement."""
    return bool(block.names) or block.address in storages or any(t.names for t in block.users)


def _data_of(tensor: Watched) -> Watched | None:
    storage = tensor.part("StorageImpl")
    return storage and storage.part("data")


def _autograd(snapshot: TensorSnapshot | None, pointer: str) -> int:
    return (snapshot and snapshot.autograd and getattr(snapshot.autograd, pointer)) or 0
