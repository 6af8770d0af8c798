"""Put the starts and ends that the hook reports together into operations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from threading import get_ident
from types import FrameType
from typing import NamedTuple

from layout.sources import this_torch
from layout.timeline.copies import Place
from layout.tracing.operators.hook import BACKWARD_NODES, OPERATORS, Hook, is_near_recursion_limit
from layout.tracing.operators.operands import Operand, Operands
from layout.tracing.operators.operations import (
    ON_DEMAND,
    Lineage,
    Operation,
    Transfer,
    Write,
    is_channels_last,
    may_be_channels_last,
)
from layout.tracing.operators.records import records
from layout.tracing.operators.schemas import writes_of
from layout.tracing.places import OwnFiles, place_of

_COPIERS = ON_DEMAND | {"clone", "copy_"}
_LONGEST_ANCESTRY = 32
_FORWARD_CALLS = 1 << 15
"""How many nodes of autograd's graphs can be traced back to their forward lines."""
_OWNERS_OF_A_NEW_RESULT = 2
"""The operator's caller, and the record. A result with more owners was there before."""


class Forward(NamedTuple):
    """The operation that made a node of autograd's graph."""

    number: int
    operator: str
    place: Place | None
    serial: int


class _Node(NamedTuple):
    name: str
    number: int
    caller: int


@dataclass(slots=True, eq=False)
class _Call:
    """An operator at any depth that has not ended yet."""

    name: str
    full_name: bytes
    record: int
    caller: int
    """The `id` of the Python frame that was running."""
    operation: Operation
    parent: _Call | None
    first_transfer: int
    arguments: list[list[Operand]] = field(default_factory=list)
    versions: dict[int, int] = field(default_factory=dict)
    ran_python: bool = False
    is_repeated: bool = False
    """Whether a dispatch mode or a subclass ran the same operator again, to do the work."""


