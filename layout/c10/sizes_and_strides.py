"""c10::impl::SizesAndStrides: a tensor's shape, kept inside the tensor while it is small.

Up to five dimensions, the union holds five size slots and then five stride slots, so the strides
always start at slot 5. Past that, the union's first word points at a heap block that holds `rank`
sizes and then `rank` strides, so the strides have to move whenever the rank changes.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.errors import CheckError
from layout.rules import arguments
from layout.rules.constants import MAX_INLINE, SHAPE_BLOCK, WORD


def storage_bytes(rank: int) -> int:
    return 2 * rank * WORD


class SizesAndStrides(Handle):
    """A new one has one dimension, of size 0 and stride 1."""

    __slots__ = ()
    STRUCT = "SizesAndStrides"

    # Construction, copy and move

    @classmethod
    def _default(cls, machine: Machine) -> SizesAndStrides:
        """A new shape starts inline, so it needs no allocation."""
        self = cls._local(machine)
        self._construct()
        return self

    def _construct(self) -> None:
        """A new shape has one dimension, of size 0 and stride 1."""
        self.fields.size_ = 1
        self.fields.inlineStorage_[MAX_INLINE] = 1

    def _destruct(self) -> None:
        """Only a shape that spilled out of line has a block to free."""
        if not self._is_inline():
            self.machine.heap.free(self.fields.outOfLineStorage_)

    def copy(self) -> SizesAndStrides:
        """The copy constructor."""
        new = self._local(self.machine)
        rank = new.fields.size_ = self.fields.size_
        if self._is_inline():
            new._copy_inline(self)
        else:
            new._allocate(rank)
            new._copy_out_of_line(self)
        return new

    def copy_from(self, other: SizesAndStrides) -> None:
        """Copy assignment."""
        other = self._peer(other, SizesAndStrides)
        if self._address == other._address:
            return
        if other._is_inline():
            self._destruct()
            self._copy_inline(other)
        else:
            if self._is_inline():
                self._allocate(other.fields.size_)
            else:
                self._reallocate(other.fields.size_)
            self._copy_out_of_line(other)
        self.fields.size_ = other.fields.size_

    def move(self) -> SizesAndStrides:
        """The move constructor. It leaves this object with no dimensions."""
        new = self._local(self.machine)
        new._take(self)
        return new

    def move_from(self, other: SizesAndStrides) -> None:
        """Move assignment. It leaves `other` with no dimensions."""
        other = self._peer(other, SizesAndStrides)
        if self._address != other._address:
            self._destruct()
            self._take(other)

    def __eq__(self, other: object) -> bool:
        """Compares all ten inline slots, so what lies in the dead ones counts."""
        if not isinstance(other, SizesAndStrides):
            return NotImplemented
        machine, rank = self.machine, self.fields.size_
        machine.release.require(
            machine.traits.has_sizes_and_strides_equality, "SizesAndStrides::operator=="
        )
        if rank != self._peer(other, SizesAndStrides).fields.size_:
            return False
        nbytes = storage_bytes(max(rank, MAX_INLINE))
        read = machine.heap.read
        return read(self._sizes_data(), nbytes) == read(other._sizes_data(), nbytes)

    # Reading and writing

    def size(self) -> int:
        """The number of dimensions."""
        return int(self.fields.size_)

    def is_inline(self) -> bool:
        return self._is_inline()

    def sizes(self) -> tuple[int, ...]:
        return self._load(self._sizes_data(), self.fields.size_)

    def strides(self) -> tuple[int, ...]:
        return self._load(self._strides_data(), self.fields.size_)

    def size_at(self, index: int) -> int:
        return self._load(self._element(self._sizes_data(), index), 1)[0]

    def stride_at(self, index: int) -> int:
        return self._load(self._element(self._strides_data(), index), 1)[0]

    def set_size_at(self, index: int, value: int) -> None:
        """Overwrite one size, wherever the sizes are kept."""
        self._store(self._element(self._sizes_data(), index), [arguments.int64(value)])

    def set_stride_at(self, index: int, value: int) -> None:
        """Overwrite one stride, wherever the strides are kept."""
        self._store(self._element(self._strides_data(), index), [arguments.int64(value)])

    def set_sizes(self, sizes: Iterable[int]) -> None:
        """Take on the rank of `sizes`, then their values."""
        sizes = arguments.int64s(sizes)
        self.resize(len(sizes))
        self._store(self._sizes_data(), sizes)

    def set_strides(self, strides: Iterable[int]) -> None:
        """Overwrite the strides. Unlike `set_sizes`, this never changes the rank."""
        strides = arguments.int64s(strides)
        if len(strides) != self.fields.size_:
            raise CheckError(f"{len(strides)} strides were given for rank {self.fields.size_}")
        self._store(self._strides_data(), strides)

    # Resizing

    def resize(self, rank: int) -> None:
        """Change the rank. New dimensions get size 0 and stride 0.

        write: The rank is set last, because it selects the member of the union.
        """
        raw = self.fields
        old, new = raw.size_, arguments.rank(rank)
        if new == old:
            return
        if new <= MAX_INLINE and old <= MAX_INLINE:
            self._resize_inline(old, new)
        elif new <= MAX_INLINE:  # This case and the next three are upstream's resizeSlowPath.
            self._heap_to_inline(old)
        elif old <= MAX_INLINE:
            self._inline_to_heap(old, new)
        elif old < new:
            self._grow_on_heap(old, new)
        else:
            self._shrink_on_heap(old, new)
        raw.size_ = new

    def _resize_inline(self, old: int, new: int) -> None:
        """Both ranks fit inline, so nothing moves: new slots are zeroed and dropped ones linger."""
        if old < new:
            heap, slots = self.machine.heap, self._slots()
            heap.memset(slots + old * WORD, 0, (new - old) * WORD)
            heap.memset(slots + (MAX_INLINE + old) * WORD, 0, (new - old) * WORD)

    def _heap_to_inline(self, old: int) -> None:
        """The pointer is saved first, because the first size copied in will overwrite it.

        Five sizes and five strides are copied whatever the new rank is. The block has at least six
        of each, and a fixed count compiles to a few moves.

        free: Only the saved copy of the pointer still knows where the block is.
        """
        heap, slots = self.machine.heap, self._slots()
        block = self.fields.outOfLineStorage_
        heap.memcpy(slots, block, MAX_INLINE * WORD)
        heap.memcpy(slots + MAX_INLINE * WORD, block + old * WORD, MAX_INLINE * WORD)
        heap.free(block)

    def _inline_to_heap(self, old: int, new: int) -> None:
        """The pointer is stored last, because it shares its word with the first inline size.

        malloc: The new rank does not fit inline, so it gets one block for sizes and strides.
        memcpy: The old values are copied out while the union still holds them.
        memset: The new dimensions start at zero, which malloc does not promise.
        """
        heap, slots = self.machine.heap, self._slots()
        block = heap.malloc(storage_bytes(new), SHAPE_BLOCK)
        if not block:
            raise _no_memory(new)
        kept, added = old * WORD, (new - old) * WORD
        heap.memcpy(block, slots, kept)
        heap.memset(block + kept, 0, added)
        heap.memcpy(block + new * WORD, slots + MAX_INLINE * WORD, kept)
        heap.memset(block + new * WORD + kept, 0, added)
        self.fields.outOfLineStorage_ = block

    def _grow_on_heap(self, old: int, new: int) -> None:
        """The block grows first, because the strides move up into room that it does not have.

        write: The block may have moved, so the pointer takes what realloc returned.
        memmove: The strides follow the sizes, so they move up, onto bytes that they may overlap.
        memset: The new dimensions start at zero, in place of old strides or fresh bytes.
        """
        heap = self.machine.heap
        block = self._reallocate(new)
        heap.memmove(block + new * WORD, block + old * WORD, old * WORD)
        heap.memset(block + old * WORD, 0, (new - old) * WORD)
        heap.memset(block + (new + old) * WORD, 0, (new - old) * WORD)

    def _shrink_on_heap(self, old: int, new: int) -> None:
        """The strides move down first, because shrinking the block cuts off where they were.

        realloc: The strides are safely down, so the end of the block can go.
        write: The block may have moved, so the pointer takes what realloc returned.
        """
        block = self.fields.outOfLineStorage_
        self.machine.heap.memmove(block + new * WORD, block + old * WORD, new * WORD)
        self._reallocate(new)

    # The union

    def _is_inline(self) -> bool:
        return bool(self.fields.size_ <= MAX_INLINE)

    def _slots(self) -> int:
        return self._address + self.struct["inlineStorage_"].offset

    def _sizes_data(self) -> int:
        return self._slots() if self._is_inline() else int(self.fields.outOfLineStorage_)

    def _strides_data(self) -> int:
        return int(self._sizes_data() + max(self.fields.size_, MAX_INLINE) * WORD)

    def _allocate(self, rank: int) -> None:
        block = self.fields.outOfLineStorage_ = self.machine.heap.malloc(
            storage_bytes(rank), SHAPE_BLOCK
        )
        if not block:
            raise _no_memory(rank)

    def _reallocate(self, rank: int) -> int:
        # The result replaces the only pointer before it is checked, so a failure loses the block.
        raw, heap = self.fields, self.machine.heap
        block = raw.outOfLineStorage_ = heap.realloc(
            raw.outOfLineStorage_, storage_bytes(rank), SHAPE_BLOCK
        )
        if not block:
            raise _no_memory(rank)
        return block

    def _copy_inline(self, other: SizesAndStrides) -> None:
        """All ten slots are copied, dead ones too, as a fixed size needs no branch."""
        self.machine.heap.memcpy(self._slots(), other._slots(), storage_bytes(MAX_INLINE))

    def _copy_out_of_line(self, other: SizesAndStrides) -> None:
        """Two shapes never share a block, so its sizes and strides are copied."""
        dest, source = self.fields.outOfLineStorage_, other.fields.outOfLineStorage_
        self.machine.heap.memcpy(dest, source, storage_bytes(other.fields.size_))

    def _take(self, other: SizesAndStrides) -> None:
        """Inline slots have to be copied; a heap block just changes hands."""
        if other._is_inline():
            self._copy_inline(other)
        else:
            self.fields.outOfLineStorage_ = other.fields.outOfLineStorage_
            other.fields.outOfLineStorage_ = 0
        self.fields.size_ = other.fields.size_
        other.fields.size_ = 0

    def _element(self, data: int, index: Any) -> int:
        index = arguments.int64(index)
        if not 0 <= index < self.fields.size_:
            raise IndexError(f"dimension {index} does not exist at rank {self.fields.size_}")
        return int(data + index * WORD)

    def _load(self, address: int, count: int) -> tuple[int, ...]:
        memory = self.machine.heap.window(address, count * WORD)
        return struct.unpack_from(f"<{count}q", memory)

    def _store(self, address: int, values: list[int]) -> None:
        memory = self.machine.heap.window(address, len(values) * WORD)
        struct.pack_into(f"<{len(values)}q", memory, 0, *values)


def _no_memory(rank: int) -> CheckError:
    return CheckError(f"no memory for the sizes and strides of rank {rank}")
