"""at::Tensor: a TensorImpl with torch's view operators.

A view is a new TensorImpl that points at the same StorageImpl and the same version counter.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from layout import hooks
from layout.abi.spelling import listed
from layout.aten import factories
from layout.c10 import allocator
from layout.c10.marks import branch, public
from layout.c10.sym_int import SymInt
from layout.c10.tensor_impl import TensorImpl
from layout.c10.version_counter import VersionCounter
from layout.errors import CheckError, LayoutError
from layout.rules import arguments, contiguity, formats, geometry, indexing
from layout.rules.formats import CONTIGUOUS, PRESERVE
from layout.rules.geometry import Geometry
from layout.rules.words import signed

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _varargs(args: tuple[Any, ...], keyword: Iterable[int] | None) -> list[int]:
    """Torch takes `view(2, 3)`, `view((2, 3))` and `view(size=(2, 3))` alike."""
    if (keyword is None) == (not args):
        raise TypeError("give the sizes or dimensions once: by position, or by keyword")
    if len(args) == 1 and isinstance(args[0], Iterable) and getattr(args[0], "ndim", 1) > 0:
        keyword = args[0]
    return arguments.int64s(args if keyword is None else keyword)


class Tensor(TensorImpl):
    """A strong reference to a TensorImpl."""

    __slots__ = ()

    # Views

    @public("Tensor::transpose", "A view with two sizes swapped, and their strides with them.")
    def transpose(self, dim0: int, dim1: int) -> Tensor:
        view = geometry.transpose(self.geometry(), dim0, dim1)
        rank = len(view.sizes)
        is_same_dim = arguments.wrap_dim(dim0, rank) == arguments.wrap_dim(dim1, rank)
        return self._alias(view) if is_same_dim else self._strided(view)

    @public("Tensor::permute", "A view with its sizes and strides in a new order.")
    def permute(self, *args: Any, dims: Iterable[int] | None = None) -> Tensor:
        return self._strided(geometry.permute(self.geometry(), _varargs(args, dims)))

    @public(
        "Tensor::expand", "A view that repeats a dimension of size 1, by giving it a stride of 0."
    )
    def expand(self, *args: Any, size: Iterable[int] | None = None) -> Tensor:
        sizes = geometry.inline(_varargs(args, size))
        return self._strided(geometry.expand(self.geometry(), sizes))

    @public("Tensor::narrow", "A view of part of one dimension: a later offset and a smaller size.")
    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        start, length = arguments.int64(start), arguments.int64(length)
        return self._strided(geometry.narrow(self.geometry(), dim, start, length))

    @public(
        "Tensor::select", "A view at one index, which moves the offset and drops that dimension."
    )
    def select(self, dim: int, index: int) -> Tensor:
        return self._strided(geometry.select(self.geometry(), dim, arguments.int64(index)))

    @public("Tensor::squeeze", "A view without dimensions of size 1.")
    def squeeze(self, dim: Any = None, *more: int) -> Tensor:
        dims = None if dim is None else _varargs((dim, *more), None)
        return self._strided(geometry.squeeze(self.geometry(), dims))

    @public("Tensor::unsqueeze", "A view with one more dimension, of size 1.")
    def unsqueeze(self, dim: int) -> Tensor:
        return self._strided(geometry.unsqueeze(self.geometry(), dim))

    @public("Tensor::as_strided", "A view with any shape that stays inside the storage.")
    def as_strided(
        self, size: Iterable[int], stride: Iterable[int], storage_offset: int | None = None
    ) -> Tensor:
        base = self.geometry()
        offset = base.offset if storage_offset is None else storage_offset
        sizes, strides = geometry.inline(arguments.int64s(size)), arguments.int64s(stride)
        return self._strided(Geometry(sizes, strides, arguments.int64(offset)))

    @public(
        "Tensor::operator[]",
        "Indexing makes a view: starts move the offset, and steps multiply the strides.",
    )
    def __getitem__(self, index: Any) -> Tensor:
        view = self.geometry()  # Torch makes a view for each index in turn, and this only the last.
        for view in indexing.steps(view, index):  # noqa: B020
            self.check_strided(view)
            if contiguity.checked_product(view.sizes) is None:
                raise CheckError("numel overflows a 64-bit integer, or a size is negative")
        return self._alias(view)

    __iter__ = None  # Otherwise Python would iterate by indexing until an IndexError.

    @public(
        "Tensor::view",
        "Never copies, so it fails if no strides can step through the data in this shape.",
    )
    def view(self, *args: Any, size: Iterable[int] | None = None) -> Tensor:
        base = self.geometry()
        sizes = geometry.infer_size(_varargs(args, size), self.numel())
        view = geometry.view(base, sizes)
        if view is None:
            raise CheckError(
                f"no strides give the shape {tuple(sizes)} over sizes {tuple(base.sizes)} with "
                f"strides {tuple(base.strides)}; reshape would copy"
            )
        return self._alias(view)

    # Operators that may copy

    @public("Tensor::reshape", "A view if there is one, and otherwise a view of a copy.")
    def reshape(self, *args: Any, shape: Iterable[int] | None = None) -> Tensor:
        base = self.geometry()
        sizes = geometry.infer_size(_varargs(args, shape), self.numel())
        view = geometry.view(base, sizes)
        return self._clone(CONTIGUOUS).view(sizes) if view is None else self._alias(view)

    @public(
        "Tensor::contiguous",
        "Another reference to this tensor if it is contiguous already, and otherwise a copy.",
    )
    def contiguous(self, memory_format: object = CONTIGUOUS) -> Tensor:
        self.geometry()
        format_ = formats.named(memory_format)
        if self.is_contiguous(format_):
            return self.copy()
        if format_ == PRESERVE:
            raise CheckError("contiguous needs a format to aim for, which preserve_format is not")
        return self._clone(format_)

    @public(
        "Tensor::resize_",
        "The shape changes first and the storage after, so a failure leaves it too small.",
    )
    def resize_(
        self, *args: Any, size: Iterable[int] | None = None, memory_format: object = None
    ) -> Tensor:
        base, sizes = self.geometry(), geometry.inline(_varargs(args, size))
        format_ = None if memory_format is None else formats.named(memory_format)
        changed = sizes != list(base.sizes)
        if changed:
            self._check_room_to_resize(sizes)
            self.set_sizes_contiguous(sizes)
            self._grow_storage()
        if format_:
            self.empty_tensor_restride(format_)
        if changed and self.machine.traits.resize_bumps_version:
            self.bump_version()
        return self

    @public(
        "Tensor::numpy",
        "An array over the same bytes. They stay valid for as long as the array lives.",
    )
    def numpy(self) -> NDArray[Any]:
        from layout.aten import values

        view, dtype = self.geometry(), values.numpy_dtype(self.data_type())
        return values.array_over(self.memory(pin=True), view, dtype)

    @public("Tensor::numpy")
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        try:
            self.check()
            shape = "symbolic" if self.is_symbolic() else listed(self.stored_shape().load()[0])
            return f"<Tensor at {self.this:#x}, {self.data_type().name} {shape}>"
        except LayoutError:  # It is destroyed, or its bytes are garbage.
            return super().__repr__()

    @public(
        "Tensor::to_torch",
        "A real `torch.Tensor` with the same strides and offset, over a copy of the storage.",
    )
    def to_torch(self) -> Any:
        return hooks.display.to_torch(self)

    def geometry(self) -> Geometry:
        if self.is_symbolic():
            raise CheckError("views and values need plain sizes, and this tensor's are symbolic")
        self.unsafe_storage()
        if self.fields.sizes_strides_policy_:
            return Geometry(self.sizes(), self.strides(), self.storage_offset())
        return Geometry(*self.stored_shape().load(), self.fields.storage_offset_)

    def _strided(self, view: Geometry) -> Tensor:
        self.check_strided(view)
        return self._alias(view)

    def check_strided(self, view: Geometry) -> None:
        """The checks of `as_strided`, in which most views end. None looks at a size's sign."""
        arguments.same_rank(view.sizes, view.strides)
        if min(view.offset, *view.strides, 0) < 0:
            raise CheckError("strides and the storage offset cannot be negative")
        if self.device_default().type == "meta":  # With no data, there is nothing to overrun.
            return
        needed, held = (
            geometry.storage_nbytes(view, self.itemsize()),
            self.unsafe_storage().nbytes(),
        )
        if needed > held:
            raise CheckError(f"this shape needs {needed} bytes, but its storage has {held}")

    @branch(write="The constructor made a version counter, but a view has to share its base's.")
    def _alias(self, view: Geometry) -> Tensor:
        machine, raw = self.machine, self.fields
        alias = self.make(
            machine,
            self.unsafe_storage().copy(),
            raw.key_set_,
            self.data_type(),
            self.device_default(),
        )
        alias.set_sizes_and_strides(view.sizes, view.strides, view.offset)
        shared = raw.version_counter_ and self.version_counter().retain()
        own, alias.fields.version_counter_ = alias.fields.version_counter_, shared
        VersionCounter.drop(machine, own)
        return alias

    @branch(write="The elements are copied one by one, into their new order.")
    def _clone(self, format_: str) -> Tensor:
        machine, base, device = self.machine, self.geometry(), self.device_default()
        clone = factories.empty(
            Tensor, machine, list(base.sizes), self.data_type(), device, format_
        )
        if allocator.holds_bytes(machine, device) and 0 not in base.sizes:
            from layout.aten import values

            dest, source = clone.memory(), self.memory()
            values.copy_elements(dest, clone.geometry(), source, base, self.itemsize())
        return clone

    def memory(self, pin: bool = False) -> Any:
        """The storage's data, as far as this tensor reaches into it."""
        view, heap = self.geometry(), self.machine.heap
        if not allocator.holds_bytes(self.machine, self.device_default()):
            raise CheckError(f"a simulated {self.device()} tensor has no values")
        if min(view.sizes, default=0) < 0:
            raise CheckError(f"a tensor with a size of {min(view.sizes)} has no values")
        self.check_strided(view)
        nbytes = geometry.storage_nbytes(view, self.itemsize())
        return (
            (heap.pin if pin else heap.window)(self.unsafe_storage().data(), nbytes)
            if nbytes
            else b""
        )

    def _grow_storage(self) -> None:
        """Make room for a contiguous shape. An empty one needs none, whatever its offset."""
        view, storage, itemsize = self.geometry(), self.unsafe_storage(), self.itemsize()
        if self.device_default().type == "meta":
            nbytes = SymInt.of(self.machine, signed((view.offset + self.numel()) * itemsize))
            if self.numel() and nbytes > storage.sym_nbytes():
                storage.set_nbytes(nbytes)
            return
        needed = geometry.contiguous_nbytes(view.sizes, itemsize, view.offset)
        if self.numel() and needed > storage.nbytes():
            storage.resize_(needed)

    def _check_room_to_resize(self, sizes: list[int]) -> None:
        """The simulator's own limit is checked up front, so that its refusal changes nothing."""
        storage = self.unsafe_storage()
        if storage.resizable() and allocator.holds_bytes(self.machine, self.device_default()):
            try:
                nbytes = geometry.contiguous_nbytes(sizes, self.itemsize(), self.storage_offset())
            except CheckError:
                return  # Torch throws too, but only once it has changed the shape.
            if 0 not in sizes and nbytes > storage.nbytes():
                self.machine.heap.check_room(nbytes)
