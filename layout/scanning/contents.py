"""Find every live tensor and graph node in a target: search its heap, and judge each match."""

from __future__ import annotations

import time
from collections import Counter
from itertools import starmap
from typing import TypeVar

import numpy as np

from layout.abi import classes
from layout.decode import autograd
from layout.decode.columns import Column, Gather
from layout.decode.invariants import EMPTIED
from layout.decode.objects import decode_tensor
from layout.errors import MemoryFault
from layout.scanning import suspects
from layout.scanning.candidates import Candidates
from layout.scanning.nodes import are_live_nodes
from layout.scanning.scanned import Rows, ScannedTensor
from layout.scanning.search import HeapSearch, Progress
from layout.scanning.vtables import TargetSource, Vtables

_T = TypeVar("_T")

_DECODER_BUDGET = 16 * 2**20
"""The bytes that the decoder may visit in one look at the suspects, however many there are."""
_PAUSES = (0.02, 0.2)
"""The seconds that a running process gets to finish a change, before each further look."""
_BATCH = 16384
_HEALTHY, _UNUSUAL, _WRONG = range(3)


class HeapContents:
    """The tensors of a target, as `rows` in order of address, and a count of its graph nodes."""

    def __init__(self, source: TargetSource, progress: Progress | None = None) -> None:
        self.source, target = source, source.target
        vtables = Vtables(source)
        self.types = tuple(sorted({*vtables.tensors.values()}))
        self.rejected = 0
        self._templates: dict[ScannedTensor, int] = {}
        self._devices: dict[str, int] = {}
        self._class_names = [*vtables.tensors.values()]
        vptrs = [*vtables.tensors, *(vtables.nodes if autograd.is_decoded(source.release) else ())]
        self._search = search = HeapSearch(target, vptrs, source.release.struct("TensorImpl").size)

        self._nodes = [np.empty((2, 0), np.uint64)]
        rows = Rows.joined(starmap(self._sort_out, search.batches(progress)))
        self.problems: dict[int, tuple[str, ...]] = {}
        if rows["verdict"].any():
            rows = self._settled(rows)
        addresses, kinds = np.hstack(self._nodes)
        if target.is_running:  # Whatever has been freed since it was found is left out.
            rows = rows.take(search.kinds_at(rows["address"]) == rows["kind"])
            kinds = kinds[search.kinds_at(addresses) == kinds]
            self.problems = {at: self.problems[at] for at in _among(rows, self.problems)}
        self.rows = rows
        self.templates, self.devices = [*self._templates], [*self._devices]
        self.graph_nodes = _by_class(source, vptrs, kinds)
        # Taken last, since reading a process's libraries makes some of their pages resident.
        self.resident_bytes = target.resident_bytes()

    def _sort_out(self, addresses: Column, kinds: Column) -> Rows:
        """The live tensors among some matches. The live graph nodes are put aside."""
        gather, is_tensor = self._search.gather, kinds < len(self._class_names)
        if not is_tensor.all():
            nodes = np.array([addresses, kinds], np.uint64)[:, ~is_tensor]
            self._nodes.append(nodes[:, are_live_nodes(self.source.release, gather, nodes[0])])
        return self._judge(gather, addresses[is_tensor], kinds[is_tensor])

    def _judge(self, gather: Gather, addresses: Column, kinds: Column) -> Rows:
        """The rows of those that are live, each with a verdict on how it looks."""
        batch = Candidates(self.source, gather, addresses, kinds, self._class_names)
        self.rejected += len(addresses)
        if not len(addresses) or not batch.is_live.any():
            return Rows.zeros(0)
        rows, templates = batch.rows(), batch.templates()
        wrong = suspects.looks_wrong(batch, templates)
        live = batch.is_live & ~suspects.is_split(batch, wrong)
        self.rejected -= int(live.sum())
        numbers = [_number(self._templates, template) for template in templates]
        rows["template"] = np.array(numbers)[batch.groups[1]]
        rows["storage_device"] = batch.map_storage_devices(lambda d: _number(self._devices, d))
        self._search.also_keep(batch.storages["vptr"][batch.has_storage])
        self._search.also_keep(batch.counters["vptr"][batch.has_counter])
        # A TensorImpl is not inside the data that an allocator gave to a healthy tensor.
        is_data = live & ~wrong & ~rows["is_foreign"] & batch.is_stored_on("cpu")
        is_data &= (rows["data_ptr"] != 0) & (batch.tensors["sizes_strides_policy_"] == 0)
        self._search.skip(rows["data_ptr"][is_data], rows["used_bytes"][is_data])
        rows["verdict"] = np.select(
            [wrong, suspects.is_unusual(batch)], [_WRONG, _UNUSUAL], _HEALTHY
        )
        return rows if live.all() else rows.take(live)

    def _settled(self, rows: Rows) -> Rows:
        """Let the decoder say what is wrong with the suspects.

        A running process may be caught in the middle of a change. So its suspects are judged again,
        and a problem counts only if it is the same each time.
        """
        settled = []
        self.problems = self._examine(rows)
        for pause in _PAUSES if self.source.target.is_running else ():
            if not self.problems:
                break
            is_troubled = np.isin(rows["address"], np.array([*self.problems], np.uint64))
            settled.append(rows.take(~is_troubled))
            time.sleep(pause)
            rows = self._judge_afresh(rows["address"][is_troubled])
            again = self._examine(rows)
            self.problems = {
                at: each for at, each in self.problems.items() if again.get(at) == each
            }
        if not settled:
            return rows
        rows = Rows.joined([*settled, rows])
        return rows.take(rows["address"].argsort())

    def _judge_afresh(self, addresses: Column) -> Rows:
        kinds = self._search.kinds_at(addresses)
        remains = (kinds >= 0) & (kinds < len(self._class_names))
        addresses, kinds, gather = addresses[remains], kinds[remains], self._search.gather_afresh
        batches = (slice(start, start + _BATCH) for start in range(0, len(kinds), _BATCH))
        return Rows.joined(self._judge(gather, addresses[b], kinds[b]) for b in batches)

    def _examine(self, rows: Rows) -> dict[int, tuple[str, ...]]:
        """Each suspect's problems. This also fills in the shapes that were too long for a batch."""
        found, budget, templates = {}, _DECODER_BUDGET, [*self._templates]
        queue = [i for each in (_WRONG, _UNUSUAL) for i in np.flatnonzero(rows["verdict"] == each)]
        for done, i in enumerate(queue):
            if budget <= 0:
                self._note_unexamined(len(queue) - done)
                break
            try:
                snapshot = decode_tensor(self.source, int(rows["address"][i]))
            except MemoryFault:  # A running process has unmapped it, so it will be left out.
                continue
            budget -= sum(len(region.data) for region in snapshot.regions)
            budget -= sum(map(len, snapshot.problems))
            is_emptied = not rows["data_ptr"][i]
            problems = [p for p in snapshot.problems if not (is_emptied and p.endswith(EMPTIED))]
            if problems:
                found[snapshot.address] = tuple(problems)
            shaped = templates[rows["template"][i]]
            shaped = shaped._replace(sizes=snapshot.sizes, strides=snapshot.strides)
            rows["template"][i] = _number(self._templates, shaped)
        return dict(sorted(found.items()))

    def _note_unexamined(self, count: int) -> None:
        self.source.target.notes.append(
            f"{count:,} more tensors look odd or have a high rank, but were too many to examine, "
            "and may be listed without their shape; `read` shows any in full"
        )


def _by_class(source: TargetSource, vptrs: list[int], kinds: Column) -> dict[str, int]:
    """How many graph nodes each class has, the commonest first."""
    counts: Counter[str] = Counter()
    for vptr, count in zip(vptrs, np.bincount(kinds.astype(np.intp)).tolist(), strict=False):
        if count and source.is_a(vptr, classes.GRAPH_NODE):
            counts[autograd.node_name(str(source.dynamic_type(vptr)))] += count
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _among(rows: Rows, addresses: dict[int, _T]) -> list[int]:
    """Those of the addresses that have a row."""
    wanted = np.array([*addresses], np.uint64)
    return list(map(int, wanted[np.isin(wanted, rows["address"])]))


def _number(numbers: dict[_T, int], value: _T) -> int:
    """The number of a value, which is the next free one if the value is new."""
    return numbers.setdefault(value, len(numbers))
