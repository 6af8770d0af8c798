"""torch.Tensor: the operators of this package, and the ways in which Python code reaches them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, NoReturn

from layout import hooks
from layout.aten import alternatives, printing
from layout.aten.copies import Copies
from layout.aten.numbers import Numbers
from layout.aten.spellings import Constant, Count, DeviceName, Size, constant
from layout.aten.writes import Writes
from layout.c10 import allocator
from layout.c10.marks import public
from layout.c10.sym_int import SymInt
from layout.c10.tensor_impl import TensorImpl
from layout.errors import CheckError, LayoutError
from layout.rules import formats, geometry
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.rules.words import signed
from layout.wording import listed

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_UNARY = ("neg", "pos", "abs", "invert", "round")


class Tensor(Numbers, Copies, Writes):
    """A strong reference to a TensorImpl."""

    __slots__ = ()

    @public(
        "Tensor::operator[]",
        "Indexing makes a view: starts move the offset, and steps multiply the strides.",
    )
    def __getitem__(self, index: Any) -> Tensor:
        return self.alias(self.indexed(index))

    @public("Tensor::index_put_", "Writes into the elements that this index would give a view of.")
    def __setitem__(self, index: Any, value: Any) -> None:
        self.assign(index, value)

    @public("Tensor::size")
    def __len__(self) -> int:
        if not self.dim():
            raise TypeError(
                "a tensor with no dimensions has no length, and nothing to iterate over"
            )
        return int(self.shape[0])

    @public("Tensor::unbind", "Each turn of the loop will make a view at the next index.")
    def __iter__(self) -> Iterator[Tensor]:
        return map(self.select, repeat(0), range(len(self)))

    @public(
        "Tensor::resize_",
        "The shape changes first and the storage after, so a failure leaves it too small.",
    )
    def resize_(
        self, *args: Any, size: Iterable[int] | None = None, memory_format: object = None
    ) -> Tensor:
        base, sizes = self.geometry(), geometry.inline(self.sizes_given(args, size))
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

    # Torch's spellings of what TensorImpl can answer

    @public("TensorImpl::size")
    def size(self, dim: int | None = None) -> int | tuple[int, ...]:
        """One size or, as in torch, all of them."""
        return Size(self.sizes()) if dim is None else super().size(dim)

    @property
    @public("TensorImpl::sym_sizes")
    def shape(self) -> Size:
        """A symbolic tensor's are SymInts."""
        return Size(self.sym_sizes() if self.is_symbolic() else self.sizes())

    ndim = property(TensorImpl.dim)
    _version = property(TensorImpl.version)
    ndimension = TensorImpl.dim
    nelement = TensorImpl.numel
    element_size = TensorImpl.itemsize
    untyped_storage = TensorImpl.storage

    @property
    @public("TensorImpl::dtype")
    def dtype(self) -> Constant:
        return constant(super().dtype())

    @property
    @public("TensorImpl::layout")
    def layout(self) -> Constant:
        return constant(super().layout())

    @property
    @public("TensorImpl::device")
    def device(self) -> Any:
        """The undefined tensor has none. It gives only the method, which says so."""
        has_device = getattr(self.fields.device_opt_, self.machine.traits.optional_flag)
        return DeviceName(super().device()) if has_device else super().device

    @property
    @public("TensorImpl::itemsize")
    def itemsize(self) -> Count:
        return Count(super().itemsize())

    @property
    @public("Tensor::nbytes")
    def nbytes(self) -> int:
        """The elements times their size, whatever the storage holds."""
        return self.numel() * self.itemsize

    # Leaving the simulator

    @public(
        "Tensor::numpy",
        "An array over the same bytes. They stay valid for as long as the array lives.",
    )
    def numpy(self) -> NDArray[Any]:
        from layout.aten.values import numpy_dtype

        view, dtype = self.geometry(), numpy_dtype(self.data_type().name)
        if self.has_key(CONJUGATE) or self.has_key(NEGATIVE):
            raise CheckError("a conjugate or negative view does not store its values; clone() it")
        return self.stored(view, pin=True).array(dtype)

    @public("Tensor::numpy")
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    @public(
        "Tensor::to_torch",
        "A real `torch.Tensor` with the same strides and offset, over a copy of the storage.",
    )
    def to_torch(self) -> Any:
        return hooks.display.to_torch(self)

    def __repr__(self) -> str:
        """This makes no public call, so that printing never shows in a trace."""
        try:
            self.check()
            if self.fields.storage_ and not self.is_symbolic():
                return printing.text(self, self.stored_geometry().sizes)
            shape = "symbolic" if self.is_symbolic() else listed(self.stored_geometry().sizes)
            return f"<Tensor at {self.this:#x}, {self.data_type().name} {shape}>"
        except LayoutError:  # It is destroyed, or its bytes are garbage.
            return super().__repr__()

    def __format__(self, spec: str) -> str:
        """A tensor with no dimensions is formatted as its number."""
        if not self.is_gone() and self.has_values() and not self.stored_geometry().sizes:
            return format(self.stored(self.stored_geometry()).read().item(), spec)
        return super().__format__(spec)

    # What is left out

    def refuse_arithmetic(self, *others: object) -> NoReturn:
        raise TypeError(alternatives.NO_ARITHMETIC)

    requires_grad = property(fset=lambda self, wanted: alternatives.refuse_autograd(wanted))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise alternatives.missing("a simulated tensor", name)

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


for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_UNARY):
    setattr(Tensor, f"__{_name}__", Tensor.refuse_arithmetic)
