"""What the C++ runtime gives the model: memory, `new`, vtables, and destructors that run."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from functools import cache, cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from layout.abi import Release, Struct, rtti
from layout.c10.symbols import Symbols
from layout.errors import CheckError, LayoutError, MemoryFault
from layout.memory.block import FRESH, Block, Origin, OwnsMemory
from layout.memory.events import Frame
from layout.memory.heap import MAX_BYTES, CheckedHeap
from layout.memory.interrupts import Interrupts
from layout.memory.observer import Observer
from layout.wording import counted

if TYPE_CHECKING:
    from layout.c10.handle import Handle

_Method = Callable[..., Any]
_Handle = TypeVar("_Handle", bound="Handle")

BORROWED = 0
"""The key of handles that own nothing. It is valid for as long as the machine is open."""

_LEAKS_LISTED = 10
_DROPPED = "Python has dropped the last handle, so the C++ destructor runs."
_CLOSING = "The simulator is closing, so it destroys what is left."


@cache
def _counts(release: Release, count: int) -> tuple[slice, bytes]:
    """Where the two counts lie, side by side, and their bytes when both are `count`."""
    strong, weak = release.strong_count, release.weak_count
    memory = bytearray(weak.offset + weak.size)
    strong.write(memory, count)
    weak.write(memory, count)
    return slice(strong.offset, len(memory)), bytes(memory[strong.offset :])


class _PendingDestructor(weakref.ref[Any]):
    """What an owning handle has to destroy. This outlives the handle.

    Unlike `__del__`, a weak reference can report its end with no Python code for Ctrl-C to cut.
    """

    __slots__ = ("what",)
    what: tuple[int, type[Handle], Block, int]


class Machine(OwnsMemory):
    """The state that all the objects of one simulator share."""

    def __init__(self, release: Release, max_bytes: int = MAX_BYTES) -> None:
        self.release = release
        self.traits = release.traits
        self.struct = cache(release.struct)
        self.counts = _counts(release, 0), _counts(release, 1)
        self.heap = CheckedHeap(max_bytes)
        self.allocates_data = True
        """When false, storages get an address but no bytes, so any shape fits."""
        self.closed = False
        self.in_call = False
        self.temporaries: list[Handle] = []
        """The values that the running methods made, which end when they do."""
        self.owned: dict[int, Any] = {BORROWED: None}
        self.collected: deque[_PendingDestructor] = deque()
        self.statics: dict[str, int] = {}
        self.python_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """By address, the handle that stands for a storage's one Python object."""
        self._keys = count(1)
        self._dynamic_types: dict[int, str] = {}
        self._interrupts = Interrupts()

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols()

    # Objects

    def new(self, struct: Struct) -> int:
        """C++'s `operator new`: room for a constructor to fill in."""
        address = self.heap.malloc(struct.size, struct.name, struct)
        if not address:
            raise CheckError(f"std::bad_alloc: no memory for a {struct.name}")
        return address

    @staticmethod
    @cache
    def zeroed(struct: Struct) -> bytes:
        """A fresh block, once every field is zero."""
        fresh = int.from_bytes(bytes([FRESH]) * struct.size, "little")
        return (fresh & ~struct.mask).to_bytes(struct.size, "little")

    # The library's image

    def static_address(self, name: str) -> int:
        """A stand-in address for one of the library's functions or globals."""
        if name not in self.statics:
            self.statics[name] = self.heap.static(8, name).address
        return self.statics[name]

    def vtable(self, type_name: str) -> int:
        """What the `vptr` of a `type_name` holds."""
        if type_name not in self.statics:
            block = self.heap.static(rtti.VTABLE_SIZE, f"vtable for {type_name}")
            block.buffer()[:], vptr = rtti.vtable(self.release, type_name, block.address)
            self.statics[type_name], self._dynamic_types[vptr] = vptr, type_name
        return self.statics[type_name]

    def dynamic_type(self, vptr: int) -> str:
        if vptr not in self._dynamic_types:
            raise MemoryFault(f"a virtual call through {vptr:#x}, which is not a vtable", vptr)
        return self._dynamic_types[vptr]

    # Calls

    def call(self, origin: Origin, frame: Frame, method: _Method, args: Any, kwargs: Any) -> Any:
        """The scope of a call from outside the model. No interrupt can cut it short."""
        result = None
        try:
            self._interrupts.hold()
            self.heap.origin = origin
            if observer := self.heap.observer:
                return self._observed_call(observer, frame, method, args, kwargs)
            self.in_call = True
            result = method(*args, **kwargs)
            return result
        finally:
            try:
                if self.temporaries:
                    self.end_scope(0, result)
            finally:
                self.in_call, self.temporaries = False, []  # The result is the user's now.
                self._interrupts.release()

    def _observed_call(self, observer: Observer, frame: Frame, *call: Any) -> Any:
        observer.begin_call(collected=frame.doc is _DROPPED)
        self.in_call, error = True, ""
        try:
            return self.scope(frame, *call)
        except BaseException as raised:
            error = f"{type(raised).__name__}: {raised}"
            raise
        finally:
            self.in_call, self.temporaries = False, []
            observer.end_call(error)

    def scope(self, frame: Frame, method: _Method, args: Any, kwargs: Any) -> Any:
        start, result, observer = len(self.temporaries), None, self.heap.observer
        if observer:
            observer.enter(frame, args[0])
        try:
            result = method(*args, **kwargs)
            return result
        finally:
            try:
                if len(self.temporaries) > start:
                    self.end_scope(start, result)
            finally:
                if observer:
                    observer.leave()

    def end_scope(self, start: int, result: object) -> None:
        """Destroy the temporaries from `start` on, newest first, except for the result."""
        ending = self.temporaries[start:]
        returned = set(map(id, result)) if isinstance(result, tuple) else {id(result)}
        self.temporaries[start:] = [handle for handle in ending if id(handle) in returned]
        for handle in reversed(ending):
            if handle.key in self.owned and id(handle) not in returned:
                self.destroy(handle)

    # Lifetimes

    def own(self, handle: _Handle) -> _Handle:
        """Make a handle an owner, and a temporary of the running method."""
        key = handle.key = next(self._keys)
        pending = self.owned[key] = _PendingDestructor(handle, self.collected.append)
        pending.what = key, type(handle), handle.block, handle.this
        self.temporaries.append(handle)
        return handle

    def destroy(self, handle: Handle) -> None:
        """Run an owner's destructor, and give back its stack slot if it has one."""
        del self.owned[handle.key]
        block = handle.block
        if block.freed:
            raise MemoryFault(f"use after free: a destructor runs on {block}", handle.this)
        try:
            handle.destruct()
        finally:
            if block.segment == "stack" and not block.freed:
                self.heap.release(block, "pop")

    def drain(self) -> None:
        """Destroy what Python has collected. This only ever happens between calls."""
        while self.collected and not self.in_call:
            if (pending := self.collected[0]).what[0] in self.owned:
                name = f"~{pending.what[1].__name__}, once collected"
                self._destroy_alone(pending, name, _DROPPED)
            self.collected.popleft()

    def close(self) -> LayoutError | None:
        """Destroy every object and free all memory. Gives the first fault, or else the leaks."""
        if self.closed:
            return None
        faults: list[LayoutError] = []
        for pending in reversed(list(filter(None, self.owned.values()))):
            try:
                self._destroy_alone(pending, "Simulator.close", _CLOSING)
            except LayoutError as fault:
                faults.append(fault)
        leaks = [block for block in self.heap.live.values() if block.segment != "static"]
        if leaks:
            lines = [f"\n  {block}" for block in leaks[:_LEAKS_LISTED]]
            more = "\n  ..." if len(leaks) > _LEAKS_LISTED else ""
            headline = f"leak: {counted(len(leaks), 'block')} never freed"
            faults.append(MemoryFault(headline + "".join(lines) + more, leaks[0].address))
        if self.heap.observer:
            self.heap.observer.closing()
        try:
            self._interrupts.hold()
            self.closed, self.heap.observer = True, None
            self.owned.clear()
            self.heap.close()
        finally:
            self._interrupts.release()
        return faults[0] if faults else None

    def _destroy_alone(self, pending: _PendingDestructor, name: str, why: str) -> None:
        key, kind, block, address = pending.what
        handle = object.__new__(kind) if block.freed else kind.borrow(self, address)
        handle.key, handle.block, handle.this = key, block, address
        frame = Frame(name, why, cpp="~{0}")
        self.call((name, "", 0), frame, self.destroy, (handle,), {})
