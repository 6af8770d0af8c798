"""Decode many tensors at once, with numpy, from the field tables that the walker uses.

Memory comes through a `Gather`, so any source will do. No record is trusted: garbage gives garbage
values or -1, but never an error. Importing this module imports numpy.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from layout.abi import Field, Release, Struct, classes
from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.rules import words
from layout.rules.arguments import MAX_RANK
from layout.rules.constants import LAZY_FIELDS, MAX_INLINE

Column: TypeAlias = NDArray[Any]

Gather: TypeAlias = Callable[[NDArray[np.uint64], int], tuple[NDArray[np.uint8], NDArray[np.bool_]]]
"""Given addresses and a size: a row of bytes for each, and which were readable. The rest are 0."""

UNKNOWN = -1
"""Stands for a number that is symbolic or unreadable, and pads sizes and strides."""


def only_where(condition: Column, column: Column) -> Column:
    """The column, with 0 in the rows where the condition fails."""
    return np.where(condition, column, column.dtype.type(0))


def gather_with(read: Callable[[int, int], bytes]) -> Gather:
    """A Gather for a source that has only `read(address, size)`. It makes a call for each row."""

    def gather(addresses: NDArray[np.uint64], size: int) -> tuple[Column, Column]:
        rows = np.zeros((len(addresses), size), np.uint8)
        readable = np.ones(len(addresses), np.bool_)
        for i, address in enumerate(addresses.tolist()):
            try:
                rows[i] = np.frombuffer(read(address, size), np.uint8)
            except MemoryFault:
                readable[i] = False
        return rows, readable

    return gather


@cache
def record_dtype(struct: Struct) -> np.dtype[Any]:
    """The struct as a numpy dtype, with a member for each scalar or array, named by its path.

    Pointers and bools are unsigned integers. A bit-field is the whole byte that holds it.
    """
    members = {}
    for field in struct.walk():
        size = field.size // (field.count or 1)
        if not field.fields and size in (1, 2, 4, 8):
            kind = "f" if field.type in ("float", "double") else "i" if field.is_signed else "u"
            shape = (field.count,) if field.count else ()
            members[field.path] = (np.dtype((f"<{kind}{size}", shape)), field.offset)
    formats, offsets = zip(*members.values(), strict=True)
    spec: Any = {"names": [*members], "formats": formats, "offsets": offsets}
    return np.dtype(spec | {"itemsize": struct.size})  # type: ignore[no-any-return]


class Records:
    """One struct at each of many addresses. `records[path]` is the column of a field.

    Where `readable` is false, as for a null pointer, every field is 0.
    """

    def __init__(self, struct: Struct, gather: Gather, addresses: ArrayLike) -> None:
        self.struct = struct
        self.address: Column = np.array(addresses, np.uint64)
        self.readable: Column = self.address != 0
        if self.readable.all():
            rows, self.readable = gather(self.address, struct.size)
        else:  # A failed read is slow, so null pointers are left out.
            present = np.flatnonzero(self.readable)
            rows = np.zeros((len(self.address), struct.size), np.uint8)
            rows[present], self.readable[present] = gather(self.address[present], struct.size)
        self._records = rows.reshape(-1).view(record_dtype(struct))

    def __getitem__(self, field: str | Field) -> Column:
        """A field's column, by its path or by a Field such as `release.strong_count`."""
        field = self.struct[field] if isinstance(field, str) else field
        column: Column = self._records[field.path]
        if field.bit_width >= 8 * column.itemsize:
            return column
        shift = field.bit_offset - 8 * self.struct[field.path].offset
        unsigned = column.dtype.type
        bits: Column = column >> unsigned(shift) & unsigned((1 << field.bit_width) - 1)
        return bits

    def bit_field_bytes(self) -> list[Column]:
        """The bytes that hold bit-fields, less their spare bits."""
        masks: dict[int, int] = {}
        for field in self.struct:
            if field.is_bit_field:
                bits = (1 << field.bit_width) - 1 << field.bit_offset % 8
                masks[field.offset] = masks.get(field.offset, 0) | bits
        data = self._records.view(np.uint8).reshape(-1, self.struct.size)
        return [data[:, offset] & np.uint8(mask & 0xFF) for offset, mask in masks.items()]

    def take(self, rows: Column) -> Records:
        taken = copy.copy(self)
        taken.address, taken.readable = self.address[rows], self.readable[rows]
        taken._records = self._records[rows]
        return taken