class Listener:
    """Hears the operators of this thread. Raises NoOperators if torch does not allow that.

    With `hears_births`, an operation also lists what it made and what it wrote.
    """

    def __init__(
        self,
        own: OwnFiles,
        on_operation: Callable[[Operation], object],
        on_fault: Callable[[Exception], None],
        hears_births: bool,
    ) -> None:
        self._records, self.operands = records(), Operands(this_torch.source().release)
        self._own, self._on_operation, self._hears_births = own, on_operation, hears_births
        self.serial = 0
        """How many operations have started."""
        self._calls: dict[int, list[_Call]] = defaultdict(list)
        """By thread: autograd has one for each GPU."""
        self._lineages: dict[int, Lineage] = {}
        """By the address of a TensorImpl, which malloc soon uses again."""
        self._forward: dict[int, Forward] = {}
        self.nodes = _Nodes(self._records.sequence_number)
        self._hooks = [Hook(OPERATORS, self, on_fault), Hook(BACKWARD_NODES, self.nodes, on_fault)]

    def close(self) -> None:
        for hook in self._hooks:
            hook.close()

    def mute(self) -> None:
        """Hear no more. Unlike `close`, this may be called from anywhere."""
        for hook in self._hooks:
            hook.mute()

    def forward_of(self, number: int) -> Forward | None:
        forward = self._forward.get(number % _FORWARD_CALLS)
        return forward if forward and forward.number == number else None

    def lineage_at(self, address: int) -> Lineage:
        """The lineage of the tensor at an address, which must be alive."""
        return self.lineage_of(self.operands.read(address))

    def lineage_of(self, tensor: Operand) -> Lineage:
        known = self._lineages.get(tensor.address)
        return known if known and known.tensor == tensor else Lineage(tensor)

    def started(self, record: int, full_name: bytes, caller: FrameType | None) -> _Call | None:
        name, number = _operator(full_name), self._records.sequence_number(record)
        if not name:
            if number >= 0 and full_name not in (b"detach", b"detach_"):  # An autograd.Function.
                frame = self._own.nearest(caller)
                place = place_of(frame) if frame else None
                self._note_forward(number, full_name.decode(), place, self.serial)
            return None
        calls = self._calls[get_ident()]
        while calls and calls[-1].record <= record:  # An interrupt kept its end from being heard.
            calls.pop()
        parent = calls[-1] if calls else None
        if parent and (parent.caller != id(caller) or self.nodes.began_since(parent.record)):
            parent.ran_python, parent.is_repeated = True, parent.is_repeated or parent.name == name
            parent = None
        operation = parent.operation if parent else self._begin(name, caller)
        if number >= 0:
            self._note_forward(number, operation.name, operation.place, operation.serial)
        is_read = not parent or self._hears_births or name == "copy_" or operation.transfers_into
        if not (is_read or name in _COPIERS):  # Most calls inside a kernel tell nothing of copies.
            return None
        call = _Call(
            name, full_name, record, id(caller), operation, parent, len(operation.transfers)
        )
        if is_read:
            self._read_arguments(call)
        calls.append(call)
        return call

    def ended(self, record: int, call: _Call) -> None:
        calls, operation = self._calls[get_ident()], call.operation
        if calls and calls[-1] is call:
            calls.pop()
        is_reshape = call.name == "reshape" and len(operation.transfers) > call.first_transfer
        if call.parent and not (call.arguments or is_reshape):
            return
        returned = self._records.results(record)
        results = list(map(self.operands.read, chain.from_iterable(returned)))
        if results and call.name == "copy_" and call.arguments[1]:
            transfer = Transfer(call.arguments[1][0], results[0], _within(call))
            if ON_DEMAND.isdisjoint(transfer.within):
                operation.transfers_into[results[0].storage].append(len(operation.transfers))
            operation.transfers.append(transfer)
        elif results and is_reshape:
            for transfer in operation.transfers[call.first_transfer :]:
                transfer.shape = results[0].sizes
        if call.arguments and call.first_transfer:
            _note_reuse(call, results)
        if self._hears_births:
            self._note_births(call, results)
        if not call.parent and not call.is_repeated:
            operation.threw = (
                not returned and writes_of(call.full_name, len(call.arguments)).returns
            )
            if call.versions and not operation.threw:
                operation.writes = self._writes(call, results)
            operation.results = [self._note_lineage(operation, each) for each in results]
            self._on_operation(operation)

    def _begin(self, name: str, caller: FrameType | None) -> Operation:
        if is_near_recursion_limit():
            raise RecursionError("the program came too near Python's recursion limit")
        self.serial += 1
        node = self.nodes.running()
        frame = self._own.nearest(caller, node.caller if node else 0)
        if node and not frame:
            forward = self.forward_of(node.number)
            frame = None if forward else self._own.nearest(caller)
            place = forward.place if forward else place_of(frame) if frame else None
            # Python code that a node runs, as a checkpoint's second pass, speaks for itself.
            by = node.name if node.caller == id(caller) else ""
            return Operation(name, self.serial, place, by, id(caller), in_backward=True)
        return Operation(name, self.serial, place_of(frame) if frame else None, "", id(caller))

    def _read_arguments(self, call: _Call) -> None:
        read, operation = self.operands.read, call.operation
        call.arguments = [list(map(read, each)) for each in self._records.arguments(call.record)]
        if call.name == "view" and self._hears_births:
            operation.shape = self._records.integers(call.record, 1)
        if not call.parent:
            tensors = chain.from_iterable(call.arguments)
            operation.inputs = [self.lineage_of(each) for each in tensors if each.itemsize]
        if self._hears_births and not call.parent:
            writes = writes_of(call.full_name, len(call.arguments))
            for position in writes.always | writes.if_returned:
                for tensor in call.arguments[position]:
                    call.versions[tensor.address] = self.operands.version(tensor)

    def _writes(self, call: _Call, results: list[Operand]) -> list[Write]:
        writes, found = writes_of(call.full_name, len(call.arguments)), []
        returned = {tensor.address for tensor in results}
        for position in sorted(writes.always | writes.if_returned):
            for address in (tensor.address for tensor in call.arguments[position]):
                if position in writes.always or address in returned:
                    tensor = self.operands.read(address)
                    versions = range(call.versions[address] + 1, self.operands.version(tensor) + 1)
                    found.append(Write(tensor, versions, writes.is_selective))
        return found

    def _note_births(self, call: _Call, results: list[Operand]) -> None:
        operation, owners = call.operation, self.operands.owners
        inputs = [tensor for tensor in chain.from_iterable(call.arguments) if tensor.itemsize]
        older = {part for tensor in inputs for part in (tensor.address, tensor.storage)}
        # Others may give a view of something that they or their arguments hold.
        is_plain = call.full_name.startswith(b"aten::") and not call.ran_python
        is_plain = is_plain and all(tensor.data for tensor in inputs)
        for tensor in results:
            if tensor.address not in older and owners(tensor.address) <= _OWNERS_OF_A_NEW_RESULT:
                operation.new_tensors.append(tensor.address)
                is_unknown = tensor.storage and tensor.storage not in older
                if is_unknown and (is_plain or owners(tensor.storage) == 1):
                    operation.new_storages.append(tensor)

    def _note_lineage(self, operation: Operation, tensor: Operand) -> Lineage:
        parent = None
        for each in operation.inputs:
            if each.tensor == tensor:  # It is given back as it came.
                if operation.name != "lift_fresh":  # That one's input has only just been made.
                    return each
                break
            if not parent and tensor.storage and each.tensor.storage == tensor.storage:
                parent = each
        about = tensor, operation.name, operation.place, operation.serial
        if parent and parent.depth < _LONGEST_ANCESTRY:
            lineage = Lineage(*about, parent, parent.depth + 1)
        elif parent:
            lineage = Lineage(*about, Lineage(parent.tensor), 1)
        else:
            lineage = Lineage(*about, lost_channels_last=_loses_channels_last(operation, tensor))
        self._lineages[tensor.address] = lineage
        return lineage

    def _note_forward(self, number: int, operator: str, place: Place | None, serial: int) -> None:
        """Remember which operator made a node: it is the last to start under that number."""
        self._forward[number % _FORWARD_CALLS] = Forward(number, operator, place, serial)


