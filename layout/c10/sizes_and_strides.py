"""c10::impl::SizesAndStrides: a tensor's shape, kept inside the tensor while it is small.

Up to five dimensions, the union holds five size slots and then five stride slots, so the strides
always start at slot 5. Past that, the union's first word points at a heap block that holds `rank`
sizes and then `rank` strides, so the strides have to move whenever the rank changes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import branch, constructor, internal, public
from layout.errors import CheckError, undefined
from layout.memory.libc import ffi
from layout.rules import arguments
from layout.rules.constants import MAX_INLINE, SHAPE_BLOCK, WORD

_UNION = WORD  # Its offset: it follows the rank.
_RANK_LAST = "The rank is set last, because it selects the member of the union."
_START_AT_ZERO = "The new dimensions start at zero, which the allocator does not promise."
_MAY_HAVE_MOVED = "The block may have moved, so the pointer takes what realloc returned."


def storage_bytes(rank: int) -> int:
    return 2 * rank * WORD


class SizesAndStrides(Handle):
    __slots__ = ()
    STRUCT = "SizesAndStrides"

    # Construction, copy and move

    @classmethod
    @constructor("{0}::{0}", write="A new shape has one dimension, of size 0 and stride 1.")
    def default(cls, machine: Machine) -> SizesAndStrides:
        self = cls.local(machine)
        self.construct()
        return self

    def construct(self) -> None:
        self.fields.size_ = 1
        self.fields.inlineStorage_[MAX_INLINE] = 1

    @internal("{0}::~{0}", free="A shape that spilled out of line owns its block.")
    def destruct(self) -> None:
        if not self._is_inline():
            self.heap.free(self.fields.outOfLineStorage_)

    @public("{0}::{0}(const {0}&)", write="The copy gets the same rank.")
    def copy(self) -> SizesAndStrides:
        new = self.local(self.machine)
        rank = new.fields.size_ = self.fields.size_
        if self._is_inline():
            new._copy_inline(self)
        else:
            new._allocate(rank)
            new._copy_out_of_line(self)
        return new

    @public("{0}::operator=(const {0}&)", write="The rank, and any pointer, now fit the copy.")
    def copy_from(self, other: SizesAndStrides) -> None:
        other = self.peer(other, SizesAndStrides)
        if self.this == other.this:
            return
        if other._is_inline():
            self.destruct()
            self._copy_inline(other)
        else:
            if self._is_inline():
                self._allocate(other.fields.size_)
            else:
                self._reallocate(other.fields.size_)
            self._copy_out_of_line(other)
        self.fields.size_ = other.fields.size_

    @public("{0}::{0}({0}&&)", "Leaves this one with rank 0.", write="Every slot starts as zero.")
    def move(self) -> SizesAndStrides:
        new = self.local(self.machine)
        new._take(self)
        return new

    @public("{0}::operator=({0}&&)", "Leaves the other with rank 0.")
    def move_from(self, other: SizesAndStrides) -> None:
        other = self.peer(other, SizesAndStrides)
        if self.this != other.this:
            self.destruct()
            self._take(other)

    @public("SizesAndStrides::operator==", "Inline shapes compare all ten slots, dead ones too.")
    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple | list):
            raise TypeError("a SizesAndStrides is not a sequence; compare its sizes() or strides()")
        if not isinstance(other, SizesAndStrides):
            return NotImplemented
        has_it = self.machine.traits.has_sizes_and_strides_equality
        self.machine.release.require(has_it, "SizesAndStrides::operator==")
        if self.fields.size_ != self.peer(other, SizesAndStrides).fields.size_:
            return False
        count = 2 * self._first_stride()
        return list(self._words(0, count)) == list(other._words(0, count))

    # Reading and writing

    @public("SizesAndStrides::size", "Reads the rank.")
    def size(self) -> int:
        return int(self.fields.size_)

    @public("SizesAndStrides::isInline", "Tests whether the rank is at most 5.")
    def is_inline(self) -> bool:
        return self._is_inline()

    @public("SizesAndStrides::sizes_arrayref")
    def sizes(self) -> tuple[int, ...]:
        return tuple(self._words(0, self.fields.size_))

    @public("SizesAndStrides::strides_arrayref")
    def strides(self) -> tuple[int, ...]:
        return tuple(self._words(self._first_stride(), self.fields.size_))

    @public("SizesAndStrides::size_at")
    def size_at(self, index: int) -> int:
        return int(self._words(self._dimension(index), 1)[0])

    @public("SizesAndStrides::stride_at")
    def stride_at(self, index: int) -> int:
        return int(self._words(self._first_stride() + self._dimension(index), 1)[0])

    @public("SizesAndStrides::size_at", write="One size is overwritten, wherever it is kept.")
    def set_size_at(self, index: int, value: int) -> None:
        self._words(self._dimension(index), 1)[0] = arguments.int64(value)

    @public("SizesAndStrides::stride_at", write="One stride is overwritten, wherever it is kept.")
    def set_stride_at(self, index: int, value: int) -> None:
        self._words(self._first_stride() + self._dimension(index), 1)[0] = arguments.int64(value)

    @public("SizesAndStrides::set_sizes", write="The rank is right by now, so the sizes go in.")
    def set_sizes(self, sizes: Iterable[int]) -> None:
        sizes = arguments.int64s(sizes)
        self.resize(len(sizes))
        self._words(0, len(sizes))[0 : len(sizes)] = sizes

    @public("SizesAndStrides::set_strides", write="A stride is how many elements one step skips.")
    def set_strides(self, strides: Iterable[int]) -> None:
        strides = arguments.int64s(strides)
        if len(strides) != self.fields.size_:
            raise CheckError(f"{len(strides)} strides were given for rank {self.fields.size_}")
        self._words(self._first_stride(), len(strides))[0 : len(strides)] = strides

    # Resizing

    @public("SizesAndStrides::resize", "Changes the rank. New dimensions are 0.", write=_RANK_LAST)
    def resize(self, rank: int) -> None:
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

    @branch("resize inline", memset="Both ranks fit inline, so the new slots are just zeroed.")
    def _resize_inline(self, old: int, new: int) -> None:
        if old < new:
            heap, slots = self.heap, self.this + _UNION
            heap.memset(slots + old * WORD, 0, (new - old) * WORD)
            heap.memset(slots + (MAX_INLINE + old) * WORD, 0, (new - old) * WORD)

    @branch(
        "heap to inline",
        memcpy="Five values come back whatever the new rank is, through a saved pointer.",
        free="Only the saved copy of the pointer still knows where the block is.",
    )
    def _heap_to_inline(self, old: int) -> None:
        heap, slots = self.heap, self.this + _UNION
        block = self.fields.outOfLineStorage_  # The first size copied in will overwrite it.
        # The block has at least six of each, and a fixed count compiles to a few moves.
        heap.memcpy(slots, block, MAX_INLINE * WORD)
        heap.memcpy(slots + MAX_INLINE * WORD, block + old * WORD, MAX_INLINE * WORD)
        heap.free(block)

    @branch(
        "inline to heap",
        malloc="The new rank does not fit inline, so it gets one block for sizes and strides.",
        memcpy="The old values are copied out while the union still holds them.",
        memset=_START_AT_ZERO,
        write="The pointer is stored last, because it shares its word with the first inline size.",
    )
    def _inline_to_heap(self, old: int, new: int) -> None:
        heap, slots = self.heap, self.this + _UNION
        block = heap.malloc(storage_bytes(new), SHAPE_BLOCK)
        if not block:
            raise _no_memory(new)
        kept, added = old * WORD, (new - old) * WORD
        heap.memcpy(block, slots, kept)
        heap.memset(block + kept, 0, added)
        heap.memcpy(block + new * WORD, slots + MAX_INLINE * WORD, kept)
        heap.memset(block + new * WORD + kept, 0, added)
        self.fields.outOfLineStorage_ = block

    @branch(
        "grow on heap",
        realloc="The block grows first, because the strides need room that it does not have.",
        write=_MAY_HAVE_MOVED,
        memmove="The strides follow the sizes, so they go to higher offsets, and may overlap.",
        memset=_START_AT_ZERO,
    )
    def _grow_on_heap(self, old: int, new: int) -> None:
        heap, block = self.heap, self._reallocate(new)
        heap.memmove(block + new * WORD, block + old * WORD, old * WORD)
        heap.memset(block + old * WORD, 0, (new - old) * WORD)
        heap.memset(block + (new + old) * WORD, 0, (new - old) * WORD)

    @branch(
        "shrink on heap",
        memmove="The strides go to lower offsets first, as shrinking cuts off where they were.",
        realloc="The strides have moved, so the end of the block can go.",
        write=_MAY_HAVE_MOVED,
    )
    def _shrink_on_heap(self, old: int, new: int) -> None:
        block = self.fields.outOfLineStorage_
        self.heap.memmove(block + new * WORD, block + old * WORD, new * WORD)
        self._reallocate(new)

    # The union

    def load(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The sizes and the strides, at one look."""
        rank, first_stride = self.fields.size_, self._first_stride()
        both = tuple(self._words(0, first_stride + rank))
        return both[:rank], both[first_stride:]

    def _is_inline(self) -> bool:
        return bool(self.fields.size_ <= MAX_INLINE)

    def _words(self, start: int, count: int) -> Any:
        """Part of the union's ten slots, or of the heap block, as a C array."""
        raw = self.fields
        if raw.size_ <= MAX_INLINE:
            return raw.inlineStorage_[start : start + count]
        memory = self.heap.window(raw.outOfLineStorage_ + start * WORD, count * WORD)
        return ffi.from_buffer("int64_t[]", memory)

    def _first_stride(self) -> int:
        rank: int = self.fields.size_
        return MAX_INLINE if rank <= MAX_INLINE else rank

    @branch(malloc="Two shapes never share a block.", write="The pointer takes what malloc gave.")
    def _allocate(self, rank: int) -> None:
        block = self.fields.outOfLineStorage_ = self.heap.malloc(storage_bytes(rank), SHAPE_BLOCK)
        if not block:
            raise _no_memory(rank)

    def _reallocate(self, rank: int) -> int:
        # The result replaces the only pointer before it is checked, so a failure loses the block.
        block = self.heap.realloc(self.fields.outOfLineStorage_, storage_bytes(rank), SHAPE_BLOCK)
        self.fields.outOfLineStorage_ = block
        if not block:
            raise _no_memory(rank)
        return block

    @branch(memcpy="All ten slots are copied, dead ones too, as a fixed size needs no branch.")
    def _copy_inline(self, other: SizesAndStrides) -> None:
        self.heap.memcpy(self.this + _UNION, other.this + _UNION, storage_bytes(MAX_INLINE))

    @branch(memcpy="Sizes and strides lie side by side, so one copy takes both.")
    def _copy_out_of_line(self, other: SizesAndStrides) -> None:
        dest, source = self.fields.outOfLineStorage_, other.fields.outOfLineStorage_
        self.heap.memcpy(dest, source, storage_bytes(other.fields.size_))

    @branch(write="A move takes the rank, and any heap block just changes hands.")
    def _take(self, other: SizesAndStrides) -> None:
        if other._is_inline():
            self._copy_inline(other)
        else:
            self.fields.outOfLineStorage_ = other.fields.outOfLineStorage_
            other.fields.outOfLineStorage_ = 0
        self.fields.size_ = other.fields.size_
        other.fields.size_ = 0

    def _dimension(self, index: Any) -> int:
        if not 0 <= (dimension := arguments.int64(index)) < self.fields.size_:
            raise undefined(
                IndexError(f"dimension {dimension} does not exist at rank {self.fields.size_}")
            )
        return dimension


def _no_memory(rank: int) -> CheckError:
    return CheckError(f"no memory for the sizes and strides of rank {rank}")
