"""Read what matters of a tensor while an operator holds it, in a microsecond or two."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import NamedTuple

from layout.abi import Field, Release
from layout.rules.constants import MAX_INLINE
from layout.rules.geometry import Geometry

MEMORY = memoryview((ctypes.c_char * (1 << 57)).from_address(0)).cast("B").toreadonly()
"""This process's address space, unchecked. Read only what a running operator keeps alive."""


class Operand(NamedTuple):
    """A tensor as an operator saw it. The first three fields and `counter` are addresses, or 0."""

    address: int
    storage: int
    data: int
    storage_nbytes: int
    counter: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: int
    device: int
    itemsize: int

    @property
    def view(self) -> Geometry:
        return Geometry(self.sizes, self.strides, self.offset)

    @property
    def is_on_cpu(self) -> bool:
        return not self.device & 0xFF  # The low byte is the DeviceType, and the high its index.

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.itemsize


class Operands:
    """Reads tensors by one release's offsets."""

    def __init__(self, release: Release) -> None:
        tensor, storage = release.struct("TensorImpl"), release.struct("StorageImpl")
        shape = "sizes_and_strides_."
        self._tensor = _unpacker(
            (tensor["storage_"], "Q"),
            (tensor["version_counter_"], "Q"),
            (tensor[f"{shape}size_"], "Q"),
            (tensor[f"{shape}inlineStorage_"], f"{2 * MAX_INLINE}q"),
            (tensor["storage_offset_"], "q"),
            (tensor["data_type_"], "H"),
            (tensor["device_opt_"], "H"),
        )
        self._storage = _unpacker(
            (storage["data_ptr_.ptr_.data_"], "Q"), (storage["size_bytes_"], "q")
        )
        self._count = _unpacker((release.strong_count, "I"))
        self._version = _unpacker((release.struct("VersionCounter")["version_"], "I"))
        self._itemsizes = {dtype.number: dtype.itemsize for dtype in release.dtypes}

    def read(self, address: int) -> Operand:
        fields = self._tensor.unpack_from(MEMORY, address)
        storage, counter, rank = fields[:3]
        offset, dtype, device = fields[-3:]
        if rank <= MAX_INLINE:
            first_stride = 3 + MAX_INLINE
            sizes, strides = fields[3 : 3 + rank], fields[first_stride : first_stride + rank]
        else:
            both = struct.unpack_from(f"<{2 * rank}q", MEMORY, fields[3])
            sizes, strides = both[:rank], both[rank:]
        data, nbytes = self._storage.unpack_from(MEMORY, storage) if storage else (0, 0)
        itemsize = self._itemsizes.get(dtype, 0)
        return Operand(
            address, storage, data, nbytes, counter, sizes, strides, offset, dtype, device, itemsize
        )

    def owners(self, address: int) -> int:
        """The strong count of a TensorImpl or a StorageImpl."""
        return int(self._count.unpack_from(MEMORY, address)[0])

    def version(self, tensor: Operand) -> int:
        return self._version.unpack_from(MEMORY, tensor.counter)[0] if tensor.counter else 0


def _unpacker(*fields: tuple[Field, str]) -> struct.Struct:
    """Unpacks some fields of a struct, each by its format. They must be in order."""
    form = "<"
    for field, code in fields:
        form += f"{field.offset - struct.calcsize(form)}x{code}"
    return struct.Struct(form)
