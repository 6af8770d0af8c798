"""Search a target's heap for vtable pointers, in little more time than it takes to read it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from layout.decode.columns import Column
from layout.live.target import Target

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many bytes have been searched, and of how many."""

_CHUNK = 2**19
"""Small enough that the bytes are still in the processor's cache when numpy looks at them."""
_STRIPE = 16 * _CHUNK
"""What a thread searches in one go. Reading and comparing both release the GIL."""
_THREADS = min(os.cpu_count() or 1, 3)
_BATCH = 16384


class _Haul(NamedTuple):
    found: Column
    kept_at: Column
    kept: Column


class HeapSearch:
    """Finds words that hold one of the `vptrs`, and keeps the `size` bytes that start at each.

    Those bytes pass by anyway, and to fetch them later would take a system call apiece.
    """

    def __init__(self, target: Target, vptrs: list[int], size: int) -> None:
        self._target, self._size = target, size
        self._vptrs = np.array(sorted(vptrs), np.uint64)
        self._high_halves = np.unique(self._vptrs >> np.uint64(32)).astype(np.uint32)
        self._low_bits = np.zeros(2**16, np.bool_)
        self._haul = _Haul(self._vptrs[:0], self._vptrs[:0], np.zeros((0, size), np.uint8))
        self.also_keep(self._vptrs)

    def also_keep(self, vptrs: Column) -> None:
        """From now on, try to keep the bytes of these objects too, as they will be asked for."""
        self._low_bits[vptrs.astype(np.uint16)] = True

    def batches(self, progress: Progress | None) -> Iterator[Column]:
        """The addresses of the words, in order."""
        hauls, count = [], 0
        for haul, done, total in self._stripes():
            hauls.append(haul)
            count += len(haul.found) + len(haul.kept)
            if count >= 2 * _BATCH or done == total:
                self._haul = _Haul(*map(np.concatenate, zip(*hauls, strict=True)))
                hauls, count, found = [], 0, self._haul.found
                yield from (found[i : i + _BATCH] for i in range(0, len(found), _BATCH))
            if progress:
                progress(done, total)

    def gather(self, addresses: Column, size: int) -> tuple[Column, Column]:
        """Like the target's own, but from the kept bytes where it can."""
        _, kept_at, kept = self._haul
        if size > self._size or not len(kept):
            return self._target.gather(addresses, size)
        where = np.searchsorted(kept_at, addresses) % len(kept)
        rows, readable = kept[where, :size], kept_at[where] == addresses
        if (rest := ~readable).any():
            rows[rest], readable[rest] = self._target.gather(addresses[rest], size)
        return rows, readable

    def _stripes(self) -> Iterator[tuple[_Haul, int, int]]:
        """Each stripe's haul, with the bytes done and their total. Few are ever in memory."""
        heap = self._target.heap()
        total, done = sum(segment.end - segment.start for segment in heap), 0
        pending: deque[tuple[Future[_Haul], int]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            for segment in heap:
                for start in range(segment.start, segment.end, _STRIPE):
                    end = min(start + _STRIPE, segment.end)
                    done += end - start
                    pending.append((pool.submit(self._search, start, end), done))
                    while len(pending) > (0 if done == total else _THREADS):
                        future, reached = pending.popleft()
                        yield future.result(), reached, total

    def _search(self, start: int, end: int) -> _Haul:
        # The spare room lets an object start at any word. One that runs into it is not kept.
        buffer = np.empty((_CHUNK + self._size) // 8, np.uint64)
        objects = sliding_window_view(buffer.view(np.uint8), self._size)[::8]
        halves, low_bits = buffer.view(np.uint32), buffer.view(np.uint16)[::4]
        found, kept_at, kept = [], [], []
        for at in range(start, end, _CHUNK):
            count = self._target.fill(at, buffer[: min(_CHUNK, end - at) // 8])
            # Libraries lie close together, so the vptrs have one high half, or at times two.
            is_near = halves[: 2 * count] == self._high_halves[0]
            for high in self._high_halves[1:]:
                is_near |= halves[: 2 * count] == high
            near = is_near.nonzero()[0] >> 1
            near = near[self._low_bits.take(low_bits[near])]
            whole = near[: min(near.searchsorted(count - self._size // 8), _CHUNK // self._size)]
            values = buffer[near]
            is_wanted = self._vptrs.take(self._vptrs.searchsorted(values), mode="clip") == values
            found.append(near[is_wanted] * 8 + at)
            kept_at.append(whole * 8 + at)
            kept.append(objects[whole])
        return _Haul(_joined(found), _joined(kept_at), np.concatenate(kept))


def _joined(addresses: list[Column]) -> Column:
    return np.concatenate(addresses).astype(np.uint64)
