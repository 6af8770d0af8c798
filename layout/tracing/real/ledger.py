"""Keep what the operators did to storages, until a statement ends and asks."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from layout.decode.snapshot import StorageSnapshot
from layout.decode.source import Source as Memory
from layout.errors import MemoryFault
from layout.timeline.copies import Place
from layout.tracing.narration.facts import Copied, How, Source
from layout.tracing.operators.copying import Copying, spoken
from layout.tracing.operators.operands import Operand
from layout.tracing.operators.operations import Lineage, Operation, Write
from layout.tracing.operators.schemas import RESHAPING
from layout.tracing.real.poller import Poller
from layout.tracing.real.watched import SHOWN_DATA

_EMPTY = frozenset(
    ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
)
_COPIES_KEPT = 64
_REGIONS_KEPT = 64
_BUMPS_KEPT = 64


@dataclass(slots=True, eq=False)
class Origin:
    """The operation that made a storage."""

    how: How
    operator: str
    place: Place | None
    serial: int
    tensor: Operand
    """The first one over it, or the last that resized it."""
    copy: Copied | None = None
    lost_channels_last: bool = False
    is_unwritten: bool = False
    was_written: bool = False
    """Whether anything has written to it since it was made."""
    unread_write: str = ""
    """The operator that last wrote to it, unless another has read it since."""


class Bump(NamedTuple):
    """An operation that raised a version counter."""

    versions: range
    serial: int
    operator: str
    place: Place | None
    layer: str
    name: str
    """That of the written tensor at the time, or of what it is a view of. Empty if it had none."""


class Unwritten(NamedTuple):
    """Data that was allocated, from byte `start` on, and left as malloc gave it."""

    start: int
    head: bytes
    """How its first bytes were then."""


@dataclass
class Page:
    """What has happened since a statement last asked. Tensors and storages go by address."""

    serial: int
    """That of the last operation before it."""
    new_tensors: set[int] = field(default_factory=set)
    origins: dict[int, Origin] = field(default_factory=dict)
    """Of the new storages."""
    inputs: set[int] = field(default_factory=set)
    writes: dict[int, dict[Operand, tuple[str, bool]]] = field(default_factory=dict)
    """By storage: each tensor that was written, by which operator, and whether selectively."""
    unwritten: dict[int, Unwritten] = field(default_factory=dict)
    copies: list[tuple[Copied, Origin | None]] = field(default_factory=list)
    """The first few, each with the storage that it made."""
    copy_count: int = 0


class Ledger:
    """Notes what each operation made, copied and wrote.

    While an operator holds a tensor, `identify` gives its blocks and `name_of` its name.
    """

    def __init__(
        self,
        memory: Memory,
        identify: Callable[[Lineage], Source],
        name_of: Callable[[Lineage], str],
    ) -> None:
        self.page = Page(0)
        self.origins: dict[int, Origin] = {}
        """Of every live storage that was heard to be made."""
        self.named_storages: set[int] = set()
        """Those that variables held as the statement began."""
        self._memory, self._identify, self._name_of = memory, identify, name_of
        self._bumps: dict[int, deque[Bump]] = {}
        self._hidden = Poller[int]()
        """The heads of the storages that only this follows."""
        self._vptr = 0

    def add(self, operation: Operation, copies: Sequence[tuple[Copying, str]], layer: str) -> None:
        page = self.page
        page.inputs.update(each.tensor.address for each in operation.inputs)
        described = [(copy, self._describe(copy, why)) for copy, why in copies]
        blank = {c.target.storage for c, _ in copies if c.is_result and self._is_blank(c)}
        self._note_reads(operation)
        page.new_tensors.update(operation.new_tensors)
        for tensor in operation.new_storages:
            self._note_birth(operation, tensor, tensor.storage in blank)
        if operation.name == "lift_fresh" and operation.results:
            self._note_lifted(operation, operation.results[0].tensor)
        for copy, copied in described:
            origin = page.origins.get(copy.target.storage) if copy.is_result else None
            if origin:
                origin.how, origin.copy = How.COPIED, copied
            if len(page.copies) < _COPIES_KEPT:
                page.copies.append((copied, origin))
        page.copy_count += len(described)
        for write in operation.writes:
            self._note_write(operation, write, layer)

    def turn_page(self, serial: int) -> Page:
        """Give what has happened, and forget the storages that have been freed unseen."""
        page, self.page = self.page, Page(serial)
        for address in {*page.origins, *self._hidden.suspects()}:
            self._hidden.remove(address)
            if head := self._head_if_alive(address):
                self._hidden.add(address, address, head, is_struct=True)
            else:
                self.origins.pop(address, None)
        return page

    def origin_of(self, storage: StorageSnapshot) -> Origin | None:
        """What made a storage. None if that was not heard, as with another thread's."""
        origin = self.origins.get(storage.address)
        is_same = origin and (origin.tensor.data, origin.tensor.storage_nbytes) == (
            storage.data_ptr,
            storage.nbytes,
        )
        return origin if is_same else None

    def mark_written(self, storage: int) -> None:
        if storage in self.origins:
            self.origins[storage].is_unwritten, self.origins[storage].was_written = False, True

    def hand_over(self, storage: int) -> None:
        """Stop polling a storage. A replay follows it now, and will say when to `forget` it."""
        self._hidden.remove(storage)

    def forget(self, storage: int) -> None:
        self.origins.pop(storage, None)

    def bump_past(self, counter: int, version: int, after: int) -> Bump | None:
        """The operation after the serial `after` that took a counter on from this version."""
        bumps = reversed(self._bumps.get(counter, ()))
        return next((b for b in bumps if version + 1 in b.versions and b.serial > after), None)

    def _describe(self, copy: Copying, why: str) -> Copied:
        source = self._identify(copy.source) if copy.source else Source()
        if copy.transfer:
            source = source._replace(numel=math.prod(copy.transfer.source.sizes))
        return Copied(spoken(copy.operator), copy.nbytes, source, why)

    def _is_blank(self, copy: Copying) -> bool:
        origin = copy.transfer and self.origins.get(copy.transfer.source.storage)
        return bool(origin and origin.is_unwritten)

    def _note_reads(self, operation: Operation) -> None:
        passed_on = {each.tensor.storage for each in operation.results}
        passed_on.update(write.tensor.storage for write in operation.writes)
        for each in operation.inputs:
            origin = self.page.origins.get(each.tensor.storage)
            if origin and each.tensor.storage not in passed_on:
                origin.unread_write = ""

    def _note_birth(self, operation: Operation, tensor: Operand, is_blank_copy: bool) -> None:
        name, results = operation.name, operation.results
        if name in _EMPTY and not sys.modules["torch"].are_deterministic_algorithms_enabled():
            how = How.UNWRITTEN
        elif not operation.inputs or name.endswith("_like") or name.startswith("new_"):
            how = How.FILLED
        else:
            how = How.COMPUTED
        origin = self._born(how, operation, tensor)
        origin.lost_channels_last = any(
            each.lost_channels_last and each.tensor.storage == tensor.storage for each in results
        )
        is_returned = any(each.tensor.storage == tensor.storage for each in results)
        if is_returned and (how is How.UNWRITTEN or is_blank_copy):
            origin.is_unwritten = True
            self.page.unwritten[tensor.storage] = Unwritten(0, self._head(tensor))

    def _note_lifted(self, operation: Operation, tensor: Operand) -> None:
        """Note a tensor that torch has just made of Python's numbers or numpy's memory."""
        origin = self.page.origins.get(tensor.storage)
        self.page.new_tensors.add(tensor.address)
        if not (origin and origin.copy and origin.serial == operation.serial - 1):
            self._born(How.FILLED, operation, tensor).operator = ""

    def _born(self, how: How, operation: Operation, tensor: Operand) -> Origin:
        operator, storage = operation.node or operation.name, tensor.storage
        origin = Origin(how, operator, operation.place, operation.serial, tensor)
        self.origins[storage] = self.page.origins[storage] = origin
        self.page.writes.pop(storage, None)
        self.page.unwritten.pop(storage, None)
        self._vptr = self._vptr or self._memory.word(storage)
        return origin

    def _note_write(self, operation: Operation, write: Write, layer: str) -> None:
        tensor, name = write.tensor, operation.name
        written = next(each for each in operation.inputs if each.tensor.address == tensor.address)
        if write.versions:
            bumps = self._bumps.setdefault(tensor.counter, deque(maxlen=_BUMPS_KEPT))
            about = operation.serial, name, operation.place, layer, self._name_of(written)
            bumps.append(Bump(write.versions, *about))
        before, origin = written.tensor, self.origins.get(tensor.storage)
        if before.storage != tensor.storage:
            self._note_given(operation, tensor)
        elif before.data != tensor.data:
            if origin:
                origin.tensor = tensor
            if name in RESHAPING:
                earlier = self.page.unwritten.get(tensor.storage)
                start = earlier.start if earlier else before.storage_nbytes
                self.page.unwritten[tensor.storage] = Unwritten(start, self._head(tensor))
        if name not in RESHAPING and tensor.data and tensor.nbytes:
            regions = self.page.writes.setdefault(tensor.storage, {})
            region, is_selective = tensor._replace(address=0, counter=0), write.is_selective
            # With no new version only the schema speaks, and that says what may be written.
            is_unsure = tensor.counter and not write.versions
            if is_unsure or len(regions) >= _REGIONS_KEPT:  # It counts as some part of the storage.
                whole = (tensor.storage_nbytes,)
                region = region._replace(sizes=whole, strides=(1,), offset=0, itemsize=1)
                is_selective = True
            regions[region] = name, is_selective
            if origin:
                self.mark_written(tensor.storage)
                origin.unread_write = name

    def _note_given(self, operation: Operation, tensor: Operand) -> None:
        """Note that `set_` has put a tensor over another storage."""
        origin = self.origins.get(tensor.storage)
        is_followed = (
            tensor.storage in self.named_storages or self._identify(Lineage(tensor)).storage
        )
        is_known = is_followed or (origin and origin.tensor.data == tensor.data)
        if tensor.address in self.page.new_tensors and not is_known and len(operation.inputs) == 1:
            self._born(How.GIVEN, operation, tensor)

    def _head(self, tensor: Operand) -> bytes:
        is_readable = tensor.data and tensor.is_on_cpu
        size = min(tensor.storage_nbytes, SHOWN_DATA)
        return self._memory.read(tensor.data, size) if is_readable else b""

    def _head_if_alive(self, storage: int) -> bytes | None:
        release = self._memory.release
        try:
            head = self._memory.read(storage, release.struct("intrusive_ptr_target").size)
        except MemoryFault:
            return None
        is_alive = int.from_bytes(head[:8], "little") == self._vptr
        return head if is_alive and release.strong_count.read(head) else None
