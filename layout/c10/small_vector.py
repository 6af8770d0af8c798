"""c10::SmallVector with room for five: DimVector of integers, and SymDimVector of SymInts."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.sym_int import SymInt
from layout.errors import CheckError

if TYPE_CHECKING:
    from typing_extensions import Self

WORD = 8
INLINE = 5


@contextmanager
def local_vector(machine: Machine, values: Sequence[int], *, small: bool) -> Iterator[None]:
    """What a function's own vector costs: a std::vector allocates, a SmallVector only past five."""
    if small and len(values) <= INLINE:
        yield
        return
    capacity = _grown(INLINE, len(values)) if small else len(values)
    block = _allocate(machine, capacity, "int64_t")
    try:
        memory = machine.heap.window(block, len(values) * WORD)
        struct.pack_into(f"<{len(values)}q", memory, 0, *values)
        yield
    finally:
        machine.heap.free(block)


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
    def _empty(cls, machine: Machine) -> Self:
        self = cls._local(machine)
        self._construct()
        return self

    def _construct(self) -> None:
        self.fields.BeginX = self._inline_room()
        self.fields.Capacity = len(self.fields.InlineElts)

    def _destruct(self) -> None:
        """A vector has a block to free only if it outgrew its inline room."""
        self._clear()
        if self.fields.BeginX != self._inline_room():
            self.machine.heap.free(self.fields.BeginX)

    def _clear(self) -> None:
        self.fields.Size = 0

    def _reserve(self, count: int) -> None:
        """Past its capacity, a vector moves to a heap block at least twice as large."""
        raw, heap = self.fields, self.machine.heap
        if count <= raw.Capacity:
            return
        capacity = _grown(raw.Capacity, count)
        block = _allocate(self.machine, capacity, self.struct["BeginX"].type)
        heap.window(block, raw.Size * WORD)[:] = heap.read(raw.BeginX, raw.Size * WORD)
        if raw.BeginX != self._inline_room():
            heap.free(raw.BeginX)
        raw.BeginX, raw.Capacity = block, capacity

    def _take(self, other: Self) -> None:
        """Move assignment: a heap block changes hands, and inline elements are moved over."""
        raw, theirs = self.fields, other.fields
        if theirs.BeginX == other._inline_room():
            self._clear()
            for word in other._words():
                self._append_word(word)
        else:
            self._destruct()
            raw.BeginX, raw.Size, raw.Capacity = theirs.BeginX, theirs.Size, theirs.Capacity
            other._construct()
        theirs.Size = 0

    def _words(self) -> tuple[int, ...]:
        count = self.fields.Size
        return struct.unpack(f"<{count}q", self.machine.heap.read(self.fields.BeginX, count * WORD))

    def _append_word(self, word: int) -> None:
        end = self.fields.BeginX + self.fields.Size * WORD
        struct.pack_into("<q", self.machine.heap.window(end, WORD), 0, word)
        self.fields.Size += 1

    def _inline_room(self) -> int:
        return self._address + self.struct["InlineElts"].offset


class DimVector(SmallVector):
    __slots__ = ()
    STRUCT = "DimVector"


class SymDimVector(SmallVector):
    __slots__ = ()
    STRUCT = "SymDimVector"

    def _elements(self) -> list[SymInt]:
        begin = self.fields.BeginX
        return [SymInt._borrow(self.machine, begin + i * WORD) for i in range(len(self._words()))]

    def _clear(self) -> None:
        self._resize(0)

    def _resize(self, count: int) -> None:
        for element in reversed(self._elements()[count:]):
            element._destruct()
            self.fields.Size -= 1
        self._reserve(count)
        while self.fields.Size < count:
            self._append_word(0)

    def _assign_clones(self, values: Sequence[SymInt]) -> None:
        """Each element gets a node of its own, so that no two tensors share one."""
        self._clear()
        self._reserve(len(values))
        for value in values:
            clone = value.clone()
            self._append_word(clone.fields.data_)
            clone.fields.data_ = 0
