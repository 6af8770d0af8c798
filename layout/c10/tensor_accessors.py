"""The half of c10::TensorImpl that answers questions.

None of the hot accessors is virtual. Each tests two policy bits and, nearly always, goes on to read
a field. Only a tensor whose bits say so pays for a call through the vtable.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10 import allocator
from layout.c10.extra_meta import ExtraMeta
from layout.c10.intrusive_ptr import Counted
from layout.c10.machine import Machine
from layout.c10.marks import branch, public
from layout.c10.sizes_and_strides import SizesAndStrides
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.symbolic_shape_meta import SymbolicShapeMeta
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError
from layout.rules import formats
from layout.rules.constants import CUSTOM_SIZES, CUSTOM_STRIDES
from layout.rules.contiguity import CONTIGUOUS_FLAG, DENSE_FLAG, STRIDES_LIKE_FLAG
from layout.rules.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS

if TYPE_CHECKING:
    from typing_extensions import Self

_STORED = "Unless the policy bits are 2, this reads the stored %s with no virtual call."
_CACHED = "Unless a policy bit is set, this reads a cached flag with no virtual call."
_NO_STRIDES = (classes.UNDEFINED_TENSOR, classes.SPARSE_CSR_TENSOR)


class TensorAccessors(Counted):
    __slots__ = ("_shape",)
    _shape: SizesAndStrides | None
    STRUCT = "TensorImpl"

    @classmethod
    def borrow(cls, machine: Machine, address: int) -> Self:
        self = super().borrow(machine, address)
        self._shape = None
        return self

    @public("TensorImpl::sizes", _STORED % "sizes")
    def sizes(self) -> tuple[int, ...]:
        if self._is_custom(CUSTOM_SIZES, "sizes_custom") and self.is_symbolic():
            return self._materialized("sizes")
        return self.stored_shape().sizes()

    @public("TensorImpl::strides", "With no policy bit set, this just reads the stored strides.")
    def strides(self) -> tuple[int, ...]:
        if self._is_custom(CUSTOM_STRIDES, "strides_custom"):
            self._refuse_strideless()
            if self.is_symbolic():
                return self._materialized("strides")
        return self.stored_shape().strides()

    @public("TensorImpl::dim", _STORED % "rank")
    def dim(self) -> int:
        if self._is_custom(CUSTOM_SIZES, "dim_custom") and self.is_symbolic():
            return int(self.symbolic_shape_meta().sizes().fields.Size)
        return int(self.fields.sizes_and_strides_.size_)

    @public("TensorImpl::numel", _STORED % "product")
    def numel(self) -> int:
        if self._is_custom(CUSTOM_SIZES, "numel_custom"):
            self._refuse_symbolic("numel")
        return int(self.fields.numel_)

    @public("TensorImpl::storage_offset", _STORED % "offset")
    def storage_offset(self) -> int:
        if self._is_custom(CUSTOM_SIZES, "storage_offset_custom"):
            self._refuse_symbolic("storage_offset")
        return int(self.fields.storage_offset_)

    # The same, as SymInts. These work on every tensor.

    @public("TensorImpl::sym_sizes")
    def sym_sizes(self) -> tuple[SymInt, ...]:
        if self._is_custom(CUSTOM_SIZES, "sym_sizes_custom") and self.is_symbolic():
            return tuple(size.copy() for size in self.symbolic_shape_meta().sizes().elements())
        return tuple(SymInt.of(self.machine, size) for size in self.stored_shape().sizes())

    @public("TensorImpl::sym_strides")
    def sym_strides(self) -> tuple[SymInt, ...]:
        if self._is_custom(CUSTOM_STRIDES, "sym_strides_custom"):
            self._refuse_strideless()
            if self.is_symbolic():
                return tuple(
                    each.copy() for each in self.symbolic_shape_meta().strides().elements()
                )
        return tuple(SymInt.of(self.machine, stride) for stride in self.stored_shape().strides())

    @public("TensorImpl::sym_numel", "Gives numel as a SymInt, which works on every tensor.")
    def sym_numel(self) -> SymInt:
        if self._is_custom(CUSTOM_SIZES, "sym_numel_custom") and self.is_symbolic():
            return self.symbolic_shape_meta().numel().copy()
        return SymInt.of(self.machine, self.fields.numel_)

    @public("TensorImpl::sym_storage_offset")
    def sym_storage_offset(self) -> SymInt:
        if self._is_custom(CUSTOM_SIZES, "sym_storage_offset_custom") and self.is_symbolic():
            return self.symbolic_shape_meta().storage_offset().copy()
        return SymInt.of(self.machine, self.fields.storage_offset_)

    @public("TensorImpl::has_symbolic_sizes_strides")
    def has_symbolic_sizes_strides(self) -> bool:
        return self.is_symbolic()

    # The cached flags

    @public("TensorImpl::is_contiguous", _CACHED)
    def is_contiguous(self, memory_format: object = CONTIGUOUS) -> bool:
        flag = CONTIGUOUS_FLAG.get(formats.named(memory_format), CONTIGUOUS_FLAG[CONTIGUOUS])
        return self._cached_flag(flag, "is_contiguous_custom")

    @public("TensorImpl::is_strides_like", "Are the strides in that order, with or without gaps?")
    def is_strides_like(self, memory_format: object) -> bool:
        flag = STRIDES_LIKE_FLAG.get(formats.named(memory_format))
        return flag is not None and self._cached_flag(flag, "is_strides_like_custom")

    @public("TensorImpl::is_non_overlapping_and_dense", _CACHED)
    def is_non_overlapping_and_dense(self) -> bool:
        return self._cached_flag(DENSE_FLAG, "is_non_overlapping_and_dense_custom")

    @public("Tensor::suggest_memory_format", "Gives the format for an operator's output.")
    def suggest_memory_format(self, channels_last_strides_exact_match: bool = False) -> str:
        for format_ in (CHANNELS_LAST, CHANNELS_LAST_3D) if self.layout() == "strided" else ():
            if self.is_strides_like(format_):
                if not channels_last_strides_exact_match:
                    return format_
                packed = formats.channels_last_strides(format_, self.sym_sizes())
                return format_ if packed == list(self.sym_strides()) else CONTIGUOUS
        return CONTIGUOUS

    # Storage, type and keys

    @public("TensorImpl::has_storage", virtual="It is still virtual, though it only tests a field.")
    def has_storage(self) -> bool:
        self.virtual("has_storage")
        return bool(self.fields.storage_)

    @public("TensorImpl::storage", "Gives a new strong reference to the storage.")
    def storage(self) -> Storage:
        return self.unsafe_storage().copy()

    @public("TensorImpl::data", "Gives the address of the first element, or 0 if there is none.")
    def data_ptr(self) -> int:
        data = self.unsafe_storage().data()
        return self.numel() and data + self.storage_offset() * self.itemsize()

    @public("TensorImpl::dtype")
    def dtype(self) -> str:
        return self.data_type().name

    @public("TensorImpl::itemsize")
    def itemsize(self) -> int:
        if self.data_type() is self.machine.release.dtypes.undefined:
            raise CheckError("a tensor without a dtype has no item size")
        return self.data_type().itemsize

    @public("TensorImpl::device")
    def device(self) -> str:
        return str(self.device_default())

    @public("TensorImpl::layout", "The key set tells: strided, sparse_coo, sparse_csr or mkldnn.")
    def layout(self) -> str:
        of = self.machine.release.dispatch_keys.of
        for name, bits in (
            ("sparse_coo", of("Sparse")),
            ("sparse_csr", of("SparseCsr", "SparseCsrCPU", "SparseCsrCUDA")),
            ("mkldnn", of("MkldnnCPU")),
        ):
            if self.fields.key_set_ & bits:
                return name
        return "strided"

    @public("TensorImpl::key_set")
    def key_set(self) -> int:
        return int(self.fields.key_set_)

    @public("Tensor::_version", "Reads how often this tensor, or a view of it, changed in place.")
    def version(self) -> int:
        return int(self.version_counter().fields.version_)

    @public("TensorImpl::sizes_and_strides", "The member itself: changing it leaves numel stale.")
    def sizes_and_strides(self) -> SizesAndStrides:
        shape = self.member(SizesAndStrides, "sizes_and_strides_")
        shape.parent, shape.key = self, self.key  # It is valid for as long as this handle is.
        return shape

    def _is_custom(self, policy: int, method: str) -> bool:
        """The fast path's one test. If it says so, make the virtual call."""
        if self.fields.sizes_strides_policy_ < policy:
            return False
        self._ask_class(method)
        return True

    @branch(virtual="The policy bits say that the fields may not be the answer.")
    def _ask_class(self, method: str) -> None:
        self.virtual(method)

    def _cached_flag(self, name: str, method: str) -> bool:
        if self._is_custom(CUSTOM_STRIDES, method):
            if (
                method == "is_contiguous_custom"
                and self.dynamic_type() == classes.SPARSE_CSR_TENSOR
            ):
                self._refuse_strideless()
            if self.is_symbolic():
                return bool(self.symbolic_shape_meta().flag(name))
        return bool(getattr(self.fields, name))

    def _materialized(self, which: str) -> tuple[int, ...]:
        if not self.machine.traits.materializes_symbolic_sizes:
            self._refuse_symbolic(which)
        return self.symbolic_shape_meta().materialized(which)

    def _refuse_symbolic(self, method: str) -> None:
        if self.is_symbolic():
            raise CheckError(
                f"{method}() has no plain answer for a symbolic shape: use sym_{method}"
            )

    def _refuse_strideless(self) -> None:
        if self.dynamic_type() in _NO_STRIDES:
            raise CheckError(f"a {self.dynamic_type()} has no strides")

    def is_symbolic(self) -> bool:
        return bool(self.fields.has_symbolic_sizes_strides_)

    def stored_shape(self) -> SizesAndStrides:
        if self._shape is None:
            self._shape = self.member(SizesAndStrides, "sizes_and_strides_")
        return self._shape

    def symbolic_shape_meta(self) -> SymbolicShapeMeta:
        asserts = self.machine.traits.symbolic_shape_struct != ExtraMeta.STRUCT
        if asserts and not self.fields.extra_meta_:
            raise CheckError("this tensor is marked as symbolic, but has no ExtraMeta")
        return ExtraMeta.borrow(self.machine, self.fields.extra_meta_).shape()

    def unsafe_storage(self) -> Storage:
        if self.fields.storage_access_should_throw_ or not self.fields.storage_:
            raise CheckError(f"this {self.dynamic_type()} has no storage to give")
        return Storage.borrow(self.machine, self.fields.storage_)

    def version_counter(self) -> VersionCounter:
        if not self.fields.version_counter_:
            raise CheckError("an inference tensor has no version counter")
        return VersionCounter.borrow(self.machine, self.fields.version_counter_)

    def data_type(self) -> DType:
        dtype = self.machine.release.dtypes.numbered(self.fields.data_type_)
        if dtype is None:
            raise CheckError(f"{self.fields.data_type_} is not a dtype")
        return dtype

    def device_default(self) -> Device:
        traits, optional = self.machine.traits, self.fields.device_opt_
        if not getattr(optional, traits.optional_flag):
            raise CheckError("this tensor has no device")
        device = getattr(optional, traits.optional_value)
        return allocator.stored_device(self.machine, device.type_, device.index_)
