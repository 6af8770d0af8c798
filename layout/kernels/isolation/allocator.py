"""A CPU allocator for torch that gives each block pages of its own, and checks the bytes around it.

    | inaccessible | canary | the block | canary | inaccessible |

It is a copy of the default allocator's vtable with two entries replaced, so it needs no compiler.
It is never taken out again: only a child process may install it.
"""

from __future__ import annotations

import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import torch
from cffi import FFI

from layout.kernels.isolation.pages import Region, Tenant, round_up
from layout.kernels.layouts import ALIGNMENT
from layout.wording import in_bytes

_CANARY = b"\xa5"
_MARGIN = 1024  # Bytes of canary. A small overrun then lets the run end, and name the tensor.
_FENCE = 1 << 20
_QUARANTINE = 256  # Freed blocks that stay inaccessible.
_MOST_BLOCKS = 10_000  # Linux gives a process 65,530 mappings, and a block takes up to three.
_LARGE = 1 << 30  # A block of this size may be sparse, so it is not filled.

_CPU = 0, -1  # A Device: its type and its index.
_ALLOCATE = 2  # Its place in the vtable, after the two destructors.
_GET_DEFAULT = "_ZN3c1022GetDefaultCPUAllocatorEv"
_SET = "_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh"
_IS_SIMPLE = "_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE"


class UnknownAllocator(Exception):
    """This torch's allocator is not built as expected."""


@dataclass(frozen=True)
class Policy:
    """How the allocator treats one run."""

    blank: int  # The byte that new blocks hold.
    is_tight: bool = False  # A block ends as near to the fence as torch's alignment allows.
    is_frugal: bool = False  # A large block ends the run, since the kernel might fill it.


@dataclass(frozen=True)
class Overrun:
    address: int  # Of the block.
    nbytes: int
    where: str  # Such as "12 bytes past the end of".


class _Block:
    def __init__(self, nbytes: int, policy: Policy) -> None:
        margin = 0 if policy.is_tight else _MARGIN
        self.region = Region(round_up(nbytes, ALIGNMENT) + 2 * margin, nbytes + _FENCE)
        start = self.region.nbytes - margin - round_up(nbytes, ALIGNMENT)
        self.address, self.nbytes = self.region.address + start, nbytes
        self.region.tenant = Tenant(block_name(nbytes), self.address, self.address + nbytes)
        if nbytes < _LARGE:
            self.region.open_densely()
            ctypes.memset(self.address, policy.blank, nbytes)
        else:
            self.region.open_sparsely([(0, self.region.nbytes)])
        self._before = self.region.window(0, start)
        self._after = self.region.window(start + nbytes, self.region.nbytes)
        self._lay_canaries()

    def overrun(self) -> Overrun | None:
        """How far beyond the block it was written, since this was last asked."""
        before, after = bytes(self._before).lstrip(_CANARY), bytes(self._after).rstrip(_CANARY)
        if not before and not after:
            return None
        self._lay_canaries()
        side = "past the end of" if after else "before the start of"
        return Overrun(self.address, self.nbytes, f"{in_bytes(len(after or before))} {side}")

    def _lay_canaries(self) -> None:
        for window in (self._before, self._after):
            window[:] = _CANARY * len(window)


class _Lease(int):
    """The address of a live block. Torch frees the block by discarding this from a set.

    Tensors are freed while an exception unwinds, and calling Python code then would lose it.
    `set.discard` is not Python code, and the interpreter shields a finalizer.
    """

    release: Callable[[int], None]

    def __del__(self) -> None:
        self.release(int(self))


