"""Add up copies by line and operator."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from types import FrameType

from layout.abi import Release
from layout.sources import this_torch
from layout.timeline.copies import Copy, Place
from layout.tracing.operators.copying import Copying, copies_in, reason, spoken
from layout.tracing.operators.operands import Operands
from layout.tracing.operators.operations import Operation
from layout.tracing.places import OwnFiles
from layout.tracing.variables import tensors_in_sight
from layout.wording import counted, joined, rounded_bytes

_PARTS_TOLD = 4
_ALL_NAMED = 16
_LAYERS_NAMED = 2
_MOST_LAYERS = 1000
_CHORES = (os.path.join("torch", "_tensor_str.py"), os.path.join("_dynamo", "convert_frame.py"))
"""Where torch prints a tensor, and where it compiles a function."""


@dataclass
class _Part:
    """The copies of a row that are of the same input, for the same reason."""

    source: str
    reason: str
    each: int | None
    """The bytes of one, unless they vary."""
    count: int = 0
    nbytes: int = 0
    has_others: bool = False
    """Whether some of them are of another tensor than `source`."""
    layers: dict[str, None] = field(default_factory=dict)

    def __str__(self) -> str:
        layers = list(self.layers)
        if len(layers) > _LAYERS_NAMED + 1:
            layers[_LAYERS_NAMED:] = [counted(len(layers) - _LAYERS_NAMED, "more layer")]
        if self.count == 1:
            size = rounded_bytes(self.nbytes)
        elif self.each:
            size = f"{rounded_bytes(self.each)}, {self.count:,} times"
        else:
            size = f"{rounded_bytes(self.nbytes)} in {self.count:,} copies"
        where = f" in {joined(layers)}" if layers else ""
        source = f"{self.source} and others" if self.has_others else self.source
        return f"{source} ({size}){where}{self.reason and f': {self.reason}'}"


class CopyTable:
    """Sums the copies of operations.

    Give it each operation as it ends, while the frames that called it are still running.
    """

    def __init__(self, own: OwnFiles, release: Release) -> None:
        self._own, self._release, self._operands = own, release, Operands(release)
        self._rows: dict[tuple[Place, str, str, bool], dict[object, _Part]] = {}
        self.count = 0

    def add(self, operation: Operation) -> list[tuple[Copying, str]]:
        """Count an operation's copies, and give each with its reason. Chores are left out."""
        copies = list(copies_in(operation))
        if not copies or _is_a_chore(sys._getframe()):
            return []
        layer = "" if operation.node else self._own.layer(sys._getframe())
        reasons = [reason(copy, self._dtype_name) for copy in copies]
        for copy, why in zip(copies, reasons, strict=True):
            part = self._part(copy, why)
            part.count, part.nbytes = part.count + 1, part.nbytes + copy.nbytes
            part.each = part.each if part.each == copy.nbytes else None
            if layer and len(part.layers) < _MOST_LAYERS:
                part.layers[layer] = None
        self.count += len(copies)
        return list(zip(copies, reasons, strict=True))

    def rows(self) -> list[Copy]:
        """The table so far, the most bytes first."""
        rows = []
        for (place, operator, kind, in_backward), parts in list(self._rows.items()):
            ranked = sorted(parts.values(), key=lambda part: -part.nbytes)
            text = f"{spoken(operator)} copied {'. It copied '.join(map(str, ranked))}"
            count, nbytes = sum(p.count for p in ranked), sum(p.nbytes for p in ranked)
            rows.append(Copy(*place, operator, count, nbytes, kind, text, in_backward))
        return sorted(rows, key=lambda row: -row.nbytes)

    def _part(self, copy: Copying, why: str) -> _Part:
        operation = copy.operation
        row = operation.place or Place("", 0), copy.operator, copy.kind, operation.in_backward
        parts = self._rows.setdefault(row, {})
        position = next((i for i, t in enumerate(operation.inputs) if t is copy.source), None)
        key = position, why
        if part := parts.get(key):
            # Finding a name is slow. A line soon repeats itself, so later copies are sampled.
            is_checked = part.count < _ALL_NAMED or part.count.bit_count() == 1
            if is_checked and not part.has_others:
                part.has_others = self._source(copy, position) != part.source
            return part
        if len(parts) >= _PARTS_TOLD:
            return parts.setdefault("the rest", _Part("others", "", copy.nbytes))
        return parts.setdefault(key, _Part(self._source(copy, position), why, copy.nbytes))

    def _source(self, copy: Copying, position: int | None) -> str:
        """The variable that holds the copied tensor, or what that is a view of."""
        if copy.source is None:
            return "an intermediate result"
        frame = None if copy.operation.in_backward else self._own.nearest(sys._getframe())
        names, tensors = tensors_in_sight(frame) if frame else ([], [])
        named = dict(zip(this_torch.addresses(tensors)[::-1], names[::-1], strict=True))
        others = len(copy.operation.inputs) - 1
        is_joined = not copy.transfer and copy.operation.name.endswith(("cat", "stack"))
        more = f" and {others:,} more" if is_joined and others else ""
        for each in copy.source.ancestry():
            address = each.tensor.address
            if address in named and self._operands.read(address).storage == each.tensor.storage:
                return f"{named[address]}{more}"
        if is_joined and others:
            return "its inputs"
        return "one of its inputs" if position or copy.operation.node else "its input"

    def _dtype_name(self, number: int) -> str:
        dtype = self._release.dtypes.numbered(number)
        return dtype.name if dtype else f"dtype {number}"


def _is_a_chore(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.endswith(_CHORES):
        frame = frame.f_back
    return frame is not None
