"""Decode many tensors at once, with numpy, from the field tables that the walker uses.

Memory comes through a `Gather`, so any source will do. No record is trusted: garbage gives garbage
values or -1, but never an error. Importing this module imports numpy.
"""

from __future__ import annotations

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
        """Takes a path, or a Field that is some bits of one, such as `release.strong_count`."""
        field = self.struct[field] if isinstance(field, str) else field
        column: Column = self._records[field.path]
        if field.bit_width >= 8 * column.itemsize:
            return column
        shift = field.bit_offset - 8 * self.struct[field.path].offset
        unsigned = column.dtype.type
        bits: Column = column >> unsigned(shift) & unsigned((1 << field.bit_width) - 1)
        return bits


class TensorColumns:
    """The TensorImpls at `addresses`. Each column has a row a tensor, and is made on first use.

    `tensors` and `storages` have the raw fields, such as `vptr`, for judging whether a row is real.
    """

    def __init__(self, release: Release, gather: Gather, addresses: ArrayLike) -> None:
        self.release = release
        self._gather = gather
        self.tensors = self._follow("TensorImpl", addresses)

    @cached_property
    def storages(self) -> Records:
        """Each tensor's StorageImpl. The address is 0 where it has none."""
        return self._follow("StorageImpl", self.tensors["storage_"])

    @cached_property
    def is_symbolic(self) -> Column:
        return self.tensors["has_symbolic_sizes_strides_"].astype(np.bool_)

    @cached_property
    def ndim(self) -> Column:
        """UNKNOWN where the rank is past believing."""
        rank = self._choose(self.tensors["sizes_and_strides_.size_"], self._shape["sizes_.Size"])
        return np.where(rank <= MAX_RANK, rank.astype(np.int64), UNKNOWN)

    @cached_property
    def numel(self) -> Column:
        symbolic = np.where(self._has("numel_"), self._values(self._shape["numel_.data_"]), UNKNOWN)
        return self._choose(self.tensors["numel_"], symbolic)

    @cached_property
    def storage_offset(self) -> Column:
        symbolic = self._values(self._shape["storage_offset_.data_"])
        return self._choose(self.tensors["storage_offset_"], symbolic)

    @cached_property
    def is_contiguous(self) -> Column:
        """The cached flag. For a symbolic shape, it is true only once torch has found it so."""
        shape, name = self._shape, "is_contiguous_"
        if self.release.traits.has_sym_bool:
            symbolic = (shape[f"{name}.data_"] != 0) & (shape[f"{name}.ptr_"] == 0)
        else:
            symbolic = shape[name] != 0
        return self._choose(self.tensors[name] != 0, symbolic & self._has(name))

    @cached_property
    def dtype(self) -> Column:
        """Names such as `float32`; empty where the number is not a dtype's."""
        numbered = self.release.dtypes.numbered
        return _map(self.tensors["data_type_"], lambda n: getattr(numbered(n), "name", ""), str)

    @cached_property
    def itemsize(self) -> Column:
        numbered = self.release.dtypes.numbered
        return _map(self.tensors["data_type_"], lambda n: getattr(numbered(n), "itemsize", 0), int)

    @cached_property
    def device(self) -> Column:
        """The stored device, such as `cuda:0`; empty where there is none, or it is invalid."""
        traits = self.release.traits
        names = self._devices(self.tensors, f"device_opt_.{traits.optional_value}")
        return np.where(self.tensors[f"device_opt_.{traits.optional_flag}"] == 1, names, "")

    @cached_property
    def storage_device(self) -> Column:
        names = self._devices(self.storages, "data_ptr_.device_")
        return np.where(self.storages.readable, names, "")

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
        found = self._choose(self.tensors.readable, self._shape.readable)
        found &= (ndim >= 0) & (ndim <= max_rank)
        both = np.full((2, len(ndim), ndim.max(initial=0, where=found)), UNKNOWN, np.int64)
        for rank in _distinct(ndim[found & (ndim > 0)]):
            of_rank = found & (ndim == rank)
            for rows, read in (
                (np.flatnonzero(of_rank & ~self.is_symbolic), self._plain_shapes),
                (np.flatnonzero(of_rank & self.is_symbolic), self._symbolic_shapes),
            ):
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

    def _follow(self, struct: str, addresses: ArrayLike) -> Records:
        return Records(self.release.struct(struct), self._gather, addresses)

    def _words(self, addresses: Column, count: int) -> tuple[Column, Column]:
        rows, readable = self._gather(addresses, 8 * count)
        return np.ascontiguousarray(rows).view("<i8"), readable

    def _devices(self, records: Records, path: str) -> Column:
        def name(code: int) -> str:
            type_, index = divmod(code, 256)
            device = self.release.devices.numbered(type_ - 128, index - 128)
            return str(device) if device and device.index >= -1 else ""

        types, indices = (records[f"{path}.{part}"].astype(int) for part in ("type_", "index_"))
        return _map((types + 128) * 256 + indices + 128, name, str)

    # Symbolic shapes

    @cached_property
    def _shape(self) -> Records:
        """The struct that holds the shape. Only symbolic tensors have a row here."""
        name = self.release.traits.symbolic_shape_struct
        records = self._follow("ExtraMeta", self.tensors["extra_meta_"][self.is_symbolic])
        if name == records.struct.name:
            return records
        return self._follow(name, records["symbolic_shape_meta_"])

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
        addresses = [words.unpack(word, tag) * words.has_tag(word, tag) for word in packed]
        nodes = self._follow("ConstantSymNodeImpl", addresses)
        types = map(self._types.dynamic_type, nodes["vptr"].tolist())
        is_constant = [each == classes.CONSTANT_NODE for each in types]
        values[is_pointer] = np.where(is_constant, nodes[nodes.struct["value_"].fields[0]], UNKNOWN)
        return values

    @cached_property
    def _types(self) -> Source:
        def read(address: int, size: int) -> bytes:
            rows, readable = self._gather(np.array([words.unsigned(address)], np.uint64), size)
            if not readable[0]:
                raise MemoryFault(f"cannot read {size} bytes at {address:#x}", address)
            return bytes(rows[0])

        return Source(self.release, read)

    def _has(self, fact: str) -> Column:
        """Where a lazy field of the symbolic shape has been filled in."""
        if not self.release.traits.lazy_symbolic_facts:
            return self._shape.readable
        return (self._shape["available_"] >> LAZY_FIELDS.index(fact) & 1).astype(np.bool_)

    def _choose(self, plain: Column, symbolic: Column) -> Column:
        column = plain.copy()
        column[self.is_symbolic] = symbolic
        return column


def _distinct(small: Column) -> list[int]:
    """The values in a column of small natural numbers. Counting is quicker than sorting."""
    return list(map(int, np.flatnonzero(np.bincount(small))))


def _map(codes: Column, function: Callable[[int], object], kind: type) -> Column:
    """`function` of every 16-bit code, called once for each distinct one."""
    codes = codes.astype(np.intp)
    distinct = _distinct(codes)
    values: Column = np.array([function(code) for code in distinct], kind)
    return values.take(np.searchsorted(distinct, codes))