class TensorColumns:
    """The TensorImpls at `addresses`. Each column has a row a tensor, and is made on first use.

    `tensors` and `storages` have the raw fields, for judging whether a row is real.
    """

    def __init__(self, release: Release, gather: Gather, addresses: ArrayLike) -> None:
        self.release = release
        self.gather = gather
        self.tensors = self.follow("TensorImpl", addresses)
        self.tensors["vptr"][:] = 0  # So that no scan of this process takes a copy for a tensor.

    @cached_property
    def storages(self) -> Records:
        """Each tensor's StorageImpl. The address is 0 where it has none."""
        return self.follow("StorageImpl", self.tensors["storage_"])

    @cached_property
    def is_symbolic(self) -> Column:
        return self.tensors["has_symbolic_sizes_strides_"].astype(np.bool_)

    @cached_property
    def ndim(self) -> Column:
        """Each rank, or UNKNOWN where it is past believing."""
        rank = self._choose(self.tensors["sizes_and_strides_.size_"], lambda s: s["sizes_.Size"])
        return np.where(rank <= MAX_RANK, rank.astype(np.int64), UNKNOWN)

    @cached_property
    def numel(self) -> Column:
        def symbolic(shape: Records) -> Column:
            return np.where(self._has("numel_"), self._values(shape["numel_.data_"]), UNKNOWN)

        return self._choose(self.tensors["numel_"], symbolic)

    @cached_property
    def storage_offset(self) -> Column:
        plain = self.tensors["storage_offset_"]
        return self._choose(plain, lambda shape: self._values(shape["storage_offset_.data_"]))

    @cached_property
    def is_contiguous(self) -> Column:
        """The cached flag. For a symbolic shape, it is true only once torch has found it so."""
        name = "is_contiguous_"

        def symbolic(shape: Records) -> Column:
            if self.release.traits.has_sym_bool:
                is_true = (shape[f"{name}.data_"] != 0) & (shape[f"{name}.ptr_"] == 0)
            else:
                is_true = shape[name] != 0
            return np.asarray(is_true & self._has(name))

        return self._choose(self.tensors[name] != 0, symbolic)

    @cached_property
    def has_dtype(self) -> Column:
        return _map(self.tensors["data_type_"], self.release.dtypes.numbered, bool)

    @cached_property
    def dtype(self) -> Column:
        """Each dtype's name, such as `float32`; empty where the number is not a dtype's."""
        numbered = self.release.dtypes.numbered
        return _map(self.tensors["data_type_"], lambda n: getattr(numbered(n), "name", ""), str)

    @cached_property
    def itemsize(self) -> Column:
        numbered = self.release.dtypes.numbered
        return _map(self.tensors["data_type_"], lambda n: getattr(numbered(n), "itemsize", 0), int)

    @cached_property
    def device_code(self) -> Column:
        """The stored device, for `device_name`; UNKNOWN where there is none, or it is invalid."""
        traits = self.release.traits
        codes = self._device_codes(self.tensors, f"device_opt_.{traits.optional_value}")
        return np.where(self.tensors[f"device_opt_.{traits.optional_flag}"] == 1, codes, UNKNOWN)

    @cached_property
    def storage_device_code(self) -> Column:
        codes = self._device_codes(self.storages, "data_ptr_.device_")
        return np.where(self.storages.readable, codes, UNKNOWN)

    def device_name(self, code: int) -> str:
        """The name for a device code, such as `cuda:0`, or empty for UNKNOWN."""
        return str(self.release.devices.numbered(code // 256, code % 256 - 1) or "")

    def is_stored_on(self, device: str) -> Column:
        """Whether each storage is on this device, with no index."""
        return np.asarray(
            self.storage_device_code == 256 * self.release.devices.named(device).number
        )

    def map_storage_devices(self, function: Callable[[str], int]) -> Column:
        return _map(self.storage_device_code, lambda code: function(self.device_name(code)), int)

    @cached_property
    def nbytes(self) -> Column:
        """The size of the storage; 0 without one."""
        return self._values(self.storages["size_bytes_.data_"])

    @cached_property
    def data_ptr(self) -> Column:
        """The first element's address, as `Tensor.data_ptr()` gives it; 0 if there is none."""
        skipped = (self.storage_offset * self.itemsize).astype(np.uint64)
        exists = self.storages.readable & (self.numel != 0) & (self.storage_offset != UNKNOWN)
        return np.where(exists, self.storages["data_ptr_.ptr_.data_"] + skipped, np.uint64(0))

    def shapes(self, max_rank: int = MAX_RANK) -> tuple[Column, Column, Column]:
        """Sizes, strides, and which rows' could be read. The first two are 2-D, and padded.

        They are as wide as the highest rank up to `max_rank`, so that bounds the memory used on
        untrusted records. A row of a higher rank counts as unread.
        """
        ndim = self.ndim
        found = self._choose(self.tensors.readable, lambda shape: shape.readable)
        found &= (ndim >= 0) & (ndim <= max_rank)
        both = np.full((2, len(ndim), ndim.max(initial=0, where=found)), UNKNOWN, np.int64)
        for rank in np.unique(ndim[found & (ndim > 0)]).tolist():
            of_rank = found & (ndim == rank)
            for rows, read in (
                (np.flatnonzero(of_rank & ~self.is_symbolic), self._plain_shapes),
                (np.flatnonzero(of_rank & self.is_symbolic), self._symbolic_shapes),
            ):
                if len(rows):
                    both[0, rows, :rank], both[1, rows, :rank], found[rows] = read(rows, rank)
        both[:, ~found] = UNKNOWN
        return both[0], both[1], found

    def _plain_shapes(self, rows: Column, rank: int) -> tuple[Column, Column, Column | bool]:
        if rank <= MAX_INLINE:
            slots = self.tensors["sizes_and_strides_.inlineStorage_"]
            return slots[rows, :rank], slots[rows, MAX_INLINE : MAX_INLINE + rank], True
        pointers = self.tensors["sizes_and_strides_.outOfLineStorage_"][rows]
        block, readable = self._words(pointers, 2 * rank)
        return block[:, :rank], block[:, rank:], readable

    def follow(self, struct: str, addresses: ArrayLike) -> Records:
        return Records(self.release.struct(struct), self.gather, addresses)

    def _words(self, addresses: Column, count: int) -> tuple[Column, Column]:
        rows, readable = self.gather(addresses, 8 * count)
        return np.ascontiguousarray(rows).view("<i8"), readable

    def _device_codes(self, records: Records, path: str) -> Column:
        types, indices = (records[f"{path}.{part}"].astype(int) for part in ("type_", "index_"))
        is_known = _map(types % 256, lambda number: self.release.devices.numbered(number, -1), bool)
        return np.where(is_known & (indices >= -1), 256 * types + indices + 1, UNKNOWN)

    # Symbolic shapes

    @cached_property
    def _shape(self) -> Records:
        """The struct that holds the shape. Only symbolic tensors have a row here."""
        name = self.release.traits.symbolic_shape_struct
        records = self.follow("ExtraMeta", self.tensors["extra_meta_"][self.is_symbolic])
        if name == records.struct.name:
            return records
        return self.follow(name, records["symbolic_shape_meta_"])

    def _symbolic_shapes(self, rows: Column, rank: int) -> tuple[Column, Column, Column | bool]:
        shape, own_rows = self._shape, np.searchsorted(np.flatnonzero(self.is_symbolic), rows)
        sizes, has_sizes = self._words(shape["sizes_.BeginX"][own_rows], rank)
        strides, has_strides = self._words(shape["strides_.BeginX"][own_rows], rank)
        has_strides &= shape["strides_.Size"][own_rows] == rank
        strides = np.where(has_strides[:, None], self._values(strides), UNKNOWN)
        return self._values(sizes), strides, has_sizes

    def _values(self, sym_ints: Column) -> Column:
        """The integers in SymInts, whether inline or in a constant node. The rest are UNKNOWN."""
        is_pointer = sym_ints < words.MIN_INLINE
        values = np.where(is_pointer, UNKNOWN, sym_ints)
        if not (is_pointer.any() and self.release.traits.promotes_negative):
            return values
        tag, packed = self.release.traits.pointer_tag, sym_ints[is_pointer].tolist()
        addresses = [words.unpack(word, tag) if words.has_tag(word, tag) else 0 for word in packed]
        nodes = self.follow("ConstantSymNodeImpl", addresses)
        types = map(self._types.dynamic_type, nodes["vptr"].tolist())
        is_constant = [each == classes.CONSTANT_NODE for each in types]
        values[is_pointer] = np.where(is_constant, nodes[nodes.struct["value_"].fields[0]], UNKNOWN)
        return values

    @cached_property
    def _types(self) -> Source:
        def read(address: int, size: int) -> bytes:
            rows, readable = self.gather(np.array([words.unsigned(address)], np.uint64), size)
            if not readable[0]:
                raise MemoryFault(f"cannot read {size} bytes at {address:#x}", address)
            return bytes(rows[0])

        return Source(self.release, read)

    def _has(self, fact: str) -> Column:
        """Whether each symbolic shape has had this lazy field filled in."""
        if not self.release.traits.lazy_symbolic_facts:
            return self._shape.readable
        return (self._shape["available_"] >> LAZY_FIELDS.index(fact) & 1).astype(np.bool_)

    def _choose(self, plain: Column, symbolic: Callable[[Records], Column]) -> Column:
        """The `plain` column, with the rows of symbolic tensors taken from their shapes."""
        column = plain.copy()
        if self.is_symbolic.any():
            column[self.is_symbolic] = symbolic(self._shape)
        return column


def _map(codes: Column, function: Callable[[int], object], kind: type) -> Column:
    """`function` of every code, called once for each distinct one."""
    distinct, which = np.unique(codes, return_inverse=True)
    values: Column = np.array([function(code) for code in distinct.tolist()], kind)
    return values.take(which)
