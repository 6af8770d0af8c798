"""c10::SmallVector with room for five: DimVector of integers, and SymDimVector of SymInts."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import branch, internal
from layout.c10.sym_int import SymInt
from layout.errors import CheckError
from layout.rules.constants import MAX_INLINE, WORD

if TYPE_CHECKING:
    from typing_extensions import Self


@contextmanager
def local_vector(machine: Machine, values: Sequence[int], *, small: bool) -> Iterator[None]:
    """What a function's own vector costs: a std::vector allocates, a SmallVector only past five."""
    if small and len(values) <= MAX_INLINE:
        yield
        return
    block = _scratch(machine, values, _grown(MAX_INLINE, len(values)) if small else len(values))
    try:
        yield
    finally:
        machine.heap.free(block)


@branch(malloc="The function works in a vector of its own.", write="One value for each dimension.")
def _scratch(machine: Machine, values: Sequence[int], capacity: int) -> int:
    block = _allocate(machine, capacity, "int64_t")
    struct.pack_into(f"<{len(values)}q", machine.heap.window(block, len(values) * WORD), 0, *values)
    return block


def _grown(capacity: int, wanted: int) -> int:
    return max(2 * capacity + 1, wanted)


def _allocate(machine: Machine, capacity: int, element: str) -> int:
    block = machine.heap.malloc(capacity * WORD, f"{element}[]")
    if not block:
        raise CheckError(f"std::bad_alloc: no memory for a vector of {capacity}")
    return block


class SmallVector(Handle):
    """Its pointer leads to its own inline room until that runs out. It never moves back."""

    __slots__ = ()

    @classmethod
    def empty(cls, machine: Machine) -> Self:
        self = cls.local(machine)
        self.construct()
        return self

    @internal("{0}::SmallVector", write="An empty vector points at its own inline room.")
    def construct(self) -> None:
        self.fields.BeginX = self._inline_room()
        self.fields.Capacity = len(self.fields.InlineElts)

    @internal("{0}::~SmallVector", free="The vector had outgrown its inline room.")
    def destruct(self) -> None:
        self.clear()
        if self.fields.BeginX != self._inline_room():
            self.heap.free(self.fields.BeginX)

    @internal("{0}::clear", write="Emptying a vector keeps its room.")
    def clear(self) -> None:
        self.fields.Size = 0

    @internal("{0}::reserve", malloc="A full vector more than doubles.", write="It moves there.")
    def reserve(self, count: int) -> None:
        raw, heap = self.fields, self.heap
        if count <= raw.Capacity:
            return
        capacity = _grown(raw.Capacity, count)
        block = _allocate(self.machine, capacity, self.struct["BeginX"].type)
        heap.window(block, raw.Size * WORD)[:] = heap.read(raw.BeginX, raw.Size * WORD)
        if raw.BeginX != self._inline_room():
            heap.free(raw.BeginX)
        raw.BeginX, raw.Capacity = block, capacity

    @internal("{0}::operator=({0}&&)", write="A block changes hands; inline elements move over.")
    def move_from(self, other: Self) -> None:
        raw, theirs = self.fields, other.fields
        if theirs.BeginX == other._inline_room():
            self.clear()
            for word in other.words():
                self.push_back(word)
        else:
            self.destruct()
            raw.BeginX, raw.Size, raw.Capacity = theirs.BeginX, theirs.Size, theirs.Capacity
            other.construct()
        theirs.Size = 0

    def words(self) -> tuple[int, ...]:
        count = self.fields.Size
        return struct.unpack(f"<{count}q", self.heap.read(self.fields.BeginX, count * WORD))

    @internal("{0}::push_back", write="An element goes at the end, and is counted.")
    def push_back(self, word: int) -> None:
        end = self.fields.BeginX + self.fields.Size * WORD
        struct.pack_into("<q", self.heap.window(end, WORD), 0, word)
        self.fields.Size += 1

    def _inline_room(self) -> int:
        return self.this + self.struct["InlineElts"].offset


class DimVector(SmallVector):
    __slots__ = ()
    STRUCT = "DimVector"


class SymDimVector(SmallVector):
    __slots__ = ()
    STRUCT = "SymDimVector"

    def elements(self) -> list[SymInt]:
        begin = self.fields.BeginX
        return [SymInt.borrow(self.machine, begin + i * WORD) for i in range(len(self.words()))]

    def clear(self) -> None:
        self.resize(0)

    @internal("{0}::resize", write="Elements past the new size are destroyed.")
    def resize(self, count: int) -> None:
        for element in reversed(self.elements()[count:]):
            element.destruct()
            self.fields.Size -= 1
        self.reserve(count)
        while self.fields.Size < count:
            self.push_back(0)

    @branch(write="The vector has taken the clone's word.")
    def assign_clones(self, values: Sequence[SymInt]) -> None:
        """A symbolic element gets a node of its own, so that no two tensors share one."""
        self.clear()
        self.reserve(len(values))
        for value in values:
            clone = value.clone()
            self.push_back(clone.fields.data_)
            clone.fields.data_ = 0
