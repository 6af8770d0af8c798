"""What a scan keeps of each tensor, and the tuples that it gives out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from layout.decode.columns import Column
from layout.decode.snapshot import Number

ROLES = ("parameter", "gradient", "graph", "other")
HELD_AS = ("parameter", "gradient", "python", "c++")
"""A storage has the first of these, and of the roles, that is true of any tensor over it."""
DATA = ("allocated", "foreign", "mapped", "emptied")


class ScannedTensor(NamedTuple):
    """One live tensor. With only SHARED_FIELDS filled in, it is a template for all like it."""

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
    storage_offset: Number = 0
    storage: int | None = None
    """The StorageImpl's address, which is the same for tensors that share one."""
    pins_storage: bool = False
    problems: tuple[str, ...] = ()
    has_python_object: bool = False
    role: str = ROLES[-1]


SHARED_FIELDS = ScannedTensor._fields[1 : ScannedTensor._fields.index("storage_offset")]
"""The fields that tensors of one template have in common."""


class ScannedStorage(NamedTuple):
    """One StorageImpl that a live tensor uses."""

    address: int
    device: str | None
    nbytes: Number
    data_ptr: int
    tensors: tuple[int, ...]
    """The addresses of the tensors over it, the one that it counts under first."""
    held_as: str = HELD_AS[-1]
    data: str = DATA[0]


class Total(NamedTuple):
    """The tensors that have one value in common, and the memory that counts under them."""

    value: Any
    """A role, a device, a dtype, a shape and so on."""
    tensors: int
    storage_bytes: int


_COLUMNS = {
    **dict.fromkeys(("address", "storage", "data_ptr", "grad", "base"), "u8"),
    **dict.fromkeys(("storage_offset", "storage_nbytes", "used_bytes"), "i8"),
    **dict.fromkeys(("kind", "template", "cpp_references", "storage_device"), "i4"),
    **dict.fromkeys(("has_python_object", "in_python", "requires_grad", "has_grad_fn"), "?"),
    **dict.fromkeys(("is_contiguous", "is_foreign", "is_nn_parameter"), "?"),
    "verdict": "i1",
}
"""The dtype of each column. `kind`, `template` and `storage_device` are places in lists."""


class Rows:
    """A row for each tensor. They are kept by column, since that is how they are read."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self._columns = columns

    @classmethod
    def zeros(cls, count: int) -> Rows:
        return cls({name: np.zeros(count, dtype) for name, dtype in _COLUMNS.items()})

    @classmethod
    def joined(cls, parts: Iterable[Rows]) -> Rows:
        """The rows of all the parts. Each is let go as it comes, so no row is in memory twice."""
        data = {name: bytearray() for name in _COLUMNS}
        for part in parts:
            for name in data:
                data[name] += part[name].data
        return cls({name: np.frombuffer(data[name], dtype) for name, dtype in _COLUMNS.items()})

    def __len__(self) -> int:
        return len(self["address"])

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self[name][:] = values

    def take(self, which: slice | Column) -> Rows:
        return Rows({name: column[which] for name, column in self._columns.items()})
