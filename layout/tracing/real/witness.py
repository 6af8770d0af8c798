"""Both witnesses of real torch behind one front: its structs, and its operators."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, count
from operator import ne
from typing import Any

from layout.decode.objects import decode_tensor
from layout.sources import probes, this_torch
from layout.timeline.tensors import Name
from layout.tracing.narration.facts import Observed
from layout.tracing.operators.listener import Listener
from layout.tracing.operators.operations import Operation
from layout.tracing.operators.records import NoOperators
from layout.tracing.operators.table import CopyTable
from layout.tracing.real.failures import MOST_TENSORS, Attempt
from layout.tracing.real.torch_steps import TorchSteps
from layout.tracing.script.selection import Selection
from layout.tracing.timeline import Timeline
from layout.tracing.variables import Search


class RealWitness:
    """Watches real torch for a recorder, and calls `on_operation` as each ends."""

    def __init__(
        self,
        timeline: Timeline,
        real_addresses: bool,
        own: Selection,
        on_operation: Callable[[], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self.steps = TorchSteps(timeline, real_addresses)
        self.release = self.steps.source.release
        self.table = CopyTable(own, self.release)
        self.attempt: Attempt | None = None
        """The last operation, if it threw."""
        self._own, self._on_operation = own, on_operation
        self._names: list[Name] = []
        self._addresses: list[int] = []
        self._in_libraries: dict[Name, int] = {}
        with suppress(NoOperators):
            self.steps.listener = Listener(own, self._heard, on_fault, hears_births=True)

    @property
    def serial(self) -> int:
        return self.steps.listener.serial if self.steps.listener else 0

    def mute(self) -> None:
        if self.steps.listener:
            self.steps.listener.mute()

    def close(self) -> None:
        if self.steps.listener:
            self.steps.listener.close()

    def observe(self, search: Search, returned_to: int | None, since: int, seen: Observed) -> None:
        """Tell `seen` what a statement did to the real tensors.

        `since` is the last operation before the statement. If functions have returned, down to some
        depth, a deeper name is another call's.
        """
        names, tensors = search.names, search.tensors
        addresses = this_torch.addresses(tensors)
        self._name_those_in_libraries(search, addresses)
        before, now = _differing((self._names, self._addresses), (names, addresses), returned_to)
        self._names, self._addresses = names, addresses
        bound = {name: 0 for name in before if name not in now}
        for name, address in now.items():
            if before.get(name) != address or (
                returned_to is not None and name.depth > returned_to
            ):
                bound[name] = address
        by_address: dict[int, Any] = {}

        def tensor_at(address: int) -> Any:
            if not by_address:
                by_address.update(zip(addresses, tensors, strict=True))
            return by_address.get(address)

        page = self.steps.observe(bound, tensor_at, since, seen)
        self.steps.ledger.named_storages = {probes.untyped(s)._cdata for s in search.storages}
        alive = self.steps.ledger.origins
        for copy, origin in page.copies:
            if origin and origin.unread_write and alive.get(origin.tensor.storage) is not origin:
                copy = copy._replace(wasted_write=origin.unread_write)
            seen.copies.append(copy)
        seen.copy_count += page.copy_count
        seen.heard_operators = self.steps.listener is not None

    def _name_those_in_libraries(self, search: Search, addresses: list[int]) -> None:
        """Name the tensors inside libraries' objects that have no other name.

        Give a name to those that have no other. One that has been given its name keeps it.
        """
        named, kept = set(addresses) if search.in_libraries else set(), {}
        found = this_torch.addresses([tensor for _, tensor in search.in_libraries])
        for (name, tensor), address in zip(search.in_libraries, found, strict=True):
            if address not in named or self._in_libraries.get(name) == address:
                named.add(address)
                kept[name] = address
                search.names.append(name)
                search.tensors.append(tensor)
                addresses.append(address)
        self._in_libraries = kept

    def _heard(self, operation: Operation) -> None:
        self._on_operation()
        copies = self.table.add(operation) if self._own.is_inside(sys._getframe()) else []
        is_bumped = any(write.versions for write in operation.writes)
        layer = self._own.layer(sys._getframe()) if is_bumped else ""
        self.steps.ledger.add(operation, copies, layer)
        if operation.name == "resolve_neg" and operation.inputs:  # The last act of `numpy()`.
            self.steps.lend(operation.inputs[0])
        self.attempt = None
        if operation.threw:
            tensors = (each.tensor.address for each in operation.inputs[:MOST_TENSORS])
            operands = [decode_tensor(self.steps.source, address) for address in tensors]
            self.attempt = Attempt(operation.name, operands, operation.shape, operation.caller)


_Held = tuple[Sequence[Name], Sequence[int]]


def _differing(
    before: _Held, now: _Held, returned_to: int | None
) -> tuple[dict[Name, int], dict[Name, int]]:
    """Two lists of names as dicts, without their shared start. Most statements change little."""
    same = min(len(before[0]), len(now[0]))
    for old, new in zip(before, now, strict=True):
        same = min(same, next(compress(count(), map(ne, old, new)), same))
    while same and returned_to is not None and now[0][same - 1].depth > returned_to:
        same -= 1
    old_tail, new_tail = (dict(zip(n[same:], a[same:], strict=True)) for n, a in (before, now))
    return old_tail, new_tail
