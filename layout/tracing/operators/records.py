"""Read an operator's arguments and results out of its RecordFunction.

The tables have no layout for that struct. Its few offsets are found by running operators whose
arguments are known, and nothing is read unless all of them turn up.
"""

from __future__ import annotations

import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any

from layout.errors import LayoutError, MemoryFault
from layout.sources import this_torch
from layout.tracing.dynamo import hide_callbacks
from layout.tracing.operators.hook import OPERATORS, Hook
from layout.tracing.operators.operands import MEMORY

_VALUE = struct.Struct("<qI4x")
"""An IValue: a payload and a tag."""
_PAIR = struct.Struct("<QQ")
_WORD = struct.Struct("<q")
_SEARCHED = 512
"""A RecordFunction is smaller than this."""


class NoOperators(LayoutError):
    """This torch's operators cannot be heard."""


@dataclass(frozen=True)
class Records:
    inputs: int
    """The offset of a pointer and a count. The sequence number comes just before them."""
    outputs: int
    """The offset of a vector."""
    elements: int
    """The offset of the vector in a list."""
    tensor_tag: int
    list_tag: int

    def arguments(self, record: int) -> list[list[int]]:
        """The TensorImpls in each argument. Only as the operator starts."""
        start, count = _PAIR.unpack_from(MEMORY, record + self.inputs)
        return self._tensors(start, start + count * _VALUE.size)

    def results(self, record: int) -> list[list[int]]:
        """The TensorImpls in each result. There is no result if the operator threw."""
        return self._tensors(*_PAIR.unpack_from(MEMORY, record + self.outputs))

    def integers(self, record: int, position: int) -> list[int] | None:
        """An operator's argument at some position, if it is a list of integers."""
        start, _ = _PAIR.unpack_from(MEMORY, record + self.inputs)
        payload, tag = _VALUE.unpack_from(MEMORY, start + position * _VALUE.size)
        return [number for number, _ in self._list(payload)] if tag == self.list_tag else None

    def sequence_number(self, record: int) -> int:
        """The number of a backward node, or of the next that an operator would make. Else -1."""
        return int(_WORD.unpack_from(MEMORY, record + self.inputs - _WORD.size)[0])

    def _tensors(self, start: int, stop: int) -> list[list[int]]:
        found: list[list[int]] = []
        for payload, tag in _VALUE.iter_unpack(MEMORY[start:stop]):
            if tag == self.list_tag:
                found.append(
                    [each for each, kind in self._list(payload) if kind == self.tensor_tag]
                )
            else:
                found.append([payload] if tag == self.tensor_tag else [])
        return found

    def _list(self, address: int) -> Any:
        start, stop = _PAIR.unpack_from(MEMORY, address + self.elements)
        return _VALUE.iter_unpack(MEMORY[start:stop])


@cache
def records() -> Records:
    """Find the layout of a record in this process's torch. Raises NoOperators."""
    this_torch.source()
    hide_callbacks()
    # Torch's modes and callbacks belong to a thread, so in a new one the caller's see no probe.
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(_Probe().run).result()
        except (AttributeError, KeyError, OSError, StopIteration, MemoryFault) as error:
            raise NoOperators("this build of torch does not let its operators be heard") from error


class _Probe:
    """Copies, through the kernel, whatever the records of `add` and `cat` point at."""

    def __init__(self) -> None:
        self._source = this_torch.source()
        self._copies: list[tuple[bytes, dict[int, bytes]]] = []
        self._list = b""

    def run(self) -> Records:
        torch, header = (
            sys.modules["torch"],
            self._source.release.struct("intrusive_ptr_target").size,
        )
        a, b = (torch.ones(1, dtype=torch.float32, device="cpu").requires_grad_() for _ in "ab")
        hook = Hook(OPERATORS, self, lambda fault: None)
        try:
            total, _ = torch.add(a, b), torch.add(a, b)
            (first, targets), (last, results), (second, _), _ = self._copies
            inputs = self._find(targets, [a._cdata, b._cdata], 0)
            outputs = self._find(results, [total._cdata], inputs)
            self._is_list = inputs, header
            torch.cat([a, b])
        finally:
            hook.close()
        begin, end = _PAIR.unpack_from(last, outputs)
        numbers = [_WORD.unpack_from(each, inputs - _WORD.size)[0] for each in (first, second)]
        if not (
            _PAIR.unpack_from(first, inputs)[1] == len(("self", "other", "alpha"))
            and end - begin == _VALUE.size
            and numbers[1] == numbers[0] + 1
            and [each for each, _ in _VALUE.iter_unpack(self._list)] == [a._cdata, b._cdata]
        ):
            raise KeyError("the records are not laid out as expected")
        tensor_tag = _VALUE.unpack_from(targets[inputs])[1]
        return Records(inputs, outputs, header, tensor_tag, self._list_tag)

    def started(self, record: int, name: bytes, caller: FrameType | None) -> bool | None:
        if name == b"aten::cat":
            inputs, header = self._is_list
            read = self._source.read
            address, self._list_tag = _VALUE.unpack(
                read(self._source.word(record + inputs), _VALUE.size)
            )
            self._list = read(self._source.word(address + header), 2 * _VALUE.size)
        if name != b"aten::add":
            return None
        self.ended(record, True)
        return True

    def ended(self, record: int, token: bool) -> None:
        data, targets = self._source.read(record, _SEARCHED), {}
        for offset in range(0, _SEARCHED - _PAIR.size, _WORD.size):
            try:
                pointer = _PAIR.unpack_from(data, offset)[0]
                targets[offset] = self._source.read(pointer, 2 * _VALUE.size)
            except MemoryFault:
                continue
        self._copies.append((data, targets))

    @staticmethod
    def _find(targets: dict[int, bytes], tensors: list[int], after: int) -> int:
        """The first offset past `after` that points at IValues which hold these tensors."""
        return next(
            offset
            for offset, data in targets.items()
            if offset > after
            and [each for each, _ in _VALUE.iter_unpack(data)][: len(tensors)] == tensors
        )
