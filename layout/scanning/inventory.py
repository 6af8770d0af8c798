"""What held the memory: a heap's tensors, grouped by the storages that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from layout.decode.columns import UNKNOWN, Column, only_where
from layout.decode.snapshot import Number, Symbolic
from layout.rules import pinning
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.contents import HeapContents
from layout.scanning.scanned import (
    DATA,
    HELD_AS,
    ROLES,
    SHARED_FIELDS,
    ScannedStorage,
    ScannedTensor,
    Total,
)

GROUPINGS = ("device", "dtype", "sizes", "role", "held_as")

_PARAMETER, _GRADIENT = 0, 1
"""The places of these in both ROLES and HELD_AS."""
_PYTHON, _CPP = HELD_AS.index("python"), HELD_AS.index("c++")


class Inventory:
    """A scan's tensors and storages as columns. Only the rows asked for become Python objects.

    Tensors are numbered in order of address, and storages from the one that holds most memory.
    """

    def __init__(self, contents: HeapContents) -> None:
        self.contents, self.rows = contents, contents.rows
        rows = self.rows
        self._bases = self._numbers_of(rows["base"])
        self.roles = self._find_roles()
        self._rank = self._ranks()
        stored = np.flatnonzero(rows["storage"])
        # Each storage's tensors lie together in `members`, behind the one that it counts under.
        keys = (self._rank, -rows["used_bytes"], rows["storage"])
        self.members = stored[np.lexsort([key[stored] for key in keys])]
        starts = np.flatnonzero(np.diff(rows["storage"][self.members], prepend=np.uint64(0)))
        counts = np.diff(starts, append=len(self.members))
        held = self._held_bytes(self.members[starts])
        self.pins = self._find_pins(starts, counts, held)
        holders = np.where(rows["in_python"], _PYTHON, _CPP)
        self._own_held_as = np.where(self.roles <= _GRADIENT, self.roles, holders)
        roles, held_as = (self._least(each, starts) for each in (self.roles, self._own_held_as))
        self._own_held_as[self.members] = np.repeat(held_as, counts)

        ranking = np.argsort(-held, kind="stable")
        self.starts, self.counts, self.held = starts[ranking], counts[ranking], held[ranking]
        self._storage_roles, self.held_as = roles[ranking], held_as[ranking]
        self.owners = self.members[self.starts]
        self.storage_count, self.storage_bytes = len(held), int(held.sum(dtype=object))

    def tensors(self, which: slice | Column = slice(None)) -> list[ScannedTensor]:
        rows, problems = self.rows.take(which), self.contents.problems
        addresses, templates = rows["address"].tolist(), self.contents.templates
        own = zip(
            _numbers(rows["storage_offset"]),
            [storage or None for storage in rows["storage"].tolist()],
            self.pins[which].tolist(),
            map(problems.get, addresses, repeat(())),
            rows["has_python_object"].tolist(),
            map(ROLES.__getitem__, self.roles[which].tolist()),
            strict=True,
        )
        shared = slice(1, 1 + len(SHARED_FIELDS))
        return [
            ScannedTensor._make((address, *templates[number][shared], *rest))
            for address, number, rest in zip(addresses, rows["template"].tolist(), own, strict=True)
        ]

    def tensors_at(self, addresses: Sequence[int]) -> list[ScannedTensor]:
        return self.tensors(self._numbers_of(np.array(addresses, np.uint64)))

    def storages(self, which: slice | Column = slice(None)) -> list[ScannedStorage]:
        owners, starts = self.rows.take(self.owners[which]), self.starts[which]
        spans = map(slice, starts.tolist(), (starts + self.counts[which]).tolist())
        members = self.rows["address"][self.members]
        fields = zip(
            owners["storage"].tolist(),
            [self.contents.devices[number] or None for number in owners["storage_device"].tolist()],
            _numbers(owners["storage_nbytes"]),
            owners["data_ptr"].tolist(),
            [tuple(members[span].tolist()) for span in spans],
            map(HELD_AS.__getitem__, self.held_as[which].tolist()),
            map(DATA.__getitem__, self.data[which].tolist()),
            strict=True,
        )
        return list(map(ScannedStorage._make, fields))

    @cached_property
    def pinned(self) -> Column:
        """The numbers of the storages that only small views keep alive."""
        storages = self.rows["storage"]
        return np.flatnonzero(np.isin(storages[self.owners], storages[self.pins]))

    @cached_property
    def cpu_bytes(self) -> int:
        """How much of `storage_bytes` is in the process's own memory."""
        is_cpu = np.array([name.partition(":")[0] == "cpu" for name in self.contents.devices], bool)
        return int(self.held[is_cpu[self.rows["storage_device"][self.owners]]].sum(dtype=object))

    @cached_property
    def data(self) -> Column:
        """What kind of data each storage has, as a place in DATA."""
        rows, owners, target = self.rows, self.owners, self.contents.source.target
        data, pointers = rows["is_foreign"][owners].astype(np.int8), rows["data_ptr"][owners]
        for i in np.flatnonzero(data).tolist():
            if target.file_at(int(pointers[i])):
                data[i] = DATA.index("mapped")
        is_empty = (pointers == 0) & (rows["storage_nbytes"][owners] == 0)
        if is_empty.any():  # It was emptied only if some tensor over it has elements.
            sized = [bool(each.nbytes) and not each.overridden for each in self.contents.templates]
            in_need = rows["storage"][np.array(sized)[rows["template"]]]
            data[is_empty & np.isin(rows["storage"][owners], in_need)] = DATA.index("emptied")
        return data

    def totals(self, grouping: str) -> list[Total]:
        """The totals by one of the GROUPINGS, the largest first. Each storage counts once."""
        values: Sequence[Any]
        if grouping == "role":
            values, of_tensors, of_storages = ROLES, self.roles, self._storage_roles
        elif grouping == "held_as":
            values, of_tensors, of_storages = HELD_AS, self._own_held_as, self.held_as
        else:
            values = [getattr(template, grouping) for template in self.contents.templates]
            of_tensors, of_storages = self.rows["template"], self.rows["template"][self.owners]
        counts = np.bincount(of_tensors, minlength=len(values))
        held = np.bincount(of_storages, self.held, minlength=len(values))
        sums: defaultdict[Any, list[int]] = defaultdict(lambda: [0, 0])
        for value, count, nbytes in zip(values, counts.tolist(), held.tolist(), strict=True):
            if count:
                sums[value][0] += count
                sums[value][1] += int(nbytes)
        totals = (Total(value, *total) for value, total in sums.items())
        return sorted(totals, key=lambda t: (-t.storage_bytes, -t.tensors, str(t.value)))

    def _numbers_of(self, addresses: Column) -> Column:
        """The number of the tensor at each address, or -1."""
        known, numbers = self.rows["address"], np.full(len(addresses), -1)
        given = np.flatnonzero(addresses)
        near = known.searchsorted(addresses[given]) % max(len(known), 1)
        numbers[given] = np.where(known[near] == addresses[given], near, -1)
        return numbers

    def _find_roles(self) -> Column:
        rows, bases = self.rows, self._bases
        requires_grad = rows["requires_grad"] | rows["has_grad_fn"]
        requires_grad |= (bases >= 0) & requires_grad[bases]  # A view follows its base.
        roles = np.where(rows["has_grad_fn"], ROLES.index("graph"), ROLES.index("other"))
        gradients = self._numbers_of(rows["grad"])
        roles[gradients[gradients >= 0]] = _GRADIENT
        roles[(requires_grad | rows["is_nn_parameter"]) & ~rows["has_grad_fn"]] = _PARAMETER
        return roles

    def _ranks(self) -> Column:
        """Rank the tensors for bytes that several use equally. Addresses vary, so have no say."""
        rows, templates = self.rows, self.contents.templates
        names = np.array([f"{each.sizes} {each.dtype} {each.device}" for each in templates], str)
        by_name = names.argsort().argsort()[rows["template"]]
        is_view, ranks = rows["base"] != 0, np.empty(len(rows), np.intp)
        order = np.lexsort((by_name, ~rows["is_contiguous"], self.roles, is_view))
        ranks[order] = np.arange(len(rows))
        return ranks

    def _least(self, column: Column, starts: Column) -> Column:
        """For each storage, the least value among its tensors."""
        return np.minimum.reduceat(column[self.members], starts) if len(starts) else starts

    def _find_pins(self, starts: Column, counts: Column, held: Column) -> Column:
        """Whether each tensor is a small view that pins its storage."""
        rows, pins = self.rows, np.zeros(len(self.rows), np.bool_)
        if not len(starts):
            return pins
        # In `big[:3]`, `big` lives on only because the view keeps its base. That is not using it.
        views = np.bincount(self._bases[self._bases >= 0], minlength=len(rows))
        in_use = (rows["in_python"] | (rows["cpp_references"] > views) | (views == 0))[self.members]
        used = np.add.reduceat(only_where(in_use, rows["used_bytes"][self.members] * 1.0), starts)
        pins[self.members] = np.repeat(pinning.pins(used, held), counts) & in_use
        return pins

    def _held_bytes(self, owners: Column) -> Column:
        """The memory that each storage accounts for. Bytes that several cover go to the first."""
        held = np.zeros(len(owners), np.int64)
        for some in self._by_device(owners):
            starts = self.rows["data_ptr"][owners[some]].astype(np.int64)
            sizes = self.rows["storage_nbytes"][owners[some]]
            order = np.lexsort((self._rank[owners[some]], -sizes, starts))
            starts, ends = starts[order], (starts + sizes)[order]
            covered = np.concatenate([[0], np.maximum.accumulate(ends)[:-1]])
            held[some[order]] = np.maximum(ends - np.maximum(starts, covered), 0)
        return held

    def _by_device(self, owners: Column) -> Iterator[Column]:
        """For each device, the storages that have data on it. Those on `meta` have none."""
        names = ("data_ptr", "storage_nbytes", "storage_device")
        data, sizes, devices = (self.rows[name][owners] for name in names)
        has_data = (data > 0) & (data < ADDRESS_SPACE) & (sizes > 0) & (sizes < ADDRESS_SPACE)
        for device in range(len(self.contents.devices)):
            yield np.flatnonzero(has_data & (devices == device))


def _numbers(column: Column) -> list[Number]:
    return [Symbolic("unknown") if each == UNKNOWN else each for each in column.tolist()]
