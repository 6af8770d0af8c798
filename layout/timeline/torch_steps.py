"""Follow the real tensors of this process, from one statement to the next.

Holding a tensor would change its counts and its lifetime, and even a weak reference makes
`swap_tensors` fail. So this keeps only addresses and copies of bytes, and reads through the kernel,
which is safe where a block has been freed. The price is that malloc may give a freed address to a
new tensor within one statement. `_is_freed` tells the two apart.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import TensorSnapshot
from layout.sources import this_torch
from layout.timeline.names import Observed, differing
from layout.timeline.owners import maybe_older
from layout.timeline.painter import Painter
from layout.timeline.steps import BlockState
from layout.timeline.tensors import Name, tensor_state
from layout.timeline.timeline import Timeline
from layout.timeline.watched import COUNTED, Watched, Watchlist

_IDENTITY = {
    "TensorImpl": ("storage_", "version_counter_", "sizes_and_strides_", "storage_offset_"),
    "StorageImpl": ("data_ptr_.ptr_.data_", "size_bytes_"),
}
"""The fields that tell a struct from its successor at the same address."""

_Changed = Mapping[Watched, bytes | None]


class TorchSteps:
    def __init__(self, timeline: Timeline, real_addresses: bool) -> None:
        self.source = this_torch.source()
        self._timeline, self._painter = timeline, Painter(self.source, real_addresses)
        self._watched = Watchlist(self.source, timeline.new_number)
        self._header = self.source.release.struct("intrusive_ptr_target").size
        self._bound: dict[Name, Watched] = {}
        self._snapshots: dict[int, TensorSnapshot] = {}
        """Those taken at the end of this statement, by address."""

    def observe(
        self,
        bound: Mapping[Name, Any],
        strays: Mapping[int, int],
        storages: Collection[int],
        is_empty: bool,
        seen: Observed,
    ) -> None:
        """Tell `seen` what became of the tensors.

        `bound` has the names that changed, each with its tensor or None. `strays` counts the
        references to those that no name accounts for. `storages` are the addresses of those that
        variables hold. `is_empty` says that new data has no values yet.
        """
        watched, changed = self._watched, dict(self._watched.changed())
        self._snapshots, watched.ended = {}, seen.ended
        for name in bound:
            self._unbind(name, seen)
        stale = self._stale(changed)
        wanted = self._wanted(bound, stale, seen)
        self._end_freed(changed, stale, storages)
        self._accept(changed, is_empty, seen)

        placed = [tensor for tensor in stale if not tensor.has_ended]
        for tensor in placed:
            watched.add_tensor(self._snapshot_at(tensor.address), is_empty)
        known = len(placed)
        for name, address in wanted.items():
            if address not in watched.tensors:
                placed.append(watched.add_tensor(self._snapshot_at(address), is_empty))
            tensor = self._bound[name] = watched.tensors[address]
            tensor.names[name], seen.bound[name] = None, tensor.number
            tensor.is_fake |= type(bound.get(name)).__name__ == "FakeTensor"
        for tensor in placed:  # The list grows by the bases that are new.
            base = _autograd(tensor.snapshot, "base")
            if base and base not in watched.tensors:
                placed.append(watched.add_tensor(self._snapshot_at(base), is_empty))
        for tensor in placed:
            self._describe(tensor, seen)
        if any(map(_has_unknown_storage, placed[known:])):
            all_placed = [self._snapshots[tensor.address] for tensor in placed]
            doubted = maybe_older(self.source, all_placed[known:], all_placed[:known], strays)
            seen.maybe_older.update(watched.tensors[address].number for address in doubted)

    def blocks(self) -> list[BlockState]:
        """The blocks for a step: those that have changed since the last."""
        unshown, self._watched.unshown, states = self._watched.unshown, {}, []
        for block in sorted(unshown, key=lambda block: block.number):
            old = self._timeline.blocks.get(block.number)
            if not block.has_ended and block.number:
                new = self._painter.state(block)
                states += [] if old and old.data == new.data else [new]
            elif old:
                states.append(replace(old, freed=True))
        return states

    def snapshot(self, name: Name) -> TensorSnapshot | None:
        return self._bound[name].snapshot if name in self._bound else None

    def snapshot_of(self, tensor: Any) -> TensorSnapshot:
        """Of any real tensor. One that a name holds is known already."""
        known = self._watched.tensors.get(this_torch.addresses([tensor])[0])
        return (known and known.names and known.snapshot) or this_torch.tensor_snapshot(tensor)

    def is_unwritten(self, name: Name) -> bool:
        data = self._bound[name].data if name in self._bound else None
        return bool(data and not data.written)

    # Which tensors and names are affected

    def _stale(self, changed: _Changed) -> dict[Watched, None]:
        """The tensors to describe again. A change to a count alone is no reason."""
        stale: dict[Watched, None] = {}
        reshaped: set[Watched] = set()
        for block, now in changed.items():
            if block.kind not in COUNTED or not self._only_counts(block, now):
                tensors = dict.fromkeys(_tensors_over(block))
                stale |= tensors
                reshaped.update(() if block.kind in ("data", "VersionCounter") else tensors)
        for tensor in stale:
            # A write leaves the rest of a named tensor's snapshot true, which saves decoding it.
            if tensor.names and tensor.snapshot and tensor not in reshaped:
                counter = tensor.part("VersionCounter")
                version = counter.read("version_", changed.get(counter)) if counter else None
                self._snapshots[tensor.address] = replace(tensor.snapshot, version=version)
        return stale

    def _only_counts(self, block: Watched, now: bytes | None) -> bool:
        return now is not None and now[self._header :] == block.real[self._header :]

    def _wanted(
        self, bound: Mapping[Name, Any], stale: Collection[Watched], seen: Observed
    ) -> dict[Name, int]:
        """The address that each changed name is to have. A gradient is named after its tensor."""
        tensors = {name: tensor for name, tensor in bound.items() if tensor is not None}
        wanted = dict(zip(tensors, this_torch.addresses(list(tensors.values())), strict=True))
        grads = dict.fromkeys(bound, 0)
        for name, address in wanted.items():
            known = self._watched.tensors.get(address)
            if known and known not in stale:
                grads[name] = _autograd(known.snapshot, "grad")
                continue
            if address not in self._snapshots:
                self._snapshots[address] = this_torch.tensor_snapshot(tensors[name])
            grads[name] = _autograd(self._snapshots[address], "grad")
        for tensor in stale:
            for name in tensor.names:
                grads[name] = _autograd(self._snapshot_at(tensor.address), "grad")
        for (depth, scope, path), address in grads.items():
            name = Name(depth, scope, f"{path}.grad")
            if address != (self._bound[name].address if name in self._bound else 0):
                self._unbind(name, seen)
                wanted |= {name: address} if address else {}
        return wanted

    def _unbind(self, name: Name, seen: Observed) -> None:
        if tensor := self._bound.pop(name, None):
            del tensor.names[name]
            seen.bound[name] = None

    def _snapshot_at(self, address: int) -> TensorSnapshot:
        if address not in self._snapshots:
            self._snapshots[address] = decode_tensor(self.source, address)
        return self._snapshots[address]

    # What was freed, and what was written

    def _end_freed(
        self, changed: _Changed, stale: Collection[Watched], storages: Collection[int]
    ) -> None:
        for tensor in stale:  # One that has moved to another storage no longer holds the old.
            old = tensor.part("StorageImpl")
            if old and tensor.names and tensor.read("storage_", changed.get(tensor)) != old.address:
                self._watched.point(tensor, [part for part in tensor.parts if part is not old])
        for block in changed:
            if not block.has_ended and self._is_freed(block, changed, storages):
                self._watched.end(block)

    def _is_freed(self, block: Watched, changed: _Changed, storages: Collection[int]) -> bool:
        """What a name has held all along is alive. For the rest, the bytes have to tell."""
        now = changed[block]
        if block.kind == "data":
            # New values with no new version are those of a new storage at the same addresses,
            # unless numpy has been lent the data.
            return any(
                storage.read("resizable_")
                and not storage.is_held(storages)
                and not any(_is_bumped(counter, changed) for counter in storage.counters)
                for storage in block.users
            )
        if block.kind not in COUNTED:
            return False
        count = self.source.release.strong_count
        if not now or not count.read(now) or block.read("vptr", now) != block.read("vptr"):
            return True
        fields = _IDENTITY.get(block.kind, ())
        differs = any(block.read(path, now) != block.read(path) for path in fields)
        return differs and not block.is_held(storages)

    def _accept(self, changed: _Changed, is_empty: bool, seen: Observed) -> None:
        """Take over the new bytes of the blocks that live on."""
        alive = {block: now for block, now in changed.items() if now and not block.has_ended}
        bumped = (block for block in alive if _is_bumped(block, changed))
        written = [data for counter in bumped for user in counter.users if (data := user.data)]
        for data in dict.fromkeys(written + [block for block in alive if block.kind == "data"]):
            if data.written < data.nbytes and not is_empty:
                # Which bytes differ from what malloc left there is chance.
                seen.written[data.number] = np.ones(len(data.real), bool)
                data.written, self._watched.unshown[data] = data.nbytes, None
            else:
                seen.written[data.number] = differing(data.real, alive.get(data, data.real))
        moved = [b for b in alive if b.kind == "StorageImpl" and not self._only_counts(b, alive[b])]
        for block, now in alive.items():
            block.real, self._watched.unshown[block] = now, None
        for block in moved:
            storage: Any = decode(self.source, "StorageImpl", block.address)
            self._watched.add_storage(storage, is_empty)

    def _describe(self, tensor: Watched, seen: Observed) -> None:
        def number_of(address: int) -> int | None:
            own = (part for part in (*tensor.parts, data) if part and part.address == address)
            block = next(own, None) or self._watched.tensors.get(address)
            return block.number if block else None

        def read(address: int, size: int) -> bytes:
            assert data
            start = address - data.address
            is_kept = 0 <= start <= len(data.real) - size
            real = data.real[start : start + size] if is_kept else self.source.read(address, size)
            return data.with_unwritten_marked(real, start)

        assert tensor.snapshot
        data = tensor.data
        is_partial = data is not None and data.written < data.nbytes
        reader = read if data else self.source.read
        state = tensor_state(tensor.snapshot, reader, number_of, marks_unwritten=is_partial)
        seen.tensors[tensor.number] = replace(state, kind="fake") if tensor.is_fake else state


def _tensors_over(block: Watched) -> Iterator[Watched]:
    if block.kind == "TensorImpl":
        yield block
    for user in block.users:
        yield from _tensors_over(user)


def _has_unknown_storage(fresh: Watched) -> bool:
    """A storage that came into sight with a tensor is numbered after it."""
    storage = fresh.part("StorageImpl")
    return not storage or storage.number > fresh.number


def _is_bumped(block: Watched, changed: _Changed) -> bool:
    """Whether this is a version counter that has gone up."""
    is_counter = block.kind == "VersionCounter"
    return is_counter and block.read("version_", changed.get(block)) > block.read("version_")


def _autograd(snapshot: TensorSnapshot | None, pointer: str) -> int:
    return getattr(snapshot.autograd, pointer) or 0 if snapshot and snapshot.autograd else 0
