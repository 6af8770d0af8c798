"""What the C++ runtime gives the model: memory, `new`, vtables, and destructors that run."""

from __future__ import annotations

import struct
from collections import deque
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

from layout.abi import Release, Struct, classes
from layout.c10.symbols import Symbols
from layout.errors import CheckError, LayoutError, MemoryFault
from layout.memory.block import Block, Origin
from layout.memory.heap import MAX_BYTES, CheckedHeap

if TYPE_CHECKING:
    from layout.c10.handle import Handle

BORROWED = 0
"""The key of handles that own nothing. It is valid for as long as the machine is open."""

_LEAKS_LISTED = 10


class Machine:
    """The state that all the objects of one simulator share."""

    def __init__(self, release: Release, max_bytes: int = MAX_BYTES) -> None:
        self.release = release
        self.traits = release.traits
        self.heap = CheckedHeap(max_bytes)
        self.allocates_data = True
        """When false, storages get an address but no bytes, so any shape fits."""
        self.closed = False
        self.depth = 0
        """How many public methods are running."""
        self.temporaries: list[Handle] = []
        """The values that those methods made, which end when they do."""
        self.owned: dict[int, Any] = {BORROWED: None}
        """What each owning handle has to destroy. This outlives a handle that is collected."""
        self.collected: deque[int] = deque()
        self.statics: dict[str, int] = {}
        self._keys = count(1)
        self._dynamic_types: dict[int, str] = {}

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols()

    # Objects

    def new(self, struct: Struct) -> int:
        """C++'s `new`, with every field zero."""
        address = self.heap.malloc(struct.size, struct.name, struct)
        if not address:
            raise CheckError(f"std::bad_alloc: no memory for a {struct.name}")
        self.zero_fields(self.heap.live[address], struct)
        return address

    @staticmethod
    def zero_fields(block: Block, struct: Struct) -> None:
        """Constructors write fields, so padding keeps whatever was there."""
        memory = block.buffer()
        memory[:] = (int.from_bytes(memory, "little") & ~struct.mask).to_bytes(
            struct.size, "little"
        )

    # The library's image

    def static_address(self, name: str) -> int:
        """A stand-in address for one of the library's functions or globals."""
        if name not in self.statics:
            self.statics[name] = self.heap.static(8, name).address
        return self.statics[name]

    def vtable(self, type_name: str) -> int:
        """What the `vptr` of a `type_name` holds."""
        if type_name not in self.statics:
            vptr = self.statics[type_name] = build_vtable(self.heap, type_name)
            self._dynamic_types[vptr] = type_name
        return self.statics[type_name]

    def dynamic_type(self, vptr: int) -> str:
        if vptr not in self._dynamic_types:
            raise MemoryFault(f"a virtual call through {vptr:#x}, which is not a vtable", vptr)
        return self._dynamic_types[vptr]

    # Lifetimes

    def own(self, kind: type[Handle], block: Block, address: int) -> int:
        key = next(self._keys)
        self.owned[key] = kind, block, address
        return key

    def destroy(self, key: int) -> None:
        """Run a handle's destructor, and give back its stack slot if it has one."""
        kind, block, address = self.owned.pop(key)
        if block.freed:
            raise MemoryFault(f"use after free: a destructor runs on {block}", address)
        try:
            kind._borrow(self, address)._destruct()
        finally:
            if block.segment == "stack" and not block.freed:
                self.heap.release(block, "pop")

    def end_scope(self, start: int, result: object) -> None:
        """Destroy the temporaries from `start` on, newest first, except those in `result`."""
        ending = self.temporaries[start:]
        del self.temporaries[start:]
        returned = set(map(id, result)) if type(result) is tuple else {id(result)}
        if self.depth > 1:  # They are now temporaries of the caller.
            self.temporaries += [handle for handle in ending if id(handle) in returned]
        for handle in reversed(ending):
            if id(handle) not in returned and handle._key in self.owned:
                self.destroy(handle._key)

    def drain(self) -> None:
        """Destroy what Python has collected. This only ever happens between public calls."""
        while self.collected:
            key = self.collected.popleft()
            if key in self.owned:
                kind = self.owned[key][0]
                self._destroy_alone(key, (f"~{kind.__name__}, once collected", "", 0), True)

    def close(self) -> LayoutError | None:
        """Destroy every object and free all memory. Gives the first fault, or else the leaks."""
        if self.closed:
            return None
        faults: list[LayoutError] = []
        for key in sorted(self.owned.keys() - {BORROWED}, reverse=True):
            try:
                self._destroy_alone(key, ("Simulator.close", "", 0), False)
            except LayoutError as fault:
                faults.append(fault)
        leaks = [block for block in self.heap.live.values() if block.segment != "static"]
        if leaks:
            lines = [f"\n  {block}" for block in leaks[:_LEAKS_LISTED]]
            more = "\n  ..." if len(leaks) > _LEAKS_LISTED else ""
            headline = f"leak: {len(leaks)} block{'s' * (len(leaks) > 1)} never freed"
            faults.append(MemoryFault(headline + "".join(lines) + more, leaks[0].address))
        if self.heap.observer:
            self.heap.observer.closing()
        self.closed = True
        self.owned.clear()
        self.heap.observer = None
        self.heap.close()
        return faults[0] if faults else None

    def _destroy_alone(self, key: int, origin: Origin, collected: bool) -> None:
        self.heap.origin = origin
        if self.heap.observer:
            self.heap.observer.begin_call(collected)
        self.depth += 1
        try:
            self.destroy(key)
        finally:
            self.end_scope(0, None)
            self.depth -= 1
            if self.heap.observer:
                self.heap.observer.end_call()


def build_vtable(heap: CheckedHeap, name: str) -> int:
    """Lay out just enough to find a name from a vptr, and return that vptr.

    The word before a vtable's first slot points at a type_info, whose second word points at the
    name. The one slot here is empty, since the model's methods are Python.
    """
    text = classes.mangle(name).encode() + b"\0"
    words = struct.Struct("<QQQQ")
    block = heap.static(words.size + 256, f"vtable for {name}")
    type_info, name_address = block.address + 16, block.address + words.size
    block.buffer()[:] = words.pack(type_info, 0, 0, name_address) + text.ljust(256, b"\0")
    return block.address + 8
