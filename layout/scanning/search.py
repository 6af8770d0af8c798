"""Search a target's heap for vtable pointers, in little more time than it takes to read it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from layout.decode.columns import Column
from layout.rules.words import ADDRESS_SPACE
from layout.sources.target import Segment, Target

Progress: TypeAlias = Callable[[int, int], None]
"""A function to tell how many bytes have been searched, and of how many."""

_CHUNK = 2**21
"""How many bytes are read and searched at a time."""
_BATCH = 32768
_SLOT = 16
"""malloc aligns to this many bytes, so an object can start only at a multiple of it."""
_WORTH_SKIPPING = 2**18


class _Chunk(NamedTuple):
    start: int
    size: int
    reached: int
    """How many bytes of the heap are done with after it, counting those that were skipped."""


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
        self._lowest, self._highest = self._vptrs[0], self._vptrs[-1]
        self._is_worth_keeping = np.zeros(2**16, np.bool_)
        """By the hash of an object's vptr."""
        self._kept_at, self._kept = self._vptrs[:0], np.zeros((0, size), np.uint8)
        self._skipped = np.array([[0, ADDRESS_SPACE]] * 2)
        self.also_keep(self._vptrs)

    def also_keep(self, vptrs: Column) -> None:
        """From now on, try to keep the bytes of these objects too, as they will be asked for."""
        self._lowest = vptrs.min(initial=self._lowest)
        self._highest = vptrs.max(initial=self._highest)
        self._is_worth_keeping[_hashes(vptrs)] = True

    def skip(self, starts: Column, sizes: Column) -> None:
        """From now on, leave these bytes unread, if they are enough to be worth a jump."""
        is_large = sizes >= _WORTH_SKIPPING
        starts, sizes = starts[is_large].astype(np.int64), sizes[is_large].astype(np.int64)
        whole_slots = np.array([starts + _SLOT - 1, starts + sizes]) // _SLOT * _SLOT
        # Sorting starts and ends apart pairs them up differently, but covers the same bytes.
        self._skipped = np.sort(np.hstack([self._skipped, whole_slots.clip(0, ADDRESS_SPACE)]))

    def batches(self, progress: Progress | None) -> Iterator[tuple[Column, Column]]:
        """The addresses of the words, in order, and the kind of each."""
        heap = self._target.heap()
        total = sum(segment.end - segment.start for segment in heap)
        waiting: list[_Matches] = []
        kept = found = 0
        enough = 1  # An early first batch tells what else is worth keeping.
        for start, size, done in self._chunks(heap):
            matches = self._search(start, size)
            waiting.append(matches)
            kept, found = kept + len(matches.kept), found + len(matches.addresses)
            # Where objects are sparse, judging them soon tells which data to skip.
            is_sparse = found and len(matches.addresses) < _CHUNK // _WORTH_SKIPPING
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
        where = self._kept_at[:-1].searchsorted(addresses)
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
        places = self._vptrs[:-1].searchsorted(words)
        nearest = self._vptrs[places]
        nearest ^= words  # In place, which leaves no array of vptrs behind.
        return np.where(nearest == 0, self._order[places], -1)

    def _erase_vptrs(self, rows: Column) -> None:
        if self._target.is_this_process and rows.size and rows.shape[1] % 8 == 0:
            words = rows.view("<u8")
            words[self._kinds(words) >= 0] = 0

    def _chunks(self, heap: list[Segment]) -> Iterator[_Chunk]:
        reached = 0
        for segment in heap:
            at = segment.start
            while at < segment.end:
                start, end = self._next_span(at, segment.end)
                reached, at = reached + end - at, end
                yield _Chunk(start, end - start, reached)

    def _next_span(self, start: int, end: int) -> tuple[int, int]:
        """The first bytes from `start` on that are not skipped. There may be none."""
        starts, ends = self._skipped
        following = min(int(starts.searchsorted(start, "right")), len(starts) - 1)
        start = min(max(start, int(ends[following - 1])), end)
        return start, max(start, min(end, int(starts[following]), start + _CHUNK))

    def _search(self, start: int, size: int) -> _Matches:
        """Read one chunk, and look at the first word of each slot."""
        buffer = np.empty((size + self._size) // 8, np.uint64)
        slot_count = self._target.fill(start, buffer[: size // 8]) // 2 if size else 0
        first_words = buffer[: 2 * slot_count : 2]
        # Vtables lie close together, so their range rules out most words. A lower word wraps round.
        slots = np.flatnonzero(first_words - self._lowest <= self._highest - self._lowest)
        in_range = first_words[slots]
        is_worth_keeping = self._is_worth_keeping.take(_hashes(in_range))
        slots, words = slots[is_worth_keeping], in_range[is_worth_keeping]
        addresses, kinds = (slots * _SLOT + start).view(np.uint64), self._kinds(words)
        most = size // self._size  # More objects than this cannot all be real.
        whole = min(most, slots.searchsorted(slot_count + -self._size // _SLOT, "right"))
        objects = np.ndarray(slot_count, f"V{self._size}", buffer, 0, (_SLOT,))
        rows = objects[slots[:whole]].view(np.uint8).reshape(-1, self._size)
        self._erase_vptrs(rows)
        self._wipe(buffer, in_range, words)
        is_wanted = kinds >= 0
        return _Matches(addresses[is_wanted], kinds[is_wanted], addresses[:whole], rows)

    def _wipe(self, *copies: Column) -> None:
        """Zero our copies of this process's memory, or the search would come upon them."""
        if self._target.is_this_process:
            for copy in copies:
                copy.view(np.uint8)[:] = 0


def _hashes(words: Column) -> Column:
    """Sixteen bits of each word, chosen so that vtables, which lie together, take few values."""
    return (words >> np.uint64(6)).astype(np.uint16)
