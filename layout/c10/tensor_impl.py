"""The half of c10::TensorImpl that builds and changes a tensor.

Each setter writes first and checks afterwards, so one that throws can leave a tensor half changed.
None of them looks at the storage: a shape is free to outrun it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10.extra_meta import ExtraMeta
from layout.c10.machine import Machine
from layout.c10.small_vector import local_vector
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.tensor_accessors import TensorAccessors
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError
from layout.rules import arguments, contiguity, formats, words
from layout.rules.constants import CUSTOM_SIZES, CUSTOM_STRIDES
from layout.rules.formats import CONTIGUOUS

if TYPE_CHECKING:
    from typing_extensions import Self


class TensorImpl(TensorAccessors):
    __slots__ = ()

    # Construction and destruction

    @classmethod
    def _create(
        cls,
        machine: Machine,
        storage: Storage | None,
        key_set: int,
        dtype: DType,
        device: Device | None,
        dynamic_type: str = classes.TENSOR,
    ) -> Self:
        """A TensorImpl holds one reference to its storage, and one to a version counter."""
        self = cls._new(machine, dynamic_type)
        self._construct(key_set, dtype, device)
        self.fields.storage_ = storage._incref() if storage is not None else 0
        self.fields.version_counter_ = VersionCounter._new(
            machine, classes.VERSION_COUNTER
        )._release()
        return self

    def _construct(self, key_set: int, dtype: DType, device: Device | None) -> None:
        """A new tensor is empty: it has one dimension, of size 0."""
        raw, traits = self.fields, self.machine.traits
        self._shape()._construct()
        raw.data_type_ = dtype.number
        if device is not None:
            setattr(raw.device_opt_, traits.optional_flag, True)
            setattr(raw.device_opt_, traits.optional_value, (device.number, device.index))
        raw.is_contiguous_ = raw.is_non_overlapping_and_dense_ = True
        raw.allow_tensor_metadata_change_ = True
        raw.key_set_ = key_set

    def _release_resources(self) -> None:
        storage, self.fields.storage_ = self.fields.storage_, 0
        Storage._drop(self.machine, storage)

    def _destruct_members(self) -> None:
        """In reverse order of declaration, as ever in C++."""
        machine, raw = self.machine, self.fields
        self._shape()._destruct()
        VersionCounter._drop(machine, raw.version_counter_)
        if raw.extra_meta_:
            ExtraMeta._borrow(machine, raw.extra_meta_)._delete()
        Storage._drop(machine, raw.storage_)

    # Setting the shape

    def set_sizes_contiguous(self, sizes: Iterable[int | SymInt]) -> None:
        """New sizes, with row-major strides. A symbolic size makes the tensor symbolic."""
        sizes = self._numbers(sizes)
        machine, traits, stays_symbolic = self.machine, self.machine.traits, False
        if _any_sym_int(sizes):
            machine.release.require(traits.restrides_symbolic, "set_sizes_contiguous for SymInts")
            stays_symbolic = self._is_symbolic() and traits.symbolic_tensor_takes_plain_sizes
        if _any_node(sizes) or stays_symbolic:
            offset = self.fields.storage_offset_ if traits.turning_symbolic_keeps_offset else 0
            self._become_symbolic(offset, adds_shape=True)
            self._symbolic_shape()._set(self._sym_ints(sizes))
        else:
            self._check_change("set_sizes_contiguous", refused_from=CUSTOM_STRIDES)
            self._shape().set_sizes(map(int, sizes))
        self._refresh_numel()
        self.empty_tensor_restride(CONTIGUOUS)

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
        if _any_node(values) or (_any_sym_int(values) and self._is_symbolic()):
            self._set_symbolic(*map(self._sym_ints, (sizes, strides, offset)))
            return
        self._set_plain(list(map(int, sizes)), list(map(int, strides)))
        if offset and _any_sym_int(values):
            self.set_storage_offset(int(offset[0]))
        elif offset:
            self.fields.storage_offset_ = offset[0]

    def set_size(self, dim: int, size: int) -> None:
        """Change one size, and then the facts that are cached about the shape."""
        self._refuse_in_subclass("set_size")
        self._check_change("set_size", refused_from=CUSTOM_SIZES)
        self._shape().set_size_at(dim, size)
        self._refresh_numel()
        self._refresh_contiguous()

    def set_stride(self, dim: int, stride: int) -> None:
        """Change one stride, and then the contiguity flags."""
        self._refuse_in_subclass("set_stride")
        self._check_change("set_stride")
        self._shape().set_stride_at(dim, stride)
        self._refresh_contiguous()

    def set_storage_offset(self, storage_offset: int) -> None:
        """Move the first element. It counts in elements, not in bytes."""
        self._refuse_in_subclass("set_storage_offset", also=classes.UNDEFINED_TENSOR)
        self._check_change("set_storage_offset")
        self.fields.storage_offset_ = arguments.int64(storage_offset)

    def empty_tensor_restride(self, memory_format: object) -> None:
        """Give the present sizes the strides of a memory format. No data moves."""
        format_ = formats.named(memory_format)
        if self._is_symbolic():
            if not self.machine.traits.restrides_symbolic:
                raise CheckError(f"torch {self.machine.release} cannot restride symbolic sizes")
            self._symbolic_shape()._restride(format_)
            return
        sizes = self._shape().sizes()
        if format_ == CONTIGUOUS:
            self._fill_strides([-1] * len(sizes))
        else:
            strides = formats.channels_last_strides(format_, sizes)
            with local_vector(self.machine, strides, small=False):
                self._set_plain(list(sizes), strides)
        assumed = format_ == CONTIGUOUS and self.machine.traits.restride_assumes_contiguous
        self._refresh_contiguous(assume_contiguous=assumed)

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

    def bump_version(self) -> None:
        self._version_counter()._bump()

    def set_custom_sizes_strides(self, policy: int) -> None:
        """What a subclass calls to be asked: 0 never, 1 for strides, 2 for sizes too."""
        if policy not in (0, CUSTOM_STRIDES, CUSTOM_SIZES):
            raise ValueError(f"a policy is 0, 1 or 2, not {policy!r}")
        self.fields.custom_sizes_strides_ = policy
        self._refresh_policy()

    # The plain shape

    def _set_plain(self, sizes: list[int], strides: list[int]) -> None:
        self._check_change("set_sizes_and_strides")
        arguments.same_rank(sizes, strides)
        self._shape().set_sizes(sizes)
        self._fill_strides(strides)
        self._refresh_numel()
        self._refresh_contiguous()

    def _fill_strides(self, strides: list[int]) -> None:
        """Replace each negative stride with the row-major one, counting a size of 0 as 1."""
        sizes, overflowed, following = self._shape().sizes(), False, 1
        for d in reversed(range(len(strides))):
            if strides[d] < 0:
                strides[d] = words.signed(following)
                overflowed |= strides[d] != following
            following = strides[d] * max(sizes[d], 1)
        self._shape().set_strides(strides)
        if overflowed and self.machine.traits.checks_stride_overflow:
            raise CheckError("a stride overflows a 64-bit integer")

    def _refresh_numel(self) -> None:
        """numel is cached, so every change of sizes has to work it out again."""
        if self._is_symbolic():
            self._symbolic_shape()._refresh_numel()
            return
        numel = contiguity.checked_product(self._shape().sizes())
        if numel is None:
            raise CheckError("numel overflows a 64-bit integer, or a size is negative")
        self.fields.numel_ = numel

    def _refresh_contiguous(self, assume_contiguous: bool = False) -> None:
        """A tensor that is packed in no memory format may still be dense, which takes a sort."""
        machine, raw, shape = self.machine, self.fields, self._shape()
        sizes, strides = shape.sizes(), shape.strides()
        is_sparse = raw.key_set_ & machine.release.dispatch_keys.of("Sparse")
        if is_sparse and machine.traits.sparse_is_never_contiguous:
            self._store_flags(dict.fromkeys(contiguity.FLAGS, False))
            return
        flags = contiguity.format_flags(sizes, strides, raw.numel_)
        flags[contiguity.CONTIGUOUS_FLAG[CONTIGUOUS]] |= assume_contiguous
        if not machine.traits.stores_flags_together:
            self._store_flags(flags)
        dense = any(flags[name] for name in contiguity.CONTIGUOUS_FLAG.values())
        if not dense:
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
        shape = self._symbolic_shape()
        shape._set(sizes, strides)
        if offset:
            shape._storage_offset().move_from(offset[0].clone())
        shape._refresh_numel()
        shape._refresh_contiguous()

    def _become_symbolic(self, first_offset: int, adds_shape: bool) -> None:
        """Only now does the tensor pay for an ExtraMeta. Its plain fields keep their old values."""
        self._check_change("a symbolic setter", allows_symbolic=True)
        machine, raw = self.machine, self.fields
        raw.has_symbolic_sizes_strides_ = True
        self._refresh_policy()
        if not raw.extra_meta_:
            raw.extra_meta_ = ExtraMeta._new(machine)._address
        elif not adds_shape or ExtraMeta._borrow(machine, raw.extra_meta_)._has_shape():
            return
        ExtraMeta._borrow(machine, raw.extra_meta_)._add_shape()
        self._symbolic_shape()._storage_offset().copy_from(first_offset)

    def _refresh_policy(self) -> None:
        """The policy sums up every reason to leave the fast path, so that one test will do."""
        raw = self.fields
        asked = max(raw.custom_sizes_strides_, raw.python_custom_sizes_strides_)
        raw.sizes_strides_policy_ = CUSTOM_SIZES if self._is_symbolic() else asked

    # Checks

    def _check_change(
        self, method: str, refused_from: int | None = None, allows_symbolic: bool = False
    ) -> None:
        if not self.fields.allow_tensor_metadata_change_:
            raise CheckError(f"{method} is not allowed: this tensor's metadata is frozen")
        if self._is_symbolic() and not allows_symbolic:
            raise CheckError(f"{method} cannot give plain integers to a symbolic tensor")
        if refused_from and self.fields.sizes_strides_policy_ >= refused_from:
            raise CheckError(f"{method} is not allowed on a tensor that customises its shape")

    def _refuse_in_subclass(self, method: str, also: str = "") -> None:
        dynamic_type = self._virtual(method)
        if dynamic_type in (
            also,
            classes.SPARSE_TENSOR,
            classes.SPARSE_CSR_TENSOR,
            classes.OPAQUE_TENSOR,
        ):
            raise CheckError(f"a {dynamic_type} has no {method}")

    def _numbers(self, values: Iterable[Any]) -> list[Any]:
        return [
            self._peer(value, SymInt) if isinstance(value, SymInt) else arguments.int64(value)
            for value in arguments.per_dimension(values)
        ]

    def _sym_ints(self, values: list[Any]) -> list[SymInt]:
        return [SymInt._convert(self.machine, value) for value in values]


def _any_sym_int(values: Iterable[Any]) -> bool:
    return any(isinstance(value, SymInt) for value in values)


def _any_node(values: Iterable[Any]) -> bool:
    return any(isinstance(value, SymInt) and value._has_node() for value in values)
