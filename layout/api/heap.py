"""`sim.heap`: the model's own checked libc, for users."""

from __future__ import annotations

import operator
from typing import Any

from layout.c10.machine import Machine
from layout.c10.marks import public
from layout.errors import MemoryFault
from layout.memory.block import Block, OwnsMemory
from layout.memory.libc import ffi
from layout.rules import arguments

_KIND = "bytes"
_ASKED = "The script asked for these bytes itself, so no method keeps anything in step with them."


def _address(pointer: Any) -> int:
    if isinstance(pointer, ffi.CData):
        return int(ffi.cast("uintptr_t", pointer))
    return 0 if pointer is None else arguments.size_t(pointer)


class Heap(OwnsMemory):
    """A simulator's allocator and memory, with every access checked.

    Addresses are integers, and 0 is null. cffi pointers such as `.raw` are accepted too.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The live blocks, oldest first, once collected handles have been destroyed."""
        machine = self.machine
        machine.drain()
        return tuple(block for block in machine.heap.live.values() if block.segment != "static")

    @property
    def allocations(self) -> int:
        """How many times `malloc` and `realloc` have been called, failures included."""
        return self.machine.heap.allocations

    @public("sim.heap.fail_nth")
    def fail_nth(self, n: int | None) -> None:
        """Make the nth `malloc` or `realloc` from now fail, once. 1 is the next; None cancels."""
        if n is not None and operator.index(n) < 1:
            raise ValueError(f"allocations count from 1, so {n} is none of them")
        heap = self.machine.heap
        heap.failing_allocation = 0 if n is None else heap.allocations + n

    @public("sim.heap.malloc")
    def malloc(self, nbytes: int) -> int:
        return self.machine.heap.malloc(arguments.size_t(nbytes), _KIND)

    @public("sim.heap.realloc")
    def realloc(self, pointer: Any, nbytes: int) -> int:
        """Resize a block, which always moves it. A size of 0 gives an empty block."""
        return self.machine.heap.realloc(_address(pointer), arguments.size_t(nbytes), _KIND)

    @public("sim.heap.free")
    def free(self, pointer: Any) -> None:
        self.machine.heap.free(_address(pointer))

    @public("sim.heap.memcpy", memcpy=_ASKED)
    def memcpy(self, dest: Any, source: Any, nbytes: int) -> None:
        self.machine.heap.memcpy(_address(dest), _address(source), arguments.size_t(nbytes))

    @public("sim.heap.memmove", memmove=_ASKED)
    def memmove(self, dest: Any, source: Any, nbytes: int) -> None:
        self.machine.heap.memmove(_address(dest), _address(source), arguments.size_t(nbytes))

    @public("sim.heap.memset", memset=_ASKED)
    def memset(self, dest: Any, byte: int, nbytes: int) -> None:
        """Fill `nbytes` at `dest` with `byte`. As in C, only its low eight bits count."""
        self.machine.heap.memset(
            _address(dest), operator.index(byte) & 0xFF, arguments.size_t(nbytes)
        )

    @public("sim.heap.read")
    def read(self, pointer: Any, nbytes: int) -> bytes:
        return self.machine.heap.read(_address(pointer), arguments.size_t(nbytes))

    @public("sim.heap.write", write=_ASKED)
    def write(self, pointer: Any, data: bytes) -> None:
        """Store bytes, as an assignment through a pointer would."""
        data = memoryview(data).tobytes()
        self.machine.heap.window(_address(pointer), len(data))[:] = data

    def check(self) -> None:
        if self.machine.closed:
            raise MemoryFault("this simulator is closed")
