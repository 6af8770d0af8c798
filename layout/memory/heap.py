"""libc's allocator and copies, each checked before it runs.

As under AddressSanitizer, freed memory waits in a quarantine and `realloc` always moves. Otherwise
libc would hand an address straight back, and a write through a stale pointer would look valid.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from layout.abi import Struct
from layout.errors import LimitExceeded, MemoryFault
from layout.memory.block import FREED, FRESH, Block, Origin, OwnsMemory, Segment
from layout.memory.block_index import RED_ZONE, BlockIndex
from layout.memory.libc import ffi, libc, window
from layout.memory.observer import Observer

MAX_BYTES = 1 << 30
QUARANTINE_BLOCKS = 4096
QUARANTINE_BYTES = 16 << 20

_NO_BLOCK = Block(0, 1, -1, "", None, "static", 0, ("", "", 0))
"""A block that holds no address, to fill the cache of recent blocks at the start."""


class CheckedHeap(OwnsMemory):
    """All the memory of one simulator."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.live: dict[int, Block] = {}
        self.live_bytes = 0
        self.max_bytes = max_bytes
        self.allocations = 0
        """How many times `malloc` and `realloc` were called."""
        self.failing_allocation = 0
        self.origin: Origin = ("", "", 0)
        """The public call that is running."""
        self.observer: Observer | None = None
        self._serial = 0
        self._index = BlockIndex()
        self._last = self._before_last = _NO_BLOCK
        self._quarantine: deque[Block] = deque()
        self._quarantined_bytes = 0

    # libc's interface

    def malloc(
        self, nbytes: int, kind: str, struct: Struct | None = None, alignment: int = 0
    ) -> int:
        """The address of a new, poisoned block; or 0, if this allocation was set to fail."""
        if self.observer:
            self.observer.find_writes()
        self.allocations += 1
        block = None
        if self.allocations != self.failing_allocation:
            block = self.allocate(nbytes, kind, struct, "heap", alignment)
        if self.observer:
            self.observer.allocated("malloc", nbytes, block)
        return block.address if block else 0

    def realloc(self, address: int, nbytes: int, kind: str) -> int:
        """Move a block's bytes to a new block. A failure gives 0, and keeps the old block."""
        if not address:
            return self.malloc(nbytes, kind)
        old = self._freeable(address, "realloc")
        if self.observer:
            self.observer.find_writes()
        self.allocations += 1
        block = None
        if self.allocations != self.failing_allocation:
            if self._last is old:  # So that the new block takes its place, and not its owner's.
                self._last = self._before_last
            block = self.allocate(nbytes, old.kind, None, "heap", 0)
            libc.memcpy(block.address, address, min(nbytes, old.nbytes))
            self._retire(old)
        if self.observer:
            self.observer.allocated("realloc", nbytes, block, old)
        return block.address if block else 0

    def free(self, address: int) -> None:
        if address:
            self.release(self._freeable(address, "free"), "free")

    def memcpy(self, dest: int, source: int, nbytes: int) -> None:
        target = self.locate(dest, nbytes, "memcpy writes")
        source_block = self.locate(source, nbytes, "memcpy reads")
        if -nbytes < dest - source < nbytes:
            raise MemoryFault(
                f"memcpy of {nbytes} bytes from {source:#x} to {dest:#x} overlaps itself, "
                f"which only memmove allows, in {target}",
                dest,
            )
        if self.observer:
            self.observer.find_writes()
        libc.memcpy(dest, source, nbytes)
        if self.observer:
            self.observer.filled("memcpy", target, dest, nbytes, source_block, source)

    def memmove(self, dest: int, source: int, nbytes: int) -> None:
        target = self.locate(dest, nbytes, "memmove writes")
        source_block = self.locate(source, nbytes, "memmove reads")
        if self.observer:
            self.observer.find_writes()
        libc.memmove(dest, source, nbytes)
        if self.observer:
            self.observer.filled("memmove", target, dest, nbytes, source_block, source)

    def memset(self, dest: int, byte: int, nbytes: int) -> None:
        target = self.locate(dest, nbytes, "memset writes")
        if self.observer:
            self.observer.find_writes()
        libc.memset(dest, byte, nbytes)
        if self.observer:
            self.observer.filled("memset", target, dest, nbytes)

    # Memory that C++ gets without the allocator

    def push(self, struct: Struct) -> Block:
        """Allocate room for a local variable. `release` gives it back."""
        if self.observer:
            self.observer.find_writes()
        block = self.allocate(struct.size, struct.name, struct, "stack", 0)
        if self.observer:
            self.observer.allocated("push", struct.size, block)
        return block

    def static(self, nbytes: int, kind: str, struct: Struct | None = None) -> Block:
        """Allocate room for something that would be part of the library's image."""
        return self.allocate(nbytes, kind, struct, "static", 0)

    def release(self, block: Block, op: str) -> None:
        if self.observer:
            self.observer.find_writes()
        self._retire(block)
        if self.observer:
            self.observer.released(op, block)

    # Checked access

    def locate(self, address: int, nbytes: int, doing: str = "an access touches") -> Block:
        """The live block that holds all `nbytes` at `address`. Every access starts here."""
        end = address + nbytes
        # Most accesses are to one of two blocks: an object, and what it points at.
        if self._last.address <= address and end <= self._last.limit:
            return self._last
        if self._before_last.address <= address and end <= self._before_last.limit:
            return self._before_last
        block = self.live.get(address) or self._index.find(address)
        if block and end <= block.limit:
            self._last, self._before_last = block, self._last
            return block
        what = f"{doing} {nbytes} bytes at {address:#x}"
        if block is None:
            where = "in no block of this simulator" if address else "a null pointer"
            raise MemoryFault(f"{what}, which is {where}", address)
        if block.freed:
            raise MemoryFault(f"use after free: {what}, in {block}", address)
        raise MemoryFault(f"overrun: {what}, {end - block.limit} past the end of {block}", address)

    def find(self, address: int) -> Block | None:
        """The block at `address`, even a freed one that is still in quarantine."""
        return self._index.find(address)

    def window(self, address: int, nbytes: int) -> Any:
        """A writable buffer, for use before the next call that could free it."""
        self.locate(address, nbytes)
        return window(address, nbytes)

    def read(self, address: int, nbytes: int) -> bytes:
        return bytes(self.window(address, nbytes))

    def pin(self, address: int, nbytes: int) -> Any:
        """A writable buffer that stays valid: libc's `free` waits until the buffer is gone."""
        block = self.locate(address, nbytes)
        if block.pin is None:
            base = block.address
            block.pin = ffi.gc(ffi.cast("char *", base), lambda _: libc.free(base))
        start = address - block.address
        return memoryview(ffi.buffer(block.pin, block.nbytes))[start : start + nbytes]

    def check_room(self, nbytes: int) -> None:
        if self.live_bytes + nbytes > self.max_bytes:
            raise LimitExceeded(
                f"{nbytes:,} more bytes would take this simulator past its limit of "
                f"{self.max_bytes:,}. Pass a larger max_bytes to Simulator, or use "
                "device='meta', which needs no data."
            )

    def close(self) -> None:
        """Give everything back to libc."""
        for block in (*self.live.values(), *self._quarantine):
            block.limit = 0
            self._give_back(block)
        self.live.clear()
        self._quarantine.clear()
        self.live_bytes = self._quarantined_bytes = 0

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():  # On the way out, the modules that `close` needs may be gone.
            self.close()

    def allocate(
        self, nbytes: int, kind: str, struct: Struct | None, segment: Segment, alignment: int
    ) -> Block:
        if self.live_bytes + nbytes > self.max_bytes:
            self.check_room(nbytes)
        if alignment:
            # aligned_alloc wants a size that is a multiple of the alignment.
            rounded_up = (nbytes + RED_ZONE + alignment - 1) // alignment * alignment
            address = libc.aligned_alloc(alignment, rounded_up)
        else:
            address = libc.malloc(nbytes + RED_ZONE)
        if not address:
            raise MemoryError(f"libc could not supply {nbytes:,} bytes")
        libc.memset(address, FRESH, nbytes)
        serial = 0
        if segment != "static":  # Statics come on first use, and must not shift the numbering.
            serial = self._serial = self._serial + 1
        block = Block(serial, address, nbytes, kind, struct, segment, alignment, self.origin)
        self.live[address] = block
        self.live_bytes += nbytes
        self._index.unfiled.add(block)
        if self._last.limit:
            self._before_last = self._last
        self._last = block
        return block

    def _freeable(self, address: int, call: str) -> Block:
        block = self.live.get(address)
        if block and block.segment == "heap":
            return block
        block = self._index.find(address)
        if block and block.freed:
            raise MemoryFault(f"double free: {call} of {address:#x}, in {block}", address)
        where = f"{block.segment} {block}" if block else "no block of this simulator"
        raise MemoryFault(
            f"{call} of {address:#x}, which malloc did not return: it is in {where}", address
        )

    def _retire(self, block: Block) -> None:
        """Mark a block as freed. It waits in quarantine, poisoned, unless it is too large."""
        del self.live[block.address]
        self.live_bytes -= block.nbytes
        block.limit = 0
        block.freed_by = self.origin
        if block.nbytes > QUARANTINE_BYTES // 2:  # It would flush out everything else.
            self._give_back(block)
            return
        if block.pin is None:
            libc.memset(block.address, FREED, block.nbytes)
        waiting = self._quarantine
        waiting.append(block)
        self._quarantined_bytes += block.nbytes
        while len(waiting) > QUARANTINE_BLOCKS or self._quarantined_bytes > QUARANTINE_BYTES:
            oldest = waiting.popleft()
            self._quarantined_bytes -= oldest.nbytes
            self._give_back(oldest)

    def _give_back(self, block: Block) -> None:
        if block in self._index.unfiled:
            self._index.unfiled.remove(block)
        else:
            self._index.remove(block)
        if block.pin is None:
            libc.free(block.address)
        block.pin = None
