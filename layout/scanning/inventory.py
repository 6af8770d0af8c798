"""What held the memory: a census's tensors, grouped by the storages that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from layout.decode.columns import UNKNOWN, Column
from layout.decode.snapshot import Number, Symbolic
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.census import Census

LARGE_STORAGE = 64 * 1024
SMALL_SHARE = 4
"""Views pin a large storage when together they use at most one part in this many of it."""

GROUPINGS = ("device", "dtype", "sizes")


class ScannedTensor(NamedTuple):
    address: int
    type: str
    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]
    dtype: str | None
    device: str | None
    nbytes: int | None
    """Elements times their size. None if it has no storage, or its size is symbolic."""
    overridden: bool
    """A subclass answers for its sizes, strides or device, so the stored ones may mislead."""
    storage_offset: Number
    storage: int | None
    """The StorageImpl's address, which is the same for tensors that share one."""
    pins_storage: bool
    problems: tuple[str, ...]


class ScannedStorage(NamedTuple):
    address: int
    device: str | None
    nbytes: Number
    data_ptr: int
    tensors: tuple[int, ...]
    """The addresses of the tensors over it, the one that uses most of it first."""


class Total(NamedTuple):
    value: Any
    """A device, a dtype or a shape."""
    tensors: int
    storage_bytes: int


