"""Copies of the live blocks. Comparing with them finds what was written since the last look."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from layout.abi import Field
from layout.memory.block import Block
from layout.memory.heap import CheckedHeap

MAX_SHADOWED = 1 << 20
"""The largest block that gets a shadow copy. Of a larger one, only libc calls are recorded."""


class Write(NamedTuple):
    block: Block
    field: str
    before: int | float | bytes
    after: int | float | bytes
    offset: int
    contents: bytes


class Shadows:
    def __init__(self, heap: CheckedHeap) -> None:
        self._heap = heap
        self._memory: dict[Block, Any] = {}
        self._copies: dict[Block, bytearray] = {}

    def follow(self, block: Block) -> bytes | None:
        """Start watching a block, and give its contents; None if it is too large."""
        if block.nbytes > MAX_SHADOWED:
            return None
        memory = self._memory[block] = block.buffer()
        self._copies[block] = bytearray(memory)
        return bytes(memory)

    def forget(self, block: Block) -> None:
        self._memory.pop(block, None)
        self._copies.pop(block, None)

    def accept(self, block: Block, start: int, stop: int) -> bytes | None:
        """Copy into a block's shadow the bytes that a libc call wrote, and give those bytes."""
        if block not in self._memory:
            return None
        self._copies[block][start:stop] = contents = bytes(self._memory[block][start:stop])
        return contents

    def writes(self) -> list[Write]:
        """List the writes since the last look, and bring every shadow copy up to date."""
        if self._memory == self._copies:  # The usual case, and all of it runs in C.
            return []
        stale = [block for block, memory in self._memory.items() if memory != self._copies[block]]
        return [write for block in stale for write in self._catch_up(block)]

    def _catch_up(self, block: Block) -> Iterator[Write]:
        copy, now = self._copies[block], bytes(self._memory[block])
        for field in self._fields(block, copy, now):
            read = field.read_float if field.type in ("double", "float") else field.read
            if field.read(copy) != field.read(now):
                before = read(copy)
                field.write(copy, field.read(now))
                contents = bytes(copy[field.offset : field.offset + field.size])
                yield Write(block, field.path, before, read(now), field.offset, contents)
        if copy != now:  # Data has no fields, and neither has padding.
            differs = int.from_bytes(copy, "little") ^ int.from_bytes(now, "little")
            lowest_bit = differs & -differs
            start = (lowest_bit.bit_length() - 1) // 8
            stop = (differs.bit_length() + 7) // 8
            name = "(padding)" if block.struct else f"[{start}:{stop}]"
            old, new = bytes(copy[start:stop]), now[start:stop]
            copy[start:stop] = new
            yield Write(block, name, old, new, start, new)

    def _fields(self, block: Block, copy: bytearray, now: bytes) -> tuple[Field, ...]:
        """List the fields to compare in a block, in the order in which to report their writes."""
        if block.struct is None:
            return _words(block.nbytes // 8) if block.kind.endswith("[]") else ()

        # The order of writes between two looks is lost. Pointers that lead or led somewhere go
        # first, and other pointers last, which also picks the member of a union that fits.
        def rank(field: Field) -> int:
            if not field.is_pointer:
                return 1
            return 0 if any(self._heap.find(field.read(data)) for data in (copy, now)) else 2

        return tuple(sorted(block.struct.leaves, key=rank))


@cache
def _words(count: int) -> tuple[Field, ...]:
    return Field("", "", "int64_t", 0, 64 * count, "", count=count).elements() if count else ()
