"""The half of c10::TensorImpl that answers questions.

None of the hot accessors is virtual. Each tests two policy bits and, nearly always, goes on to read
a field. Only a tensor whose bits say so pays for a call through the vtable.
"""

from __future__ import annotations

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10 import allocator
from layout.c10.extra_meta import ExtraMeta
from layout.c10.intrusive_ptr import Counted
from layout.c10.sizes_and_strides import SizesAndStrides
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.symbolic_shape_meta import SymbolicShapeMeta
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError
from layout.rules import arguments, formats
from layout.rules.constants import CUSTOM_SIZES, CUSTOM_STRIDES
from layout.rules.contiguity import CONTIGUOUS_FLAG, DENSE_FLAG, STRIDES_LIKE_FLAG
from layout.rules.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS

_NO_STRIDES = (classes.UNDEFINED_TENSOR, classes.SPARSE_CSR_TENSOR)


class TensorAccessors(Counted):
    __slots__ = ()
    STRUCT = "TensorImpl"

    def sizes(self) -> tuple[int, ...]:
        """Unless the policy bits are 2, this reads the stored sizes with no virtual call."""
        if self._is_custom(CUSTOM_SIZES, "sizes_custom") and self._is_symbolic():
            return self._materialized("sizes")
        return self._shape().sizes()

    def strides(self) -> tuple[int, ...]:
        """Unless a policy bit is set, this reads the stored strides with no virtual call."""
        if self._is_custom(CUSTOM_STRIDES, "strides_custom"):
            self._refuse_strideless()
            if self._is_symbolic():
                return self._materialized("strides")
        return self._shape().strides()

    def dim(self) -> int:
        """Unless the policy bits are 2, this reads the stored rank with no virtual call."""
        if self._is_custom(CUSTOM_SIZES, "dim_custom") and self._is_symbolic():
            return int(self._symbolic_shape()._sizes().fields.Size)
        return int(self.fields.sizes_and_strides_.size_)

    def numel(self) -> int:
        """Unless the policy bits are 2, this reads the cached product with no virtual call."""
        if self._is_custom(CUSTOM_SIZES, "numel_custom"):
            self._refuse_symbolic("numel")
        return int(self.fields.numel_)

    def storage_offset(self) -> int:
        if self._is_custom(CUSTOM_SIZES, "storage_offset_custom"):
            self._refuse_symbolic("storage_offset")
        return int(self.fields.storage_offset_)

    def size(self, dim: int | None = None) -> int | tuple[int, ...]:
        """One size or, as in torch, all of them."""
        if dim is None:
            return self.sizes()
        dim = arguments.wrap_dim(dim, self.dim(), scalar_has_one=False)
        return self.sizes()[dim]

    def stride(self, dim: int | None = None) -> int | tuple[int, ...]:
        """One stride or, as in torch, all of them."""
        if dim is None:
            return self.strides()
        dim = arguments.wrap_dim(dim, self.dim(), scalar_has_one=False)
        return self.strides()[dim]

    # The same, as SymInts. These work on every tensor.

    def sym_sizes(self) -> tuple[SymInt, ...]:
        if self._is_custom(CUSTOM_SIZES, "sym_sizes_custom") and self._is_symbolic():
            return tuple(size.copy() for size in self._symbolic_shape()._sizes()._elements())
        return tuple(SymInt._of(self.machine, size) for size in self._shape().sizes())

    def sym_strides(self) -> tuple[SymInt, ...]:
        if self._is_custom(CUSTOM_STRIDES, "sym_strides_custom"):
            self._refuse_strideless()
            if self._is_symbolic():
                return tuple(each.copy() for each in self._symbolic_shape()._strides()._elements())
        return tuple(SymInt._of(self.machine, stride) for stride in self._shape().strides())

    def sym_numel(self) -> SymInt:
        """A symbolic tensor keeps its numel as a SymInt, behind `extra_meta_`."""
        if self._is_custom(CUSTOM_SIZES, "sym_numel_custom") and self._is_symbolic():
            return self._symbolic_shape()._numel().copy()
        return SymInt._of(self.machine, self.fields.numel_)

    def sym_storage_offset(self) -> SymInt:
        if self._is_custom(CUSTOM_SIZES, "sym_storage_offset_custom") and self._is_symbolic():
            return self._symbolic_shape()._storage_offset().copy()
        return SymInt._of(self.machine, self.fields.storage_offset_)

    def has_symbolic_sizes_strides(self) -> bool:
        return self._is_symbolic()

    # The cached flags

    def is_contiguous(self, memory_format: object = CONTIGUOUS) -> bool:
        flag = CONTIGUOUS_FLAG.get(formats.named(memory_format), CONTIGUOUS_FLAG[CONTIGUOUS])
        return self._cached_flag(flag, "is_contiguous_custom")

    def is_strides_like(self, memory_format: object) -> bool:
        """Whether the strides are in a channels-last order, with or without gaps."""
        flag = STRIDES_LIKE_FLAG.get(formats.named(memory_format))
        return flag is not None and self._cached_flag(flag, "is_strides_like_custom")

    def is_non_overlapping_and_dense(self) -> bool:
        return self._cached_flag(DENSE_FLAG, "is_non_overlapping_and_dense_custom")

    def suggest_memory_format(self, channels_last_strides_exact_match: bool = False) -> str:
        """The format that an operator's output should have, given this input."""
        for format_ in (CHANNELS_LAST, CHANNELS_LAST_3D) if self.layout() == "strided" else ():
            if self.is_strides_like(format_):
                if not channels_last_strides_exact_match:
                    return format_
                packed = formats.channels_last_strides(format_, self.sym_sizes())
                return format_ if packed == list(self.sym_strides()) else CONTIGUOUS
        return CONTIGUOUS

    # Storage, type and keys

    def has_storage(self) -> bool:
        """Still virtual, though nothing overrides it. The undefined tensor just says no."""
        self._virtual("has_storage")
        return bool(self.fields.storage_)

    def storage(self) -> Storage:
        """A new strong reference to the storage."""
        return self._storage().copy()

    def data_ptr(self) -> int:
        """The address of the first element; 0 if there is none. Null data is offset like any."""
        data = self._storage().data()
        return self.numel() and data + self.storage_offset() * self.itemsize()

    def dtype(self) -> str:
        return self._dtype().name

    def itemsize(self) -> int:
        if self._dtype() is self.machine.release.dtypes.undefined:
            raise CheckError("a tensor without a dtype has no item size")
        return self._dtype().itemsize

    def device(self) -> str:
        return str(self._device())

    def layout(self) -> str:
        """`strided`, `sparse_coo`, `sparse_csr` or `mkldnn`, as the key set tells."""
        of = self.machine.release.dispatch_keys.of
        for name, bits in (
            ("sparse_coo", of("Sparse")),
            ("sparse_csr", of("SparseCsr", "SparseCsrCPU", "SparseCsrCUDA")),
            ("mkldnn", of("MkldnnCPU")),
        ):
            if self.fields.key_set_ & bits:
                return name
        return "strided"

    def key_set(self) -> int:
        return int(self.fields.key_set_)

    def version(self) -> int:
        """How many times this tensor, or a view of the same data, was changed in place."""
        return int(self._version_counter().fields.version_)

    def sizes_and_strides(self) -> SizesAndStrides:
        """The member itself. Changing it directly leaves numel and the flags stale."""
        return self._shape()

    def _is_custom(self, policy: int, method: str) -> bool:
        """The fast path's one test. If it says so, make the virtual call.

        virtual: The policy bits say that the fields may not be the answer, so the class is asked.
        """
        if self.fields.sizes_strides_policy_ < policy:
            return False
        self._virtual(method)
        return True

    def _cached_flag(self, name: str, method: str) -> bool:
        if self._is_custom(CUSTOM_STRIDES, method):
            if (
                method == "is_contiguous_custom"
                and self._dynamic_type() == classes.SPARSE_CSR_TENSOR
            ):
                self._refuse_strideless()
            if self._is_symbolic():
                return bool(self._symbolic_shape()._flag(name))
        return bool(getattr(self.fields, name))

    def _materialized(self, which: str) -> tuple[int, ...]:
        if not self.machine.traits.materializes_symbolic_sizes:
            self._refuse_symbolic(which)
        return self._symbolic_shape()._materialized(which)

    def _refuse_symbolic(self, method: str) -> None:
        if self._is_symbolic():
            raise CheckError(
                f"{method}() has no plain answer for a symbolic shape: use sym_{method}"
            )

    def _refuse_strideless(self) -> None:
        if self._dynamic_type() in _NO_STRIDES:
            raise CheckError(f"a {self._dynamic_type()} has no strides")

    def _is_symbolic(self) -> bool:
        return bool(self.fields.has_symbolic_sizes_strides_)

    def _shape(self) -> SizesAndStrides:
        return self._member(SizesAndStrides, "sizes_and_strides_")

    def _symbolic_shape(self) -> SymbolicShapeMeta:
        asserts = self.machine.traits.symbolic_shape_struct != ExtraMeta.STRUCT
        if asserts and not self.fields.extra_meta_:
            raise CheckError("this tensor is marked as symbolic, but has no ExtraMeta")
        return ExtraMeta._borrow(self.machine, self.fields.extra_meta_)._shape()

    def _storage(self) -> Storage:
        if self.fields.storage_access_should_throw_ or not self.fields.storage_:
            raise CheckError(f"this {self._dynamic_type()} has no storage to give")
        return Storage._borrow(self.machine, self.fields.storage_)

    def _version_counter(self) -> VersionCounter:
        if not self.fields.version_counter_:
            raise CheckError("an inference tensor has no version counter")
        return VersionCounter._borrow(self.machine, self.fields.version_counter_)

    def _dtype(self) -> DType:
        dtype = self.machine.release.dtypes.numbered(self.fields.data_type_)
        if dtype is None:
            raise CheckError(f"{self.fields.data_type_} is not a dtype")
        return dtype

    def _device(self) -> Device:
        traits, optional = self.machine.traits, self.fields.device_opt_
        if not getattr(optional, traits.optional_flag):
            raise CheckError("this tensor has no device")
        device = getattr(optional, traits.optional_value)
        return allocator.stored_device(self.machine, device.type_, device.index_)
