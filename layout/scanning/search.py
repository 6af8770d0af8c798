"""Search a target's heap for vtable pointers, in little more time than it takes to read it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeAlias

import numpy as np

from layout.decode.columns import Column
from layout.rules.words import ADDRESS_SPACE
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
_WORTH_SKIPPING = 2**18


class _Matches(NamedTuple):
    """Where the wanted vptrs are, and the bytes of the objects that will be asked for."""

    addresses: Column
    kinds: Column
    kept_at: Column
    kept: Column


class HeapSearch:
    """Finds words that hold one of the `vptrs`, and keeps the `size` bytes that start at each.

    Those bytes pass by anyway, and to fetch them later would take a system call apiece.

    A word's *kind* is the place of its vptr in that list. Results have kinds, and when this process
    searches itself every copy of a vptr is erased, or the next search would find those as well.
    """

    def __init__(self, target: Target, vptrs: list[int], size: int) -> None:
        self._target, self._size = target, size
        self._order = np.argsort(vptrs)
        self._vptrs = np.array(vptrs, np.uint64)[self._order]
        self._high_halves = np.array([*{vptr >> 32 for vptr in vptrs}], np.uint32)
        self._low_bits = np.zeros(2**16, np.bool_)
        self._kept_at, self._kept = self._vptrs[:0], np.zeros((0, size), np.uint8)
        self._skipped = np.array([[0, ADDRESS_SPACE]] * 2)
        self.also_keep(self._vptrs)

    def also_keep(self, vptrs: Column) -> None:
        """From now on, try to keep the bytes of these objects too, as they will be asked for."""
        self._low_bits[vptrs.astype(np.uint16)] = True

    def skip(self, starts: Column, sizes: Column) -> None:
        """From now on, leave these bytes unread, if they are enough to be worth a jump."""
        is_large = sizes >= _WORTH_SKIPPING
        starts, sizes = starts[is_large].astype(np.int64), sizes[is_large].astype(np.int64)
        whole_slots = np.array([starts + _SLOT - 1, starts + sizes]) // _SLOT * _SLOT
        # Sorting starts and ends apart pairs them up differently, but covers the same bytes.
        self._skipped = np.sort(np.hstack([self._skipped, whole_slots.clip(0, ADDRESS_SPACE)]))

    def batches(self, progress: Progress | None) -> Iterator[tuple[Column, Column]]:
        """The addresses of the words, in order, and the kind of each."""
        waiting: list[_Matches] = []
        kept = found = 0
        enough = 1  # An early first batch tells what else is worth keeping.
        for matches, done, total in self._stripes():
            waiting.append(matches)
            kept, found = kept + len(matches.kept), found + len(matches.addresses)
            # Where objects are sparse, judging them soon tells which data to skip.
            is_sparse = found and len(matches.addresses) < _STRIPE // _WORTH_SKIPPING
            if kept + found >= enough or is_sparse or done == total:
                joined = _Matches(*map(np.concatenate, zip(*waiting, strict=True)))
                addresses, kinds, self._kept_at, self._kept = joined
                enough = 2 * _BATCH if found else enough
                waiting, kept, found = [], 0, 0
                for i in range(0, len(addresses), _BATCH):
                    yield addresses[i : i + _BATCH], kinds[i : i + _BATCH]
            if progress:
                progress(done, total)

    def gather(self, addresses: Column, size: int) -> tuple[Column, Column]:
        """Like `gather_afresh`, but from the kept bytes where it can."""
        if not 0 < size <= self._size or not len(self._kept):
            return self.gather_afresh(addresses, size)
        where = np.searchsorted(self._kept_at, addresses) % len(self._kept)
        # Whole records are quicker to pick than rows of bytes.
        records = np.ndarray(len(self._kept), f"V{size}", self._kept, 0, (self._size,))
        rows = records[where].view(np.uint8).reshape(-1, size)
        readable = self._kept_at[where] == addresses
        if (rest := ~readable).any():
            rows[rest], readable[rest] = self.gather_afresh(addresses[rest], size)
        return rows, readable

    def gather_afresh(self, addresses: Column, size: int) -> tuple[Column, Column]:
        rows, readable = self._target.gather(addresses, size)
        self._erase_vptrs(rows)
        return rows, readable

    def kinds_at(self, addresses: Column) -> Column:
        """The kind of the word that is at each address now, or -1."""
        rows = self._target.gather(addresses, 8)[0]
        kinds = self._kinds(rows.view("<u8")[:, 0])
        self._wipe(rows)
        return kinds

    def _kinds(self, words: Column) -> Column:
        places = np.searchsorted(self._vptrs, words) % len(self._vptrs)
        nearest = self._vptrs[places]
        nearest ^= words  # In place, which leaves no array of vptrs behind.
        return np.where(nearest == 0, self._order[places], -1)

    def _erase_vptrs(self, rows: Column) -> None:
        if self._target.is_this_process and rows.size and rows.shape[1] % 8 == 0:
            words = rows.view("<u8")
            words[self._kinds(words) >= 0] = 0

    def _stripes(self) -> Iterator[tuple[_Matches, int, int]]:
        """Each stripe's matches, with the bytes done and their total. Few are ever in memory."""
        heap = self._target.heap()
        total, done = sum(segment.end - segment.start for segment in heap), 0
        pending: deque[tuple[Future[_Matches], int]] = deque()
        stripe: list[tuple[int, int]] = []
        # In this process, each chunk's copy has to be wiped before another read can come upon it.
        threads, whole = (1, _CHUNK) if self._target.is_this_process else (_THREADS, _STRIPE)
        room = whole
        with ThreadPoolExecutor(threads) as pool:
            for segment in heap:
                at = segment.start
                while at < segment.end:
                    start, end = self._next_span(at, segment.end, room)
                    stripe.append((start, end))
                    done, at, room = done + end - at, end, room - (end - start)
                    if room < _SLOT or done == total:
                        pending.append((pool.submit(self._search, stripe), done))
                        stripe, room = [], whole
                    while len(pending) > (0 if done == total else _AHEAD):
                        future, reached = pending.popleft()
                        yield future.result(), reached, total

    def _next_span(self, start: int, end: int, most: int) -> tuple[int, int]:
        """The first bytes from `start` on that are not skipped. There may be none."""
        starts, ends = self._skipped
        following = min(int(starts.searchsorted(start, "right")), len(starts) - 1)
        start = min(max(start, int(ends[following - 1])), end)
        return start, max(start, min(end, int(starts[following]), start + most - most % _SLOT))

    def _search(self, spans: list[tuple[int, int]]) -> _Matches:
        """malloc aligns to 16 bytes, so an object can start only at a slot of that size.

        Each read empties the processor's cache, so the loop leaves all that it can until after.
        """
        buffer = np.empty((_CHUNK + self._size) // 8, np.uint64)
        objects = np.ndarray(_CHUNK // _SLOT, f"V{self._size}", buffer, 0, (_SLOT,))
        from_high_half, first_words = buffer.view(np.uint32)[1:], buffer[::2]
        high, *other_highs = self._high_halves
        most = _CHUNK // self._size  # More objects than this cannot all be real.
        nowhere = np.empty(0, np.intp)
        places, words, kept_at, kept = [nowhere], [np.empty(0, np.uint64)], [nowhere], [objects[:0]]
        chunks = [(at, min(_CHUNK, end - at)) for at, end in spans for at in range(at, end, _CHUNK)]
        for at, size in chunks:
            slots = self._target.fill(at, buffer[: size // 8]) // 2
            # Libraries lie close together, so the vptrs have one high half, or at times two. To
            # compare every half, and then cut four answers down to one, is quicker than to stride.
            matches = from_high_half[: 4 * slots] == high
            for other in other_highs:
                matches |= from_high_half[: 4 * slots] == other
            near = matches.view("<u4").astype(np.uint8).view(np.bool_).nonzero()[0]
            heads = first_words[near]
            is_close = self._low_bits.take(heads.view(np.uint16)[::4])
            near = near[is_close]
            places.append(near * _SLOT + at)
            words.append(heads[is_close])
            whole = min(most, near.searchsorted(slots + -self._size // _SLOT, "right"))
            kept_at.append(places[-1][:whole])
            kept.append(objects[near[:whole]])
            self._wipe(heads)
        rows = np.concatenate(kept).view(np.uint8).reshape(-1, self._size)
        heads = np.concatenate(words)
        kinds = self._kinds(heads)
        self._erase_vptrs(rows)
        self._wipe(buffer, heads, *words, *kept[1:])
        return _Matches(_joined(places)[kinds >= 0], kinds[kinds >= 0], _joined(kept_at), rows)

    def _wipe(self, *copies: Column) -> None:
        for copy in copies if self._target.is_this_process else ():
            copy.view(np.uint8)[:] = 0


def _joined(columns: list[Column]) -> Column:
    return np.concatenate(columns).astype(np.uint64)
