"""Find every live tensor in a target: search its heap for vtable pointers, and judge each."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from layout.decode.columns import UNKNOWN, Column
from layout.errors import MemoryFault
from layout.scanning.candidates import Candidates, Form
from layout.scanning.search import HeapSearch, Progress
from layout.scanning.vtables import TargetSource, tensor_vtables

_T = TypeVar("_T")

_DECODER_BUDGET = 16 * 2**20
"""The bytes that the decoder may visit in one scan, however many objects look wrong."""

ROW = np.dtype(
    [(name, "u8") for name in ("address", "storage", "data_ptr", "pyobj", "version_counter")]
    + [(name, "i8") for name in ("storage_offset", "storage_nbytes", "used_bytes", "use_count")]
    + [("form", "i4"), ("storage_device", "i2"), ("has_autograd", "?")]
)
"""What is kept of each tensor. `form` and `storage_device` index the census's lists."""


class Census:
    """The tensors of a target, as `rows` in order of address."""

    def __init__(self, source: TargetSource, progress: Progress | None = None) -> None:
        self.source = source
        self.vtables = tensor_vtables(source)
        self.types = tuple(sorted({*self.vtables.values()}))
        self.rejected = 0
        self.problems: dict[int, tuple[str, ...]] = {}
        self._forms: dict[Form, int] = {}
        self._devices: dict[str, int] = {}
        self._budget, self._unchecked = _DECODER_BUDGET, 0
        size = source.release.struct("TensorImpl").size
        self._search = HeapSearch(source.target, [*self.vtables], size)
        batches = self._search.batches(progress)
        self.rows: Column = np.concatenate([np.empty(0, ROW), *map(self._take, batches)])
        self.forms, self.devices = [*self._forms], [*self._devices]
        if self._unchecked:
            source.target.notes.append(
                f"{self._unchecked:,} more tensors look odd or have a high rank, but were too "
                "many to examine, and may be listed without their shape; `read` shows any in full"
            )

    def _take(self, addresses: Column) -> Column:
        batch = Candidates(self.source, self._search.gather, self.vtables, addresses)
        live = np.flatnonzero(batch.is_live)
        self.rejected += len(addresses) - len(live)
        if not len(live):
            return np.empty(0, ROW)
        self._search.also_keep(batch.storages["vptr"][batch.has_storage])
        tensors, rows = batch.tensors, np.empty(len(addresses), ROW)
        rows["address"], rows["storage"] = addresses, tensors["storage_"]
        rows["data_ptr"] = batch.storages["data_ptr_.ptr_.data_"] * batch.has_storage
        rows["pyobj"] = tensors[batch.release.pyobj]
        rows["version_counter"] = tensors["version_counter_"]
        rows["has_autograd"] = tensors["autograd_meta_"] != 0
        rows["use_count"] = tensors[batch.release.strong_count]
        rows["storage_offset"] = batch.storage_offset
        rows["storage_nbytes"] = np.where(batch.has_storage, batch.nbytes, UNKNOWN)
        rows["used_bytes"] = batch.used_bytes
        devices, which = np.unique(batch.storage_device, return_inverse=True)
        rows["storage_device"] = np.array([_number(self._devices, d) for d in devices.tolist()])[
            which
        ]
        forms, which = batch.forms(live)
        rows["form"][live] = np.array([_number(self._forms, form) for form in forms])[which]
        for i in np.flatnonzero(batch.is_live & batch.is_odd).tolist():
            form = forms[which[np.searchsorted(live, i)]]
            rows["form"][i] = _number(self._forms, self._examine(int(addresses[i]), form))
        return rows.take(live)

    def _examine(self, address: int, form: Form) -> Form:
        """Let the decoder say what is wrong, if anything, and read a shape that is still unread."""
        if self._budget <= 0:
            self._unchecked += 1
            return form
        try:
            snapshot = self.source.tensor(address)
        except MemoryFault:
            self.problems[address] = ("its memory was unmapped while it was being read",)
            return form
        self._budget -= sum(len(region.data) for region in snapshot.regions)
        self._budget -= sum(map(len, snapshot.problems))
        if snapshot.problems:
            self.problems[address] = snapshot.problems
        return form._replace(sizes=snapshot.sizes, strides=snapshot.strides)


def _number(numbers: dict[_T, int], value: _T) -> int:
    return numbers.setdefault(value, len(numbers))
