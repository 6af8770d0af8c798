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

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """A view with two sizes swapped, and their strides with them."""
        view = geometry.transpose(self._geometry(), dim0, dim1)
        rank = len(view.sizes)
        is_same_dim = arguments.wrap_dim(dim0, rank) == arguments.wrap_dim(dim1, rank)
        return self._alias(view) if is_same_dim else self._strided(view)

    def permute(self, *args: Any, dims: Iterable[int] | None = None) -> Tensor:
        """A view with its sizes and strides in a new order."""
        return self._strided(geometry.permute(self._geometry(), _varargs(args, dims)))

    def expand(self, *args: Any, size: Iterable[int] | None = None) -> Tensor:
        """A view that repeats a dimension of size 1, by giving it a stride of 0."""
        sizes = geometry.inline(_varargs(args, size))
        return self._strided(geometry.expand(self._geometry(), sizes))

    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """A view of part of one dimension: a later offset and a smaller size."""
        start, length = arguments.int64(start), arguments.int64(length)
        return self._strided(geometry.narrow(self._geometry(), dim, start, length))

    def select(self, dim: int, index: int) -> Tensor:
        """A view at one index, which moves the offset and drops that dimension."""
        return self._strided(geometry.select(self._geometry(), dim, arguments.int64(index)))

    def squeeze(self, dim: Any = None, *more: int) -> Tensor:
        """A view without dimensions of size 1."""
        dims = None if dim is None else _varargs((dim, *more), None)
        return self._strided(geometry.squeeze(self._geometry(), dims))

    def unsqueeze(self, dim: int) -> Tensor:
        """A view with one more dimension, of size 1."""
        return self._strided(geometry.unsqueeze(self._geometry(), dim))

    def as_strided(
        self, size: Iterable[int], stride: Iterable[int], storage_offset: int | None = None
    ) -> Tensor:
        """A view with any shape that stays inside the storage."""
        base = self._geometry()
        offset = base.offset if storage_offset is None else storage_offset
        sizes, strides = geometry.inline(arguments.int64s(size)), arguments.int64s(stride)
        return self._strided(Geometry(sizes, strides, arguments.int64(offset)))

    def __getitem__(self, index: Any) -> Tensor:
        """Torch makes a view for each index in turn. Only the last is made here.

        line: Indexing makes a view: starts move the offset, and steps multiply the strides.
        """
        view = self._geometry()
        for view in indexing.steps(view, index):  # noqa: B020
            self._check_strided(view)
            if contiguity.checked_product(view.sizes) is None:
                raise CheckError("numel overflows a 64-bit integer, or a size is negative")
        return self._alias(view)

    __iter__ = None  # Otherwise Python would iterate by indexing until an IndexError.

    def view(self, *args: Any, size: Iterable[int] | None = None) -> Tensor:
        """Never copies, so it fails if no strides can step through the data in this shape."""
        base = self._geometry()
        sizes = geometry.infer_size(_varargs(args, size), self.numel())
        view = geometry.view(base, sizes)
        if view is None:
            raise CheckError(
                f"no strides give the shape {tuple(sizes)} over sizes {tuple(base.sizes)} with "
                f"strides {tuple(base.strides)}; reshape would copy"
            )
        return self._alias(view)

    # Operators that may copy

    def reshape(self, *args: Any, shape: Iterable[int] | None = None) -> Tensor:
        """A view if there is one, and otherwise a view of a copy."""
        base = self._geometry()
        sizes = geometry.infer_size(_varargs(args, shape), self.numel())
        view = geometry.view(base, sizes)
        return self._clone(CONTIGUOUS).view(sizes) if view is None else self._alias(view)

    def contiguous(self, memory_format: object = CONTIGUOUS) -> Tensor:
        """Another reference to this tensor if it is contiguous already, and otherwise a copy."""
        self._geometry()
        format_ = formats.named(memory_format)
        if self.is_contiguous(format_):
            return self.copy()
        if format_ == PRESERVE:
            raise CheckError("contiguous needs a format to aim for, which preserve_format is not")
        return self._clone(format_)

    def resize_(
        self, *args: Any, size: Iterable[int] | None = None, memory_format: object = None
    ) -> Tensor:
        """The shape changes first and the storage after, so a failure leaves it too small."""
        base, sizes = self._geometry(), geometry.inline(_varargs(args, size))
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

    def numpy(self) -> NDArray[Any]:
        """An array over the same bytes. They stay valid for as long as the array lives."""
        from layout.aten import values

        view, dtype = self._geometry(), values.numpy_dtype(self._dtype())
        return values.array_over(self._memory(pin=True), view, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        try:
            self._check()
            shape = "symbolic" if self._is_symbolic() else listed(self._plain_sizes())
            return f"<Tensor at {self._address:#x}, {self._dtype().name} {shape}>"
        except LayoutError:  # It is destroyed, or its bytes are garbage.
            return super().__repr__()

    def to_torch(self) -> Any:
        """A real `torch.Tensor` with the same strides and offset, over a copy of the storage."""
        return hooks.display.to_torch(self)

    def _plain_sizes(self) -> tuple[int, ...]:
        """Without a public call, which would show in a trace."""
        shape = self._shape()
        return shape._load(shape._sizes_data(), shape.fields.size_)

    def _geometry(self) -> Geometry:
        if self._is_symbolic():
            raise CheckError("views and values need plain sizes, and this tensor's are symbolic")
        self._storage()
        return Geometry(self.sizes(), self.strides(), self.storage_offset())

    def _strided(self, view: Geometry) -> Tensor:
        self._check_strided(view)
        return self._alias(view)

    def _check_strided(self, view: Geometry) -> None:
        """The checks of `as_strided`, in which most views end. None looks at a size's sign."""
        arguments.same_rank(view.sizes, view.strides)
        if min(view.offset, *view.strides, 0) < 0:
            raise CheckError("strides and the storage offset cannot be negative")
        if self._device().type == "meta":  # With no data, there is nothing to overrun.
            return
        needed, held = geometry.storage_nbytes(view, self.itemsize()), self._storage().nbytes()
        if needed > held:
            raise CheckError(f"this shape needs {needed} bytes, but its storage has {held}")

    def _alias(self, view: Geometry) -> Tensor:
        """The constructor makes a version counter, which autograd at once swaps for the base's."""
        machine, raw = self.machine, self.fields
        alias = self._create(machine, self._storage(), raw.key_set_, self._dtype(), self._device())
        alias.set_sizes_and_strides(view.sizes, view.strides, view.offset)
        shared = raw.version_counter_ and self._version_counter()._incref()
        own, alias.fields.version_counter_ = alias.fields.version_counter_, shared
        VersionCounter._drop(machine, own)
        return alias

    def _clone(self, format_: str) -> Tensor:
        machine, base, device = self.machine, self._geometry(), self._device()
        clone = factories.empty(Tensor, machine, list(base.sizes), self._dtype(), device, format_)
        if allocator.holds_bytes(machine, device) and 0 not in base.sizes:
            from layout.aten import values

            dest, source = clone._memory(), self._memory()
            values.copy_elements(dest, clone._geometry(), source, base, self.itemsize())
        return clone

    def _memory(self, pin: bool = False) -> Any:
        """The storage's data, as far as this tensor reaches into it."""
        view, heap = self._geometry(), self.machine.heap
        if not allocator.holds_bytes(self.machine, self._device()):
            raise CheckError(f"a simulated {self.device()} tensor has no values")
        if min(view.sizes, default=0) < 0:
            raise CheckError(f"a tensor with a size of {min(view.sizes)} has no values")
        self._check_strided(view)
        nbytes = geometry.storage_nbytes(view, self.itemsize())
        return (heap.pin if pin else heap.window)(self._storage().data(), nbytes) if nbytes else b""

    def _grow_storage(self) -> None:
        """Make room for a contiguous shape. An empty one needs none, whatever its offset."""
        view, storage, itemsize = self._geometry(), self._storage(), self.itemsize()
        if self._device().type == "meta":
            nbytes = SymInt._of(self.machine, signed((view.offset + self.numel()) * itemsize))
            if self.numel() and nbytes > storage.sym_nbytes():
                storage.set_nbytes(nbytes)
            return
        needed = geometry.contiguous_nbytes(view.sizes, itemsize, view.offset)
        if self.numel() and needed > storage.nbytes():
            storage.resize_(needed)

    def _check_room_to_resize(self, sizes: list[int]) -> None:
        """The simulator's own limit is checked up front, so that its refusal changes nothing."""
        storage = self._storage()
        if storage.resizable() and allocator.holds_bytes(self.machine, self._device()):
            try:
                nbytes = geometry.contiguous_nbytes(sizes, self.itemsize(), self.storage_offset())
            except CheckError:
                return  # Torch throws too, but only once it has changed the shape.
            if 0 not in sizes and nbytes > storage.nbytes():
                self.machine.heap.check_room(nbytes)
