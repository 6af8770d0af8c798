"""Search a target's heap for vtable pointers, in little more time than it takes to read it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeAlias

import numpy as np

from layout.decode.columns import Column
from layout.sources.target import Target

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many bytes have been searched, and of how many."""

_CHUNK = 2**21
"""Large enough that threads seldom wait for the GIL, and small enough to stay in a cache."""
_STRIPE = 8 * _CHUNK
"""What a thread searches in one go. Reading and comparing both release the GIL."""
_THREADS = min(os.cpu_count() or 1, 3)
_AHEAD = 6
"""How many stripes the threads may search while a batch is being judged."""
_BATCH = 16384
_SLOT = 16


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
        self._high_halves = np.array([*{vptr >> 32 for vptr in vptrs}], np.uint32)
        self._low_bits = np.zeros(2**16, np.bool_)
        self._haul = _Haul(self._vptrs[:0], self._vptrs[:0], np.zeros((0, size), np.uint8))
        self.also_keep(self._vptrs)

    def also_keep(self, vptrs: Column) -> None:
        """From now on, try to keep the bytes of these objects too, as they will be asked for."""
        self._low_bits[vptrs.astype(np.uint16)] = True

    def batches(self, progress: Progress | None) -> Iterator[Column]:
        """The addresses of the words, in order."""
        hauls, count, enough = [], 0, 1  # An early first batch tells what else is worth keeping.
        for haul, done, total in self._stripes():
            hauls.append(haul)
            count += len(haul.found) + len(haul.kept)
            if count >= enough or done == total:
                self._haul = _Haul(*map(np.concatenate, zip(*hauls, strict=True)))
                hauls, count, found = [], 0, self._haul.found
                enough = 2 * _BATCH if len(found) else enough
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
                    while len(pending) > (0 if done == total else _AHEAD):
                        future, reached = pending.popleft()
                        yield future.result(), reached, total

    def _search(self, start: int, end: int) -> _Haul:
        """malloc aligns to 16 bytes, so an object can start only at a slot of that size.

        Each read empties the processor's cache, so the loop leaves all that it can until after.
        """
        buffer = np.empty((_CHUNK + self._size) // 8, np.uint64)
        objects = np.ndarray(_CHUNK // _SLOT, f"V{self._size}", buffer, 0, (_SLOT,))
        halves, first_words = buffer.view(np.uint32), buffer[::2]
        low_bits = buffer.view(np.uint16)[:: _SLOT // 2]
        high, *other_highs = self._high_halves
        most = _CHUNK // self._size  # More objects than this cannot all be real.
        places, words, kept_at, kept = [], [], [], []
        for at in range(start, end, _CHUNK):
            slots = self._target.fill(at, buffer[: min(_CHUNK, end - at) // 8]) // 2
            # Libraries lie close together, so the vptrs have one high half, or at times two. To
            # compare every half, and then pick each slot's second, is quicker than to stride.
            matches = halves[: 4 * slots] == high
            for other in other_highs:
                matches |= halves[: 4 * slots] == other
            near = (matches.view("<u4") & 0x100 != 0).nonzero()[0]
            near = near[self._low_bits.take(low_bits[near])]
            places.append(near * _SLOT + at)
            words.append(first_words[near])
            kept.append(objects[near[:most]].tobytes())
            kept_at.append(places[-1][:most])
        found, addresses = _joined(places)[np.isin(_joined(words), self._vptrs)], _joined(kept_at)
        rows = np.frombuffer(b"".join(kept), np.uint8).reshape(-1, self._size)
        ends = addresses.astype(np.int64) + self._size
        is_whole = ((ends - start) % _CHUNK >= self._size) & (ends <= end)
        return _Haul(found, addresses[is_whole], rows[is_whole])


def _joined(columns: list[Column]) -> Column:
    return np.concatenate(columns).astype(np.uint64)
