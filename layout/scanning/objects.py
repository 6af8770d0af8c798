"""Questions about many C++ objects at once: what class is each, and does anything hold it?"""

from __future__ import annotations

import numpy as np

from layout.abi import Release
from layout.decode.columns import Column, Gather, Records
from layout.scanning.vtables import TargetSource

MOST_REFERENCES = 2**24


def _distinct(words: Column) -> list[int]:
    """The values in a column. Neighbours are mostly alike, so only changes are looked at."""
    return sorted({*words[:1].tolist(), *words[1:][words[1:] != words[:-1]].tolist()})


def is_held(release: Release, records: Records) -> Column:
    """A weak reference keeps a dead object's bytes, so the strong count decides."""
    strong, weak = records[release.strong_count], records[release.weak_count]
    return np.asarray((np.minimum(strong, weak) > 0) & (np.maximum(strong, weak) < MOST_REFERENCES))


def is_a(source: TargetSource, vptrs: Column, root: str) -> Column:
    right = [vptr for vptr in _distinct(vptrs) if vptr and source.is_a(vptr, root)]
    return np.isin(vptrs, np.array(right, np.uint64))


def first_words(source: TargetSource, addresses: Column) -> Column:
    """The word at each address as it is now, or 0 if it is unreadable."""
    return np.ascontiguousarray(source.target.gather(addresses, 8)[0]).view("<u8").ravel()


def is_in_bytes_object(gather: Gather, addresses: Column, size: int) -> Column:
    """A Python `bytes` has its length, and then -1 for a hash, just before its contents."""
    before = np.ascontiguousarray(gather(addresses - np.uint64(16), 16)[0]).view("<i8")
    return np.asarray((before[:, 0] == size) & (before[:, 1] == -1))
