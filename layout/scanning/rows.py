"""What a scan keeps of each tensor, and the tuples that it gives out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from layout.decode.snapshot import Number

ROLES = ("parameter", "gradient", "graph", "other")
HELD_AS = ("parameter", "gradient", "python", "c++")
"""A storage has the first of these, and of the roles, that is true of any tensor over it."""
DATA = ("allocated", "foreign", "mapped", "emptied")


class ScannedTensor(NamedTuple):
    """With only its first eight fields filled in, it is a template for all tensors like it."""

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


class ScannedStorage(NamedTuple):
    address: int
    device: str | None
    nbytes: Number
    data_ptr: int
    tensors: tuple[int, ...]
    """The addresses of the tensors over it, the one that it counts under first."""
    held_as: str = HELD_AS[-1]
    data: str = DATA[0]


class Total(NamedTuple):
    value: Any
    """A role, a device, a dtype, a shape and so on."""
    tensors: int
    storage_bytes: int


ROW = np.dtype(
    [(name, "u8") for name in ("address", "storage", "data_ptr", "grad", "base")]
    + [(name, "i8") for name in ("storage_offset", "storage_nbytes", "used_bytes")]
    + [("kind", "i4"), ("template", "i4"), ("cpp_references", "i4"), ("storage_device", "i2")]
    + [(name, "?") for name in ("has_python_object", "in_python", "requires_grad", "has_grad_fn")]
    + [(name, "?") for name in ("is_contiguous", "is_foreign")]
)
"""`kind`, `template` and `storage_device` are places in lists. `requires_grad` is as stored."""
