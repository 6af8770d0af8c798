"""Questions about many C++ objects at once: what class is each, and does anything hold it?"""

from __future__ import annotations

import numpy as np

from layout.abi import Release
from layout.decode.columns import Column, Records
from layout.scanning.vtables import TargetSource

MOST_REFERENCES = 2**24


def is_held(release: Release, records: Records) -> Column:
    """Whether something holds each object. A weak reference keeps only a dead one's bytes."""
    strong, weak = records[release.strong_count], records[release.weak_count]
    return np.asarray((np.minimum(strong, weak) > 0) & (np.maximum(strong, weak) < MOST_REFERENCES))


def is_a(source: TargetSource, vptrs: Column, root: str) -> Column:
    """Whether each is the vtable of `root`, or of a class that descends from it."""
    right = [vptr for vptr in np.unique(vptrs).tolist() if vptr and source.is_a(vptr, root)]
    return np.isin(vptrs, np.array(right, np.uint64))


def first_words(source: TargetSource, addresses: Column) -> Column:
    """The word at each address as it is now, or 0 if it is unreadable."""
    return np.ascontiguousarray(source.target.gather(addresses, 8)[0]).view("<u8").ravel()
