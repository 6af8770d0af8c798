"""Memory between inaccessible pages, and what an address near it means in a tensor's terms."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

from layout.kernels.layouts import Placement
from layout.wording import in_bytes

PAGE = mmap.PAGESIZE
_UNRESERVED = 0x4002  # Linux's MAP_NORESERVE and MAP_PRIVATE: untouched pages cost nothing.
_WRAP = 1 << 32

_regions: weakref.WeakSet[Region] = weakref.WeakSet()


@dataclass(frozen=True)
class Tenant:
    """What lies in a region: its name in a sentence, and the bytes from its first to its last."""

    name: str
    start: int
    end: int
    placement: Placement | None = None
    itemsize: int = 1


@dataclass(frozen=True)
class Fault:
    """Where an address is, such as "12 bytes past the end of `x`"."""

    where: str
    is_between_rows: bool = False  # Inside the tensor's storage, but not in the tensor.
    is_wrapped: bool = False  # An element is there, if its offset is cut to 32 bits.


class Region:
    """Whole pages that hold `nbytes`, with at least `fence` inaccessible bytes on each side."""

    def __init__(self, nbytes: int, fence: int) -> None:
        self.nbytes, self._fence = round_up(nbytes, PAGE), round_up(fence, PAGE)
        self._map = mmap.mmap(-1, self.nbytes + 2 * self._fence, _UNRESERVED)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map)) + self._fence
        self.tenant: Tenant | None = None
        self._is_freed = False
        _protect(self.address - self._fence, len(self._map), 0)
        _regions.add(self)

    def open(self, start: int, end: int) -> None:
        """Make the pages of these bytes accessible."""
        start, end = max(start, 0) // PAGE * PAGE, min(end, self.nbytes)
        _protect(self.address + start, end - start, mmap.PROT_READ | mmap.PROT_WRITE)

    def open_densely(self) -> None:
        """Open all of it, for a caller who will touch all of it."""
        self.open(0, self.nbytes)
        if self.nbytes >= 1 << 21:  # A fault for each small page may outlast the kernel.
            _libc().madvise(self.address, self.nbytes, mmap.MADV_HUGEPAGE)

    def open_sparsely(self, spans: list[tuple[int, int]]) -> None:
        """Open these ranges of bytes, of which few will be touched."""
        _libc().madvise(self.address, self.nbytes, mmap.MADV_NOHUGEPAGE)
        for start, end in spans:
            self.open(start, end)

    def free(self) -> None:
        """Give the memory back and keep its addresses, so that a stale pointer faults."""
        self._is_freed = True
        _protect(self.address, self.nbytes, 0)
        self._map.madvise(mmap.MADV_DONTNEED)

    def window(self, start: int, end: int) -> memoryview:
        """These bytes. They stay mapped for as long as the window lives."""
        return memoryview(self._map)[self._fence + start : self._fence + end]

    def fault_at(self, address: int) -> Fault | None:
        tenant = self.tenant
        if not tenant or not -self._fence <= address - self.address < self.nbytes + self._fence:
            return None
        if self._is_freed:
            return Fault(f"{tenant.name}, which has been freed")
        is_wrapped = _is_wrapped(address - tenant.start, tenant)
        if tenant.start <= address < tenant.end:
            where = f"a gap in {tenant.name}, {in_bytes(address - tenant.start)} from its start"
            return Fault(where, is_between_rows=not is_wrapped, is_wrapped=is_wrapped)
        if address < tenant.start:
            where = f"{in_bytes(tenant.start - address)} before the start of {tenant.name}"
            return Fault(where, is_wrapped=is_wrapped)
        distance = in_bytes(address - tenant.end) if address > tenant.end else "the first byte"
        return Fault(f"{distance} past the end of {tenant.name}")


def locate(address: int) -> Fault | None:
    """What `address` is near, if it is in a region or its fence."""
    return next(filter(None, (each.fault_at(address) for each in list(_regions))), None)


def mapping_expression(nbytes: int) -> str:
    """Python for a buffer that takes memory only where it is touched."""
    return f'__import__("mmap").mmap(-1, {nbytes}, {_UNRESERVED:#x})'


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _is_wrapped(offset: int, tenant: Tenant) -> bool:
    """Whether some element's offset, in bytes or in elements, equals this one modulo 2^32."""
    if tenant.placement is None or tenant.end - tenant.start < _WRAP // 2:
        return False
    offsets = range(offset + _WRAP, tenant.end - tenant.start, _WRAP)
    return any(tenant.placement.reaches(each // tenant.itemsize) for each in offsets if each >= 0)


def _protect(address: int, nbytes: int, protection: int) -> None:
    if _libc().mprotect(address, nbytes, protection):
        raise OSError(ctypes.get_errno(), "the system refuses to protect more pages")


@cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    for function in (libc.mprotect, libc.madvise):
        function.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    return libc
