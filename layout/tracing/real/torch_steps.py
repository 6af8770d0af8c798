"""Follow the real tensors of this process, from one statement to the next.

Holding a tensor would change its counts and its lifetime, and even a weak reference makes
`swap_tensors` fail. So this keeps only addresses and copies of bytes, and reads through the kernel,
which is safe where a block has been freed. malloc may give a freed address to a new tensor within
one statement, and it is the ledger that tells the two apart.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import TensorSnapshot
from layout.sources import this_torch
from layout.timeline.describe import tensor_state
from layout.timeline.steps import BlockState
from layout.timeline.tensors import Name
from layout.timeline.window import with_window
from layout.tracing.narration.facts import Birth, How, Observed, Source
from layout.tracing.operators.listener import Listener
from layout.tracing.operators.operations import Lineage
from layout.tracing.real import writes
from layout.tracing.real.ledger import Ledger, Page
from layout.tracing.real.painter import Painter
from layout.tracing.real.watched import COUNTED, Watched, Watchlist
from layout.tracing.timeline import Timeline

_SHAPE = ("storage_", "sizes_and_strides_", "storage_offset_")
_Changed = dict[Watched, bytes | None]


class TorchSteps:
    def __init__(self, timeline: Timeline, real_addresses: bool) -> None:
        self.source = this_torch.source()
        self.ledger = Ledger(self.source, self.identify, self.name_of)
        self.listener: Listener | None = None
        """None if this torch's operators cannot be heard."""
        self.too_large: list[int] = []
        """The tensors over lent data that there is no room to compare."""
        self._timeline, self._painter = timeline, Painter(self.source, real_addresses)
        self._watched = Watchlist(self.source, timeline.new_number)
        self._header = self.source.release.struct("intrusive_ptr_target").size
        self._bound: dict[Name, Watched] = {}
        self._snapshots: dict[int, TensorSnapshot] = {}
        """Those taken at the end of this statement, by address."""
        self._lent_lately: set[Watched] = set()

    def observe(
        self, bound: Mapping[Name, int], tensor_at: Callable[[int], Any], since: int, seen: Observed
    ) -> Page:
        """Tell `seen` what became of the tensors.

        `bound` has the names that changed, each with the address of its tensor or 0. `tensor_at`
        gives a tensor that a variable holds. `since` is the last operation before the statement.
        """
        watched, changed = self._watched, dict(self._watched.changed())
        page = self.ledger.turn_page(self.listener.serial if self.listener else 0)
        self._snapshots, numbered = {}, self._timeline.numbered
        for name in bound:
            self._unbind(name, seen)
        parents = {at: self._parents(at, page) for at in bound.values() if at}
        bound = self._end_freed(changed, page, seen) | dict(bound)
        stale = self._stale(changed, page)
        wanted = self._wanted(bound, tensor_at, stale, seen)
        before = self._accept(changed)

        placed = list(stale)
        for tensor in placed:
            watched.add_tensor(self._snapshot_at(tensor.address))
        for name, address in wanted.items():
            if address not in watched.tensors:
                placed.append(watched.add_tensor(self._snapshot_at(address)))
                placed[-1].parents = parents.get(address, ())
                placed[-1].is_fake = type(tensor_at(address)).__name__ == "FakeTensor"
            tensor = self._bound[name] = watched.tensors[address]
            tensor.names[name], seen.bound[name] = None, tensor.number
            seen.parents[tensor.number] = tensor.parents
        for tensor in placed:  # The list grows by the bases that are new.
            if base := _autograd(tensor.snapshot, "base"):
                if base not in watched.tensors:
                    placed.append(watched.add_tensor(self._snapshot_at(base)))
                watched.tensors[base].views[tensor] = None
        writes.report(watched, self.ledger, page, before, numbered, seen)
        for tensor in map(self._bound.__getitem__, wanted):
            seen.births[tensor.number] = self._birth(tensor, since)
        seen.partly_compared.update(data.number for data in self._lent_lately)
        self._lent_lately.clear()
        for tensor in placed:
            self._describe(tensor, seen)
        for block in watched.ended:
            if block.kind == "StorageImpl" and block.address not in page.origins:
                self.ledger.forget(block.address)
        seen.ended += [block.number for block in watched.ended if block.number]
        watched.ended = []
        return page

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

    def names_sharing(self, counter: int) -> list[Name]:
        """The names whose tensors have the version counter at this address."""
        tensors = self._bound.items()
        return [name for name, tensor in tensors if tensor.read("version_counter_") == counter]

    def identify(self, lineage: Lineage) -> Source:
        """Which blocks a tensor and its ancestors are, in the middle of a statement."""
        storage, tensors = self._followed(lineage)
        return Source(
            tuple(tensor.number for tensor in tensors), storage.number if storage else None
        )

    def name_of(self, lineage: Lineage) -> str:
        """The innermost name of a tensor or its nearest ancestor, in the middle of a statement."""
        names = next((tensor.names for tensor in self._followed(lineage)[1] if tensor.names), None)
        return max(names, key=lambda name: name.depth).path if names else ""

    def _followed(self, lineage: Lineage) -> tuple[Watched | None, list[Watched]]:
        page, address = self.ledger.page, lineage.tensor.storage
        storage = self._watched.storages.get(address)
        if not storage or address in page.origins:
            return None, []
        links = (each.tensor.address for each in lineage.ancestry())
        known = (self._watched.tensors.get(at) for at in links if at not in page.new_tensors)
        return storage, [tensor for tensor in known if tensor and storage in tensor.parts]

    def lend(self, lineage: Lineage) -> None:
        """Start to compare data that numpy is about to get, and may write in this statement."""
        storage = self._watched.storages.get(lineage.tensor.storage)
        data = storage.part("data") if storage and self.identify(lineage).storage else None
        if data and len(data.real) < data.nbytes and self._watched.compare_whole(data):
            self._lent_lately.add(data)

    # What was freed

    def _end_freed(self, changed: _Changed, page: Page, seen: Observed) -> dict[Name, int]:
        """Stop following the blocks that were freed.

        Gives the names that now hold a successor of their tensor, at the same address.
        """
        watched = self._watched
        freed = [block for block in changed if self._is_freed(block, changed[block], page)]
        freed += filter(None, map(watched.tensors.get, page.new_tensors))
        freed += filter(None, map(watched.storages.get, page.origins))
        for storage in (block for block in list(freed) if block.kind == "StorageImpl"):
            # A tensor that still points there is a new one, over the storage's successor.
            users = storage.users
            freed += (t for t in users if t.read("storage_", changed.get(t)) == storage.address)
            for tensor in list(users):
                watched.point(tensor, [part for part in tensor.parts if part is not storage])
        successors = {name: block.address for block in freed for name in block.names}
        for name in successors:
            self._unbind(name, seen)
        for block in sorted(freed, key=lambda block: block.number):
            watched.end(block)
        return successors

    def _is_freed(self, block: Watched, now: bytes | None, page: Page) -> bool:
        if block.kind not in COUNTED:
            return False
        count = self.source.release.strong_count
        if not now or not count.read(now) or block.read("vptr", now) != block.read("vptr"):
            return True
        if block.kind != "TensorImpl" or block.names:
            return False
        # Some tensors are made with no operator, as `x.data` is. But none changes without one.
        is_reshaped = any(block.read(path, now) != block.read(path) for path in _SHAPE)
        is_unexplained = is_reshaped and bool(self.listener) and block.address not in page.inputs
        return is_unexplained or block.read("version_counter_", now) != block.read(
            "version_counter_"
        )

    # Which tensors and names are affected

    def _stale(self, changed: _Changed, page: Page) -> dict[Watched, None]:
        """The tensors to describe again. A change to a count alone is no reason."""
        stale: dict[Watched, None] = {}
        reshaped: set[Watched] = set()
        for block, now in changed.items():
            is_counted = block.kind in COUNTED and self._only_counts(block, now)
            if not (block.has_ended or is_counted):
                tensors = dict.fromkeys(_tensors_over(block))
                if block.kind not in ("data", "VersionCounter"):
                    # Whether a view requires grad is read from its base.
                    tensors |= {v: None for t in tensors for v in t.views if not v.has_ended}
                    reshaped.update(tensors)
                stale |= tensors
        for storage in filter(None, map(self._watched.storages.get, page.writes)):
            stale |= dict.fromkeys(_tensors_over(storage.part("data") or storage))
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
        self,
        bound: Mapping[Name, int],
        tensor_at: Callable[[int], Any],
        stale: Collection[Watched],
        seen: Observed,
    ) -> dict[Name, int]:
        """The address that each changed name is to have. A gradient is named after its tensor."""
        wanted = {name: address for name, address in bound.items() if address}
        grads = dict.fromkeys(bound, 0)
        for name, address in list(wanted.items()):
            known, tensor = self._watched.tensors.get(address), tensor_at(address)
            if known and known not in stale:
                grads[name] = _autograd(known.snapshot, "grad")
            elif tensor is None:  # It was a gradient, and its tensor will say if it still is.
                del wanted[name]
            else:
                if address not in self._snapshots:
                    self._snapshots[address] = this_torch.tensor_snapshot(tensor)
                grads[name] = _autograd(self._snapshots[address], "grad")
        for tensor in stale:
            for name in tensor.names:
                grads[name] = _autograd(self._snapshot_at(tensor.address), "grad")
        for depth, scope, path in bound:
            owner = Name(depth, scope, path.removesuffix(".grad"))
            if owner in self._bound and owner not in grads:
                grads[owner] = _autograd(self._bound[owner].snapshot, "grad")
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

    def _accept(self, changed: _Changed) -> dict[Watched, bytes]:
        """Take over the new bytes of the blocks that live on. Gives the old ones of the data."""
        alive = {block: now for block, now in changed.items() if now and not block.has_ended}
        before = {block: block.real for block in alive if block.kind == "data"}
        moved = [b for b in alive if b.kind == "StorageImpl" and not self._only_counts(b, alive[b])]
        for block, now in alive.items():
            block.real, self._watched.unshown[block] = now, None
        for block in moved:
            storage: Any = decode(self.source, "StorageImpl", block.address)
            self._watched.add_storage(storage)
        return before

    # Where a tensor came from

    def _parents(self, address: int, page: Page) -> tuple[int, ...]:
        """The followed tensors that the one at an address was made from as a view."""
        if not self.listener:
            return ()
        _, *ancestors = self.listener.lineage_at(address).ancestry()
        older = (each.tensor for each in ancestors if each.serial <= page.serial)
        known = ((self._watched.tensors.get(each.address), each.storage) for each in older)
        return tuple(t.number for t, storage in known if t and t.read("storage_") == storage)

    def _birth(self, tensor: Watched, since: int) -> Birth | None:
        assert tensor.snapshot
        storage = tensor.snapshot.storage
        if not (storage and (origin := self.ledger.origin_of(storage))):
            # A sparse tensor has no storage, and a fake one's has no size.
            made = self.listener and self.listener.lineage_at(tensor.address)
            is_new = made and made.serial > since and not (made.parent or tensor.data)
            return Birth(How.COMPUTED, made.operator) if made and is_new else None
        self.ledger.hand_over(storage.address)
        about = origin.how, origin.operator, origin.place, origin.serial <= since, origin.copy
        return Birth(*about, origin.lost_channels_last, origin.was_written)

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
        is_partial = data is not None and data.unwritten is not None
        reader = read if data else self.source.read
        state = tensor_state(tensor.snapshot, reader, number_of, marks_unwritten=is_partial)
        if data:
            filled = (w.elements for w in seen.writes.get(data.number, ()) if not w.is_selective)
            differences = seen.differences.get(data.number)
            state = with_window(state, tensor.snapshot, reader, differences, filled)
        seen.tensors[tensor.number] = replace(state, kind="fake") if tensor.is_fake else state
        is_lent = not state.is_resizable or (state.is_borrowed and not state.is_copy_on_write)
        if data and is_lent and not self._watched.compare_whole(data):
            self.too_large.append(tensor.number)


def _tensors_over(block: Watched) -> Iterator[Watched]:
    if block.kind == "TensorImpl":
        yield block
    for user in block.users:
        yield from _tensors_over(user)


def _autograd(snapshot: TensorSnapshot | None, pointer: str) -> int:
    return getattr(snapshot.autograd, pointer) or 0 if snapshot and snapshot.autograd else 0
