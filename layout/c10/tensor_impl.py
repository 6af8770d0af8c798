"""The half of c10::TensorImpl that builds and changes a tensor.

Each setter writes first and checks afterwards, so one that throws can leave a tensor half changed.
None of them looks at the storage: a shape is free to outrun it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10.extra_meta import ExtraMeta
from layout.c10.marks import branch, internal, public
from layout.c10.small_vector import local_vector
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.symbols import check_symbolic_rank
from layout.c10.tensor_accessors import TensorAccessors
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError
from layout.rules import arguments, contiguity, formats, words
from layout.rules.constants import CUSTOM_SIZES, CUSTOM_STRIDES, MAX_INLINE
from layout.rules.formats import CONTIGUOUS

if TYPE_CHECKING:
    from typing_extensions import Self

_OFFSET = "The offset says where in the storage the first element is. It counts elements."
_ONE_TEST = "The policy sums up every reason to leave the fast path, so that one test will do."
_SUBCLASSES = (classes.SPARSE_TENSOR, classes.SPARSE_CSR_TENSOR, classes.OPAQUE_TENSOR)


class TensorImpl(TensorAccessors):
    __slots__ = ()

    # Construction and destruction

    @internal("TensorImpl::TensorImpl", write="A new tensor is empty, and owns what it points at.")
    def construct(
        self,
        storage: Storage | None,
        key_set: int,
        dtype: DType,
        device: Device | None,
        dynamic_type: str = classes.TENSOR,
    ) -> None:
        """The reference to `storage` is moved in, so its count stays as it is."""
        self.construct_fields(key_set, dtype, device, dynamic_type)
        self.fields.storage_ = 0 if storage is None else storage.hand_over()
        self.fields.version_counter_ = VersionCounter.make(self.machine).hand_over()

    def construct_fields(
        self, key_set: int, dtype: DType, device: Device | None, dynamic_type: str
    ) -> None:
        raw, traits = self.fields, self.machine.traits
        super().construct(dynamic_type)
        self.stored_shape().construct()
        raw.data_type_, raw.key_set_ = dtype.number, key_set
        if device is not None:
            setattr(raw.device_opt_, traits.optional_flag, True)
            setattr(raw.device_opt_, traits.optional_value, (device.number, device.index))
        raw.is_contiguous_ = raw.is_non_overlapping_and_dense_ = True
        raw.allow_tensor_metadata_change_ = True

    @internal("TensorImpl::release_resources", write="Weak references do not keep the storage.")
    def release_resources(self) -> None:
        storage, self.fields.storage_ = self.fields.storage_, 0
        Storage.drop(self.machine, storage)

    @internal("TensorImpl::~TensorImpl")
    def destruct_target(self) -> None:
        """In reverse order of declaration, as ever in C++."""
        machine, raw = self.machine, self.fields
        if raw.sizes_and_strides_.size_ > MAX_INLINE:
            self.stored_shape().destruct()
        VersionCounter.drop(machine, raw.version_counter_)
        if raw.extra_meta_:
            ExtraMeta.borrow(machine, raw.extra_meta_).delete()
        Storage.drop(machine, raw.storage_)

    # Setting the shape

    @public("TensorImpl::set_sizes_contiguous", "Sets new sizes, with row-major strides.")
    def set_sizes_contiguous(self, sizes: Iterable[int | SymInt]) -> None:
        sizes = self._numbers(sizes)
        machine, traits, stays_symbolic = self.machine, self.machine.traits, False
        if SymInt in map(type, sizes):
            machine.release.require(traits.restrides_symbolic, "set_sizes_contiguous for SymInts")
            stays_symbolic = self.is_symbolic() and traits.symbolic_tensor_takes_plain_sizes
        if _any_node(sizes) or stays_symbolic:
            offset = self.fields.storage_offset_ if traits.turning_symbolic_keeps_offset else 0
            self._become_symbolic(offset, adds_shape=True)
            self.symbolic_shape_meta().set(self._sym_ints(sizes))
        else:
            self._check_change("set_sizes_contiguous", refused_from=CUSTOM_STRIDES)
            self.stored_shape().set_sizes(list(map(int, sizes)))
        self.refresh_numel()
        self.empty_tensor_restride(CONTIGUOUS)

    @public("TensorImpl::set_sizes_and_strides", "Sets the whole shape.", write=_OFFSET)
    def set_sizes_and_strides(
        self,
        sizes: Iterable[int | SymInt],
        strides: Iterable[int | SymInt],
        storage_offset: int | SymInt | None = None,
    ) -> None:
        """A negative stride means "work it out". Any SymInt selects the symbolic overload."""
        sizes, strides = self._numbers(sizes), self._numbers(strides)
        offset = self._numbers([] if storage_offset is None else [storage_offset])
        values = [*sizes, *strides, *offset]
        takes_sym_ints = SymInt in map(type, values)
        if takes_sym_ints and (_any_node(values) or self.is_symbolic()):
            self._set_symbolic(*map(self._sym_ints, (sizes, strides, offset)))
            return
        self._set_plain(list(map(int, sizes)), list(map(int, strides)))
        if offset and takes_sym_ints:
            self.set_storage_offset(int(offset[0]))
        elif offset:
            self.fields.storage_offset_ = offset[0]

    @internal("TensorImpl::set_sizes_and_strides", write=_OFFSET)
    def set_geometry(self, sizes: Sequence[int], strides: Sequence[int], offset: int) -> None:
        """The plain overload, for numbers that the model worked out and so need no checking."""
        self._set_plain(list(sizes), list(strides))
        self.fields.storage_offset_ = offset

    @public("TensorImpl::set_size", "Changes one size, and then what is cached about the shape.")
    def set_size(self, dim: int, size: int) -> None:
        self._refuse_in_subclass("set_size")
        self._check_change("set_size", refused_from=CUSTOM_SIZES)
        self.stored_shape().set_size_at(dim, size)
        self.refresh_numel()
        self.refresh_contiguous()

    @public("TensorImpl::set_stride", "Changes one stride, and then the contiguity flags.")
    def set_stride(self, dim: int, stride: int) -> None:
        self._refuse_in_subclass("set_stride")
        self._check_change("set_stride")
        self.stored_shape().set_stride_at(dim, stride)
        self.refresh_contiguous()

    @public("TensorImpl::set_storage_offset", "Moves the first element.", write=_OFFSET)
    def set_storage_offset(self, storage_offset: int) -> None:
        self._refuse_in_subclass("set_storage_offset", also=classes.UNDEFINED_TENSOR)
        self._check_change("set_storage_offset")
        self.fields.storage_offset_ = arguments.int64(storage_offset)

    @public("TensorImpl::empty_tensor_restride", "Sets a memory format's strides. No data moves.")
    def empty_tensor_restride(self, memory_format: object) -> None:
        format_ = formats.named(memory_format)
        if self.is_symbolic():
            if not self.machine.traits.restrides_symbolic:
                raise CheckError(f"torch {self.machine.release} cannot restride symbolic sizes")
            self.symbolic_shape_meta().restride(format_)
            return
        sizes = self.stored_shape().load()[0]
        if format_ == CONTIGUOUS:
            self._fill_strides(sizes, [-1] * len(sizes))
        else:
            strides = formats.channels_last_strides(format_, sizes)
            with local_vector(self.machine, strides, small=False):
                self._set_plain(list(sizes), strides)
        assumed = format_ == CONTIGUOUS and self.machine.traits.restride_assumes_contiguous
        self.refresh_contiguous(assume_contiguous=assumed)

    @public("TensorImpl::maybe_zero_dim")
    def maybe_zero_dim(self, condition_when_zero_dim: bool) -> Self:
        """Turn shape (1,) into a scalar if the condition holds.

        This follows a proposal to make the method non-virtual. No supported release has it.
        """
        if not (self.has_storage() and self.layout() == "strided"):
            if bool(condition_when_zero_dim) != (self.dim() == 0):
                raise CheckError("only a dense tensor can change its rank in maybe_zero_dim")
        elif condition_when_zero_dim and self.sizes() == (1,):
            self.set_sizes_contiguous(())
        return self

    @public("TensorImpl::bump_version")
    def bump_version(self) -> None:
        self.version_counter().bump()

    @public("TensorImpl::set_custom_sizes_strides", write="1 says ask for strides; 2, sizes too.")
    def set_custom_sizes_strides(self, policy: int) -> None:
        if policy not in (0, CUSTOM_STRIDES, CUSTOM_SIZES):
            raise ValueError(f"a policy is 0, 1 or 2, not {policy!r}")
        self.fields.custom_sizes_strides_ = policy
        self.refresh_sizes_strides_policy()

    # The plain shape

    def _set_plain(self, sizes: list[int], strides: list[int]) -> None:
        self._check_change("set_sizes_and_strides")
        arguments.same_rank(sizes, strides)
        self.stored_shape().set_sizes(sizes)
        self._fill_strides(sizes, strides)
        self.refresh_numel()
        self.refresh_contiguous()

    def _fill_strides(self, sizes: Sequence[int], strides: list[int]) -> None:
        """Replace each negative stride with the row-major one, counting a size of 0 as 1."""
        overflowed, following = False, 1
        for d in reversed(range(len(strides))):
            if strides[d] < 0:
                strides[d] = words.signed(following)
                overflowed |= strides[d] != following
            following = strides[d] * max(sizes[d], 1)
        self.stored_shape().set_strides(strides)
        if overflowed and self.machine.traits.checks_stride_overflow:
            raise CheckError("a stride overflows a 64-bit integer")

    @public("TensorImpl::refresh_numel", write="numel is cached, so new sizes must refresh it.")
    def refresh_numel(self) -> None:
        if self.is_symbolic():
            self.symbolic_shape_meta().refresh_numel()
            return
        self.fields.numel_ = self.compute_numel(self.stored_shape().load()[0])

    def compute_numel(self, sizes: Sequence[int]) -> int:
        numel = contiguity.checked_product(sizes)
        if numel is not None:
            return numel
        if self.machine.release.runtime.checks_numel:
            raise CheckError("numel overflows a 64-bit integer, or a size is negative")
        return int(reduce(formats.times, sizes))

    @public("TensorImpl::refresh_contiguous", write="A new shape must refresh the cached flags.")
    def refresh_contiguous(self, assume_contiguous: bool = False) -> None:
        machine, raw = self.machine, self.fields
        if self.is_symbolic():
            self.symbolic_shape_meta().refresh_contiguous()
            return
        sizes, strides = self.stored_shape().load()
        is_sparse = raw.key_set_ & machine.release.dispatch_keys.features["Sparse"]
        if is_sparse and machine.traits.sparse_is_never_contiguous:
            self._store_flags(dict.fromkeys(contiguity.FLAGS, False))
            return
        flags = contiguity.format_flags(sizes, strides, raw.numel_)
        flags[contiguity.CONTIGUOUS_FLAG[CONTIGUOUS]] |= assume_contiguous
        dense = any(map(flags.get, contiguity.CONTIGUOUS_FLAG.values()))
        if not dense:  # It may still be dense in some other order, which takes a sort.
            if not machine.traits.stores_flags_together:
                self._store_flags(flags)
            order = contiguity.dims_by_stride(sizes, strides)
            with local_vector(machine, order, small=True):
                dense = contiguity.is_dense_in(order, sizes, strides)
        self._store_flags(flags | {contiguity.DENSE_FLAG: dense})

    def _store_flags(self, flags: dict[str, bool]) -> None:
        for name, value in flags.items():
            setattr(self.fields, name, value)

    # The symbolic shape

    def _set_symbolic(
        self, sizes: list[SymInt], strides: list[SymInt], offset: list[SymInt]
    ) -> None:
        arguments.same_rank(sizes, strides)  # Upstream does not, and later reads out of bounds.
        adds_shape = self.machine.traits.adds_missing_symbolic_shape
        self._become_symbolic(0 if offset else self.fields.storage_offset_, adds_shape)
        shape = self.symbolic_shape_meta()
        shape.set(sizes, strides)
        if offset:
            shape.storage_offset().move_from(offset[0].clone())
        shape.refresh_numel()
        shape.refresh_contiguous()

    @branch(write="The tensor is symbolic from now on. Its plain fields keep their old values.")
    def _become_symbolic(self, first_offset: int, adds_shape: bool) -> None:
        self._check_change("a symbolic setter", allows_symbolic=True)
        machine, raw = self.machine, self.fields
        raw.has_symbolic_sizes_strides_ = True
        self.refresh_sizes_strides_policy()
        if not raw.extra_meta_:
            raw.extra_meta_ = ExtraMeta.new(machine).this
        elif not adds_shape or ExtraMeta.borrow(machine, raw.extra_meta_).has_shape():
            return
        ExtraMeta.borrow(machine, raw.extra_meta_).add_shape()
        self.symbolic_shape_meta().storage_offset().copy_from(first_offset)

    @internal("TensorImpl::refresh_sizes_strides_policy", write=_ONE_TEST)
    def refresh_sizes_strides_policy(self) -> None:
        raw = self.fields
        asked = max(raw.custom_sizes_strides_, raw.python_custom_sizes_strides_)
        raw.sizes_strides_policy_ = CUSTOM_SIZES if self.is_symbolic() else asked

    # Checks

    def _check_change(
        self, method: str, refused_from: int | None = None, allows_symbolic: bool = False
    ) -> None:
        if not self.fields.allow_tensor_metadata_change_:
            raise CheckError(f"{method} is not allowed: this tensor's metadata is frozen")
        if self.is_symbolic() and not allows_symbolic:
            raise CheckError(f"{method} cannot give plain integers to a symbolic tensor")
        if refused_from and self.fields.sizes_strides_policy_ >= refused_from:
            raise CheckError(f"{method} is not allowed on a tensor that customises its shape")

    @branch(virtual="This setter is virtual, so that a subclass can refuse it.")
    def _refuse_in_subclass(self, method: str, also: str = "") -> None:
        if (dynamic_type := self.virtual(method)) in (also, *_SUBCLASSES):
            raise CheckError(f"a {dynamic_type} has no {method}")

    def _numbers(self, values: Iterable[Any]) -> list[Any]:
        numbers = [
            self.peer(value, SymInt) if isinstance(value, SymInt) else arguments.int64(value)
            for value in arguments.per_dimension(values)
        ]
        if len(numbers) > MAX_INLINE and (self.is_symbolic() or _any_node(numbers)):
            check_symbolic_rank(len(numbers))
        return numbers

    def _sym_ints(self, values: list[Any]) -> list[SymInt]:
        return [SymInt.convert(self.machine, value) for value in values]


def _any_node(values: Iterable[Any]) -> bool:
    return any(isinstance(value, SymInt) and value.has_node() for value in values)