class GuardedAllocator:
    """`abandon` is called with the size of a block that must not be made, and ends the process."""

    def __init__(self, abandon: Callable[[int], NoReturn]) -> None:
        self._abandon, self._policy = abandon, Policy(0)
        self._blocks: dict[int, _Block] = {}
        self._leases: set[_Lease] = set()
        self._freed: deque[Region] = deque(maxlen=_QUARANTINE)
        self._overruns: list[Overrun] = []
        self._most_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.ran_out = False  # Some blocks had to come from torch, without guards.
        self._install()

    @contextmanager
    def serving(self, policy: Policy) -> Iterator[None]:
        """Outside of this, blocks come from torch's own allocator."""
        self._policy = policy
        self._vtable[_ALLOCATE] = self._guarded_allocate
        try:
            yield
        finally:
            self._vtable[_ALLOCATE] = self._default_allocate

    def overruns(self) -> list[Overrun]:
        """The blocks, live or freed, whose canaries were written since this was last asked."""
        found, self._overruns = self._overruns, []
        return found + list(filter(None, [each.overrun() for each in list(self._blocks.values())]))

    def _allocate(self, this: Any, nbytes: int) -> Any:
        if nbytes > (_LARGE if self._policy.is_frugal else self._most_bytes):
            self._abandon(nbytes)
        is_full = len(self._blocks) >= _MOST_BLOCKS
        if not nbytes or is_full:
            self.ran_out |= is_full
            return self._default_allocate(this, nbytes)
        try:
            block = _Block(nbytes, self._policy)
        except OSError:
            self.ran_out = True
            return self._default_allocate(this, nbytes)
        self._blocks[block.address] = block
        lease = _Lease(block.address)
        lease.release = self._release
        self._leases.add(lease)
        return block.address, self._deleter, block.address, *_CPU

    def _release(self, address: int) -> None:
        block = self._blocks.pop(address)
        if overrun := block.overrun():
            self._overruns.append(overrun)
        block.region.free()
        self._freed.append(block.region)

    def _install(self) -> None:
        ffi, c10 = bindings()
        default = getattr(c10, _GET_DEFAULT)()
        # `is_simple_data_ptr` and `copy_data` came together, on either side of `raw_deleter`.
        deleter_slot, length = (4, 6) if hasattr(c10, _IS_SIMPLE) else (3, 4)
        # The two words before a vtable are what `dynamic_cast` reads.
        self._words = ffi.new("void *[]", list((default[0] - 2)[0 : length + 2]))
        self._vtable = self._words + 2
        self._default_allocate = ffi.cast("Allocate", self._vtable[_ALLOCATE])
        probe = self._default_allocate(default, 1)
        deleter = ffi.cast("RawDeleter", self._vtable[deleter_slot])(default)
        if (probe.context, probe.deleter, probe.type, probe.index) != (probe.data, deleter, *_CPU):
            raise UnknownAllocator
        deleter(probe.data)
        self._deleter = ffi.callback("Deleter", self._leases.discard)
        self._guarded_allocate = ffi.callback("Allocate", self._allocate)
        self._raw_deleter = ffi.callback("RawDeleter", lambda this: self._deleter)
        self._vtable[deleter_slot] = self._raw_deleter
        self._object = ffi.new("void ***", self._vtable)
        getattr(c10, _SET)(self._object, 255)


def block_name(nbytes: int) -> str:
    return f"a block of {in_bytes(nbytes)} that it allocated"


@cache
def bindings() -> tuple[Any, Any]:
    """Parsing these takes longer than a small check, so the parent does it once."""
    ffi = FFI()
    ffi.cdef(f"""
        typedef void (*Deleter)(uintptr_t);
        typedef struct {{
            uintptr_t data; Deleter deleter; uintptr_t context; int8_t type, index;
        }} DataPtr;
        typedef DataPtr (*Allocate)(void *, size_t);
        typedef Deleter (*RawDeleter)(void *);
        void ***{_GET_DEFAULT}(void);
        void {_SET}(void *, uint8_t priority);
        bool {_IS_SIMPLE}(void *, void *);
    """)
    for name in ("void *[]", "void ***", "Allocate", "RawDeleter", "Deleter"):
        ffi.typeof(name)
    # Symbols are also looked up in what a library depends on, such as libc10.
    return ffi, ffi.dlopen(torch._C.__file__)
