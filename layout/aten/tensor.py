"""torch.Tensor: the operators of this package, and the ways in which Python code reaches them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, NoReturn

from layout import hooks
from layout.aten import alternatives, factories, printing
from layout.aten.copies import Copies
from layout.aten.numbers import Numbers
from layout.aten.spellings import Constant, Count, DeviceName, Name, Size, constant, int_if_plain
from layout.aten.untyped_storage import UntypedStorage
from layout.aten.writes import Writes
from layout.c10 import allocator
from layout.c10.marks import public
from layout.c10.sym_int import SymInt
from layout.c10.tensor_impl import TensorImpl
from layout.errors import CheckError, LayoutError
from layout.rules import arguments, formats, geometry
from layout.rules.geometry import Geometry
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.rules.symbolic import any_symbolic, guard_or_false, sym_max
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
        return int(self.any_sizes()[0])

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
        changed = len(sizes) != len(base.sizes) or not all(
            guard_or_false(new == old) for new, old in zip(sizes, base.sizes, strict=True)
        )
        if changed and (self.is_fake() or any_symbolic(sizes)):
            self._resize_symbolic(sizes, base.offset)
        elif changed:
            self._check_room_to_resize(sizes)
            self.set_sizes_contiguous(sizes)
            self._grow_storage()
        if format_:
            self.empty_tensor_restride(format_)
        if changed and self.machine.traits.resize_bumps_version:
            self.bump_version()
        return self

    # Torch's spellings of what TensorImpl can answer. On a symbolic tensor they answer as a fake
    # tensor does, where the C++ accessors throw.

    @public("TensorImpl::size", "Gives one size or, as in torch, all of them.")
    def size(self, dim: int | None = None) -> Any:
        if dim is not None:
            dim = arguments.wrap_dim(dim, self.dim(), scalar_has_one=False)
        if self.fields.has_symbolic_sizes_strides_:
            sizes = tuple(map(int_if_plain, self.sym_sizes()))
        else:
            sizes = self.sizes()
        return Size(sizes) if dim is None else sizes[dim]

    @public("TensorImpl::stride", "Gives one stride or, as in torch, all of them.")
    def stride(self, dim: int | None = None) -> Any:
        if dim is not None:
            dim = arguments.wrap_dim(dim, self.dim(), scalar_has_one=False)
        if self.fields.has_symbolic_sizes_strides_:
            strides = tuple(map(int_if_plain, self.sym_strides()))
        else:
            strides = self.strides()
        return strides if dim is None else strides[dim]

    @public("TensorImpl::sym_numel", "Unlike C++'s numel, this works on a symbolic tensor.")
    def nelement(self) -> Any:
        if self.is_symbolic():
            return int_if_plain(self.sym_numel())
        return self.numel()

    @public("TensorImpl::storage", "Gives the storage's one Python object, which holds one count.")
    def untyped_storage(self) -> UntypedStorage:
        return UntypedStorage.of(self.unsafe_storage())

    @public("Tensor::suggest_memory_format", "Gives the format for an operator's output.")
    def suggest_memory_format(self, channels_last_strides_exact_match: bool = False) -> str:
        return Name(super().suggest_memory_format(channels_last_strides_exact_match))

    shape = property(size)
    ndim = property(TensorImpl.dim)
    _version = property(TensorImpl.version)
    ndimension = TensorImpl.dim
    element_size = TensorImpl.itemsize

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
        """The device. The undefined tensor has none, and gives only the method that says so."""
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
        """Print as torch does. This makes no public call, so that it never shows in a trace."""
        try:
            self.check()
            if self.fields.storage_ and not self.is_symbolic():
                return printing.text(self, self.stored_geometry().sizes)
            sizes: Any = self.stored_geometry().sizes
            if self.is_symbolic():
                sizes = [size.text() for size in self.symbolic_shape_meta().sizes().elements()]
            return f"<Tensor at {self.this:#x}, {self.data_type().name} {listed(sizes)}>"
        except LayoutError:  # It is destroyed, or its bytes are garbage.
            return super().__repr__()

    def __format__(self, spec: str) -> str:
        """A tensor with no dimensions is formatted as its number."""
        is_plain = not (self.is_gone() or self.is_symbolic())
        if is_plain and self.has_values() and not self.stored_geometry().sizes:
            return format(self.stored(self.stored_geometry()).read().item(), spec)
        return super().__format__(spec)

    # What is left out

    def refuse_arithmetic(self, *others: object) -> NoReturn:
        raise TypeError(alternatives.NO_ARITHMETIC)

    requires_grad = property(fset=lambda self, wanted: alternatives.refuse_autograd(wanted))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise alternatives.missing("a simulated tensor", name)

    def _resize_symbolic(self, sizes: list[int], offset: int) -> None:
        """Resize where a number is symbolic. Real data grows to a plain size, which is guarded."""
        geometry.expect_not_negative("a size", sizes)
        machine, storage = self.machine, self.unsafe_storage()
        numel = math.prod(sizes)
        needed = (offset + numel) * self.data_type().itemsize
        grows = not guard_or_false((numel == 0) | (needed <= storage.sym_nbytes().to_python()))
        holds_data = self.has_values()
        if grows and holds_data:
            machine.heap.check_room(needed := int(needed))
        self.take_geometry(Geometry(sizes, geometry.contiguous_strides(sizes), offset))
        if grows and holds_data:
            storage.resize_(needed)
        elif grows:
            needed = sym_max(needed, storage.sym_nbytes().to_python())
            storage.set_nbytes(factories.fake_nbytes(machine, needed))

    def _grow_storage(self) -> None:
        """Make room for a contiguous shape. An empty one needs none, whatever its offset."""
        view, storage, itemsize = self.geometry(), self.unsafe_storage(), self.data_type().itemsize
        if self.device_default().type == "meta":
            nbytes = SymInt.of(self.machine, signed((view.offset + self.numel()) * itemsize))
            if self.numel() and nbytes > storage.sym_nbytes():
                storage.set_nbytes(nbytes)
            return
        needed = geometry.contiguous_nbytes(view.sizes, itemsize, view.offset)
        if self.numel() and needed > storage.nbytes():
            storage.resize_(needed)

    def _check_room_to_resize(self, sizes: list[int]) -> None:
        """Check the simulator's own limit up front, so that its refusal changes nothing."""
        storage, itemsize = self.unsafe_storage(), self.data_type().itemsize
        if storage.resizable() and allocator.holds_bytes(self.machine, self.device_default()):
            try:
                nbytes = geometry.contiguous_nbytes(sizes, itemsize, self.storage_offset())
            except CheckError:
                return  # Torch throws too, but only once it has changed the shape.
            if 0 not in sizes and nbytes > storage.nbytes():
                self.machine.heap.check_room(nbytes)


for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), *_UNARY):
    setattr(Tensor, f"__{_name}__", Tensor.refuse_arithmetic)