class _Nodes:
    """Hears the nodes of backward passes."""

    def __init__(self, sequence_number: Callable[[int], int]) -> None:
        self._sequence_number = sequence_number
        self._running: dict[int, dict[int, _Node]] = defaultdict(dict)
        """By thread and record."""
        self.last: _Node | None = None

    def started(self, record: int, name: bytes, caller: FrameType | None) -> bool:
        short = name.decode().rpartition("::")[2]
        self.last = _Node(short, self._sequence_number(record), id(caller))
        self._running[get_ident()][record] = self.last
        return True

    def ended(self, record: int, token: bool) -> None:
        self._running[get_ident()].pop(record, None)

    def running(self) -> _Node | None:
        return next(reversed(self._running[get_ident()].values()), None)

    def began_since(self, record: int) -> bool:
        """Whether a node runs inside that record, as under TorchScript. The stack grows down."""
        running = self._running[get_ident()]
        return bool(running) and min(running) < record


@cache
def _operator(name: bytes) -> str:
    """An operator's short name. Empty for the other things that torch records."""
    text = name.decode(errors="replace")
    return text.removeprefix("aten::") if "::" in text and " " not in text else ""


def _note_reuse(call: _Call, results: list[Operand]) -> None:
    """Keep a temporary copy from being taken for a result that malloc put in its place."""
    made = {tensor.storage for tensor in results}
    made.difference_update(tensor.storage for tensor in chain.from_iterable(call.arguments))
    for storage in made:
        indices = call.operation.transfers_into.get(storage)
        while indices and indices[0] < call.first_transfer:
            call.operation.transfers[indices.popleft()].is_superseded = True


def _within(call: _Call) -> tuple[str, ...]:
    return (*_within(call.parent), call.parent.name) if call.parent else ()


def _loses_channels_last(operation: Operation, result: Operand) -> bool:
    if not operation.inputs or len(result.sizes) < 4 or may_be_channels_last(result):
        return False
    return any(is_channels_last(each.tensor) for each in operation.inputs[0].ancestry())
