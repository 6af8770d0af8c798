"""at::TensorBase: what every operator needs, which is a tensor's geometry, its data and new views.

A view is a new TensorImpl that points at the same StorageImpl and the same version counter.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.aten import factories
from layout.c10 import allocator
from layout.c10.marks import branch
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.tensor_impl import TensorImpl
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError, LimitExceeded
from layout.rules import arguments, formats, geometry, views
from layout.rules.geometry import Geometry, Operand
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.rules.symbolic import least_plain

if TYPE_CHECKING:
    from typing_extensions import Self

    from layout.aten.values import Stored

MOST_INDICES = 2**24


class TensorBase(TensorImpl):
    __slots__ = ()

    def geometry(self) -> Geometry:
        self.unsafe_storage()
        if self.is_symbolic():
            shape = self.symbolic_shape_meta()
            strides = [stride.to_python() for stride in shape.strides().elements()]
            arguments.same_rank(sizes := self.any_sizes(), strides)
            return Geometry(sizes, strides, shape.storage_offset().to_python())
        if self.fields.sizes_strides_policy_:
            return Geometry(self.sizes(), self.strides(), self.storage_offset())
        return self.stored_geometry()

    def any_sizes(self) -> Sequence[int]:
        """The sizes for a rule to work on, whether plain or symbolic."""
        if self.is_symbolic():
            return [size.to_python() for size in self.symbolic_shape_meta().sizes().elements()]
        return self.sizes()

    def any_numel(self) -> Any:
        return (
            self.symbolic_shape_meta().numel().to_python() if self.is_symbolic() else self.numel()
        )

    def stored_geometry(self) -> Geometry:
        return Geometry(*self.stored_shape().load(), self.fields.storage_offset_)

    def has_key(self, name: str) -> bool:
        return bool(self.fields.key_set_ & self.machine.release.dispatch_keys.of(name))

    def operand(self) -> Operand:
        operand = Operand(*self.geometry())
        operand.traits = self.machine.traits
        return operand

    def sizes_given(self, args: tuple[Any, ...], keyword: Iterable[int] | None) -> list[int]:
        return geometry.passed(arguments.spread(args, keyword), self.machine.traits)

    def check_strided(self, view: Geometry, even_meta: bool = False) -> None:
        """The checks of `as_strided`, in which most views end. None looks at a plain size's sign.

        As with a fake tensor, nothing symbolic is held to the bounds of its storage.
        """
        arguments.same_rank(view.sizes, view.strides)
        if view.is_symbolic():
            if least_plain([*view.sizes, *view.strides, view.offset]) < 0:
                raise CheckError("sizes, strides and the storage offset cannot be negative")
            return
        traits, is_meta = self.machine.traits, self.device_default().type == "meta"
        checks = traits.meta_view_checks if is_meta and not even_meta else "bounds"
        if checks == "none":
            geometry.inline(list(view.strides))
        else:
            geometry.check_signs(view)
        if checks == "bounds" and not (storage := self.unsafe_storage()).is_fake():
            held, itemsize = storage.plain_nbytes(), self.data_type().itemsize
            geometry.check_bounds(view, itemsize, held, traits.bounds_check_wraps)

    # New tensors

    def alias(self, view: Geometry, dtype: DType | None = None, keys: int | None = None) -> Self:
        alias = self.over_same_storage(view, dtype, keys)
        alias._share_version(self)
        return alias

    def over_same_storage(
        self, view: Geometry, dtype: DType | None = None, keys: int | None = None
    ) -> Self:
        keys, dtype = keys or self.fields.key_set_, dtype or self.data_type()
        storage = self.unsafe_storage().copy()
        tensor = self.make(self.machine, storage, keys, dtype, self.device_default())
        tensor.take_geometry(view)
        return tensor

    def take_geometry(self, view: Geometry) -> None:
        if not (view.is_symbolic() or self.is_symbolic()):
            self.set_geometry(*view)
            return
        sizes, strides = (factories.sym_ints(self.machine, each) for each in view[:2])
        self.set_sizes_and_strides(sizes, strides, SymInt.convert(self.machine, view.offset))

    @branch(write="The constructor made a version counter, but a view has to share its base's.")
    def _share_version(self, base: TensorBase) -> None:
        shared = base.fields.version_counter_ and base.version_counter().retain()
        own, self.fields.version_counter_ = self.fields.version_counter_, shared
        VersionCounter.drop(self.machine, own)

    def unwritten_like(
        self, format_: str, dtype: DType | None = None, device: Device | None = None
    ) -> Self:
        """A new tensor of these sizes. `preserve_format` keeps their order, and closes any gaps."""
        kind, machine, (sizes, strides, _) = type(self), self.machine, self.geometry()
        options = dtype or self.data_type(), device or self.device_default()
        if format_ != formats.PRESERVE:
            return factories.empty(kind, machine, list(sizes), *options, format_, self.is_fake())
        strides = geometry.dense_strides(sizes, strides)
        return factories.empty_strided(
            kind, machine, list(sizes), strides, *options, self.is_fake()
        )

    def copied(
        self, format_: str, dtype: DType | None = None, device: Device | None = None
    ) -> Self:
        copy = self.unwritten_like(format_, dtype, device)
        copy.copy_elements(self, self.geometry())
        return copy

    @branch(write="The elements are copied one by one, into their new order.")
    def copy_elements(self, source: TensorBase, view: Geometry) -> None:
        """Fill a new tensor from a view of `source` that has its shape, or its shape split up."""
        if self.has_values() and 0 not in (own := self.geometry()).sizes:
            to = views.view(own, view.sizes)
            self.stored(to).assign(source.stored(view))

    # The data

    def is_fake(self) -> bool:
        """Whether this is symbolic, or a view of a tensor that is. Its copies get no data."""
        return self.is_symbolic() or self.unsafe_storage().is_fake()

    def has_values(self) -> bool:
        machine, storage = self.machine, self.fields.storage_
        if not (storage and allocator.holds_bytes(machine, self.device_default())):
            return False
        return not Storage.borrow(machine, storage).is_fake()

    def concrete(self, view: Geometry) -> Geometry:
        """Where in the data a view lies. To reach real elements, a symbolic one is guarded."""
        if not view.is_symbolic():
            return view
        self._storage_with_values()
        return Geometry([*map(int, view.sizes)], [*map(int, view.strides)], int(view.offset))

    def stored(self, view: Geometry | None = None, pin: bool = False) -> Stored:
        """The elements, or those of a view of them. This is what imports numpy."""
        from layout.aten.values import Stored

        view = self.concrete(view or self.geometry())
        lazy = map(self.has_key, (CONJUGATE, NEGATIVE))
        return Stored(self._window(view, pin), view, self.data_type(), *lazy)

    def walkable(self, view: Geometry) -> Stored:
        """The elements, for a walk over every index. A view can have far more than its storage."""
        stored = self.stored(view)
        if math.prod(takewhile(bool, stored.view.sizes)) > max(len(stored.memory), MOST_INDICES):
            raise LimitExceeded(
                f"a simulator refuses to visit more than {MOST_INDICES:,} indices of a view that "
                "repeats its elements; take a part of it first"
            )
        return stored

    def memory(self) -> Any:
        """The storage's data, as far as this tensor reaches into it."""
        return self._window(self.concrete(self.geometry()), pin=False)

    def _storage_with_values(self) -> Storage:
        storage = self.unsafe_storage()
        if storage.is_fake():
            raise CheckError("a tensor with symbolic sizes has no values, nor has a copy of it")
        if not allocator.holds_bytes(self.machine, self.device_default()):
            raise CheckError(f"a simulated {self.device_default()} tensor has no values")
        return storage

    def _window(self, view: Geometry, pin: bool) -> Any:
        heap, storage = self.machine.heap, self._storage_with_values()
        if min(view.sizes, default=0) < 0:
            raise CheckError(f"a tensor with a size of {min(view.sizes)} has no values")
        geometry.check_signs(view)
        nbytes = geometry.check_bounds(view, self.data_type().itemsize, storage.plain_nbytes())
        data = storage.fields.data_ptr_.ptr_.data_
        return (heap.pin if pin else heap.window)(data, nbytes) if nbytes else b""
