"""Where a slot's memory comes from: torch or, in a child process, pages between fences."""

from __future__ import annotations

from typing import Any

import torch

from layout.kernels import fillers
from layout.kernels.isolation.pages import PAGE, Region, Tenant, round_up
from layout.kernels.layouts import ALIGNMENT, HUGE_STRIDES, PAGE_END, Placement

_FENCE = 1 << 26  # Bytes. It takes only addresses.


class NoRoom(Exception):
    """The system will not give this process so many addresses."""


class Storages:
    """`name` is what a fault near this memory calls the tensor."""

    def __init__(self, name: str, device: Any, itemsize: int, is_fenced: bool) -> None:
        self._name, self._device, self._itemsize = name, device, itemsize
        self._is_fenced = is_fenced
        self._lasting: Region | None = None
        self._latest: Region | None = None

    def pair(self, words: int) -> tuple[Any, Any]:
        """The memory for ordinary layouts, and as much again for a copy of it."""
        if not self._is_fenced:
            memory = torch.empty(words, dtype=torch.int64, device=self._device)
            return memory, torch.empty_like(memory)
        self._lasting, copy = Region(8 * words, _FENCE), Region(8 * words, 0)
        return _opened_words(self._lasting, words), _opened_words(copy, words)

    def name(self, start: int, placement: Placement) -> None:
        """Record where in the ordinary memory the tensor now lies."""
        if self._lasting:
            self._lasting.tenant = self._tenant(self._lasting.address + start, placement)

    def bare(self, placement: Placement, filler: Any) -> Any:
        """A storage for one run. Unless it is flush against a page, its gaps stay untouched."""
        nbytes = placement.end * self._itemsize
        if not self._is_fenced:
            return untouched(nbytes, self._device)
        is_flush = placement.fence not in ("", HUGE_STRIDES)
        try:
            # An offset that has wrapped around to -2^31 must still land in the fence.
            region = Region(nbytes, _FENCE + (0 if is_flush else self._itemsize << 31))
        except OSError as error:
            raise NoRoom(error.strerror) from None
        if is_flush:
            fillers.fill(_opened_words(region, region.nbytes // 8).view(filler.dtype), filler)
        else:
            region.open_sparsely(self._rows(placement) if placement.fence else [(0, nbytes)])
        start = region.nbytes - round_up(nbytes, ALIGNMENT) if placement.fence == PAGE_END else 0
        region.tenant = self._tenant(region.address + start, placement)
        self._latest = region
        window = region.window(start, start + nbytes)
        return torch.frombuffer(window, dtype=torch.uint8).untyped_storage()

    def _rows(self, placement: Placement) -> list[tuple[int, int]]:
        """The bytes of each row of a tensor with one huge stride, and a page on either side."""
        step, rows = max(zip(placement.strides, placement.sizes, strict=True))
        length = (placement.end - step * (rows - 1)) * self._itemsize
        starts = range(0, rows * step * self._itemsize, step * self._itemsize)
        return [(start - PAGE, start + length + PAGE) for start in starts]

    def _tenant(self, storage: int, placement: Placement) -> Tenant:
        start, end = (storage + each * self._itemsize for each in (placement.offset, placement.end))
        return Tenant(self._name, start, end, placement, self._itemsize)


def untouched(nbytes: int, device: Any) -> Any:
    """A storage whose pages cost nothing until they are written, if it is on the CPU."""
    return torch.empty(nbytes, dtype=torch.uint8, device=device).untyped_storage()


def _opened_words(region: Region, words: int) -> Any:
    region.open_densely()
    return torch.frombuffer(region.window(0, 8 * words), dtype=torch.int64)
