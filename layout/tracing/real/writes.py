"""Put the two witnesses of a write together: the bytes that differ, and the operators that ran."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from layout.rules.overlap import Placed, extent
from layout.tracing.narration.facts import Observed, Written, differing
from layout.tracing.operators.operands import Operand
from layout.tracing.real.ledger import Ledger, Page, Unwritten
from layout.tracing.real.watched import Watched, Watchlist


def report(
    watched: Watchlist,
    ledger: Ledger,
    page: Page,
    before: Mapping[Watched, bytes],
    numbered: int,
    seen: Observed,
) -> None:
    """Tell `seen` which data a statement wrote.

    `before` has the old bytes of data that changed. Blocks past `numbered` are new.
    """
    differences = {data: differing(old, data.real) for data, old in before.items()}
    for address, unwritten in page.unwritten.items():
        if (data := _data(watched, address)) and data.number > numbered:
            differences[data] = _mark_unwritten(data, unwritten)
    for address, regions in page.writes.items():
        if data := _data(watched, address):
            for tensor, (operator, is_selective) in regions.items():
                placed = Placed(tensor.view, 0, 8 * tensor.itemsize)
                seen.writes.setdefault(data.number, []).append(
                    Written(operator, placed, is_selective)
                )
            differences[data] = _mark_written(data, regions, differences.get(data))
        elif address not in page.origins:
            seen.unfollowed_writes += (operator for operator, _ in regions.values())
    for data, changed in differences.items():
        if data.unwritten is not None and (changed & data.unwritten).any():  # As numpy does.
            changed, data.unwritten = changed | data.unwritten, None
            for storage in data.users:
                ledger.mark_written(storage.address)
        watched.unshown[data] = None
        seen.differences[data.number] = changed
        if len(data.real) < data.nbytes:
            seen.partly_compared.add(data.number)


def _data(watched: Watchlist, storage: int) -> Watched | None:
    return watched.storages[storage].part("data") if storage in watched.storages else None


def _mark_unwritten(data: Watched, unwritten: Unwritten) -> NDArray[np.bool_]:
    """Mark new data as unwritten, and give the bytes that have changed since its allocation."""
    size = len(data.real)
    data.unwritten = np.arange(size) >= unwritten.start
    changed, known = np.zeros(size, bool), min(size, len(unwritten.head))
    changed[:known] = differing(unwritten.head[:known], data.real[:known])
    return changed


def _mark_written(
    data: Watched, tensors: Iterable[Operand], changed: NDArray[np.bool_] | None
) -> NDArray[np.bool_]:
    """Mark the elements of some tensors as written.

    Gives the bytes that changed. An unwritten one changes whatever value it is given.
    """
    changed = np.zeros(len(data.real), bool) if changed is None else changed
    if data.unwritten is None:
        return changed
    was_unwritten = data.unwritten.copy()
    for tensor in tensors:
        first, last = extent(tensor.view)
        start, stop = first * tensor.itemsize, (last + 1) * tensor.itemsize
        if stop <= len(data.real):
            steps = [stride * tensor.itemsize for stride in tensor.strides]
            shape = (*tensor.sizes, tensor.itemsize)
            np.ndarray(shape, bool, data.unwritten, start, (*steps, 1))[...] = False
        else:  # What lies past the compared bytes is known only as a whole.
            data.unwritten[min(start, len(data.real) - 1) :] = False
    changed = changed | (was_unwritten & ~data.unwritten)
    if not data.unwritten.any():
        data.unwritten = None
    return changed