class Inventory:
    """Keeps columns, and makes Python objects only of the rows that are asked for."""

    def __init__(self, census: Census) -> None:
        self.census, self.rows = census, census.rows
        rows = self.rows
        stored = np.flatnonzero(rows["storage"])
        # Each storage's tensors lie together in `_members`, behind the one that uses most of it.
        self._members = stored[np.lexsort((-rows["used_bytes"][stored], rows["storage"][stored]))]
        _, self._starts, self._counts = np.unique(
            rows["storage"][self._members], return_index=True, return_counts=True
        )
        self._owners = rows.take(self._members[self._starts])
        self._held = _held_bytes(self._owners)
        self._ranking = np.argsort(-self._held, kind="stable")
        self.storage_count = len(self._owners)
        self.storage_bytes = sum(self._held.tolist())
        self._pins = self._find_pins()

    def tensors(self, which: slice | Column = slice(None)) -> list[ScannedTensor]:
        """Some of the tensors, which are numbered in order of address."""
        forms, make = self.census.forms, ScannedTensor._make
        return [make((row[0], *forms[row[1]], *row[2:])) for row in self.tensor_rows(which)]

    def tensor_rows(self, which: slice | Column) -> Iterator[tuple[Any, ...]]:
        """The fields of a ScannedTensor, with a form's number in place of those that it holds."""
        rows, problems = self.rows[which], self.census.problems
        addresses = rows["address"].tolist()
        return zip(
            addresses,
            rows["form"].tolist(),
            _numbers(rows["storage_offset"]),
            [storage or None for storage in rows["storage"].tolist()],
            self._pins[which].tolist(),
            map(problems.get, addresses, repeat(())),
            strict=True,
        )

    def tensors_at(self, addresses: Sequence[int]) -> list[ScannedTensor]:
        return self.tensors(np.searchsorted(self.rows["address"], np.array(addresses, np.uint64)))

    def storages(self, which: slice | Column = slice(None)) -> list[ScannedStorage]:
        """Some of the storages, which are numbered from the one that holds most memory."""
        return list(map(ScannedStorage._make, self.storage_rows(which)))

    def storage_rows(self, which: slice | Column) -> Iterator[tuple[Any, ...]]:
        chosen, devices = self._ranking[which], self.census.devices
        owners, starts = self._owners.take(chosen), self._starts[chosen]
        spans = map(slice, starts.tolist(), (starts + self._counts[chosen]).tolist())
        return zip(
            owners["storage"].tolist(),
            [devices[number] or None for number in owners["storage_device"].tolist()],
            _numbers(owners["storage_nbytes"]),
            owners["data_ptr"].tolist(),
            map(self._member_addresses.__getitem__, spans),
            strict=True,
        )

    @cached_property
    def pinned(self) -> Column:
        """The numbers of the storages that only small views keep alive."""
        is_pinned = np.isin(self._owners["storage"], self.rows["storage"][self._pins])
        return np.flatnonzero(is_pinned[self._ranking])

    def totals(self, attribute: str) -> list[Total]:
        """By one of the GROUPINGS. A storage counts under the tensor that uses most of it."""
        forms = self.census.forms
        counts = np.bincount(self.rows["form"], minlength=len(forms))
        held = np.bincount(self._owners["form"], self._held, minlength=len(forms))
        sums: defaultdict[Any, list[int]] = defaultdict(lambda: [0, 0])
        for form, count, nbytes in zip(forms, counts.tolist(), held.tolist(), strict=True):
            if count:
                total = sums[getattr(form, attribute)]
                total[0] += count
                total[1] += int(nbytes)
        totals = (Total(value, *total) for value, total in sums.items())
        return sorted(totals, key=lambda total: (-total.storage_bytes, -total.tensors))

    @cached_property
    def _member_addresses(self) -> tuple[int, ...]:
        return tuple(self.rows["address"][self._members].tolist())

    def _find_pins(self) -> Column:
        pins = np.zeros(len(self.rows), np.bool_)
        if not self.storage_count:
            return pins
        in_use = ~self._idle_bases()
        used = np.add.reduceat(self.rows["used_bytes"][self._members] * 1.0 * in_use, self._starts)
        is_pinned = (self._held >= LARGE_STORAGE) & (used * SMALL_SHARE <= self._held)
        pins[self._members] = np.repeat(is_pinned, self._counts) & in_use
        return pins

    def _idle_bases(self) -> Column:
        """Which members live on only as the `_base` of views, as `big` does in `big[:3]`."""
        idle = np.zeros(len(self._members), np.bool_)
        shared = np.flatnonzero((self._counts > 1) & (self._held >= LARGE_STORAGE))
        members, bases = self.rows.take(self._members), self._owners[shared]
        # A view keeps its base in its autograd record, and shares the base's version counter.
        counters = np.repeat(self._owners["version_counter"], self._counts)
        is_view = members["has_autograd"] & (members["version_counter"] == counters)
        is_view[self._starts] = False
        views = np.add.reduceat(is_view.astype(np.int64), self._starts)[shared]
        source, pyobj = self.census.source, bases["pyobj"]
        if source.release.traits.pyobject_bit:
            # The PyObject and the tensor hold each other, so a variable makes the count two.
            counts = source.target.gather(pyobj, 4)[0].view("<u4").ravel()
            in_python, others = counts > 1, bases["use_count"] - (pyobj != 0)
        else:
            # When the last variable goes, the tensor takes the PyObject over, and sets this bit.
            in_python, others = (pyobj != 0) & (pyobj & np.uint64(1) == 0), bases["use_count"]
        idle[self._starts[shared]] = ~in_python & (views > 0) & (others <= views)
        return idle


def _numbers(column: Column) -> list[Number]:
    return [Symbolic("unknown") if each == UNKNOWN else each for each in column.tolist()]


def _held_bytes(storages: Column) -> Column:
    """The memory that each storage accounts for. Bytes that several cover go to the first."""
    held = np.zeros(len(storages), np.int64)
    for rows in _by_device(storages):
        starts, sizes = (
            storages["data_ptr"][rows].astype(np.int64),
            storages["storage_nbytes"][rows],
        )
        order = np.lexsort((-sizes, starts))
        starts, ends = starts[order], (starts + sizes)[order]
        covered = np.concatenate([[0], np.maximum.accumulate(ends)[:-1]])
        held[rows[order]] = np.maximum(ends - np.maximum(starts, covered), 0)
    return held


def _by_device(storages: Column) -> Iterator[Column]:
    """The storages that have data, which those on the meta device do not."""
    data, sizes = storages["data_ptr"], storages["storage_nbytes"]
    has_data = (data > 0) & (data < ADDRESS_SPACE) & (sizes > 0) & (sizes < ADDRESS_SPACE)
    for device in np.unique(storages["storage_device"][has_data]):
        yield np.flatnonzero(has_data & (storages["storage_device"] == device))
