"""The view operators: a table of pure rules, and the few that need more than a rule."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from layout.abi.dtypes import DType
from layout.aten.base import TensorBase
from layout.aten.operators import in_place, method, pieces, view
from layout.aten.spellings import is_dtype
from layout.errors import CheckError, TypeCheckError
from layout.rules import geometry, indexing, splits, views
from layout.rules.geometry import Geometry
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.rules.symbolic import any_symbolic

if TYPE_CHECKING:
    from typing_extensions import Self

PART_OF = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
"""The dtype of the real and of the imaginary part."""

_SWAPPED = "A view with two sizes swapped, and their strides with them."
_REORDERED = "A view with its sizes and strides in a new order."
_REPEATED = "A view that repeats a dimension of size 1, by giving it a stride of 0."
_CUT = "A view for each piece: each has its own offset and a smaller size."
_ADJOINT = "A view with the last two dimensions swapped, and any complex values conjugated."


class Views(TensorBase):
    __slots__ = ()

    transpose = view("transpose", views.transpose, _SWAPPED)
    swapdims = view("swapdims", views.transpose, _SWAPPED)
    swapaxes = view("swapaxes", views.swapaxes, _SWAPPED)
    t = view("t", views.t, "A view with its rows and columns swapped, if it has both.")
    T = property(view("T", views.reverse, "A view with its sizes and strides reversed."))
    permute = view("permute", views.permute, _REORDERED)
    movedim = view("movedim", views.movedim, _REORDERED)
    moveaxis = view("moveaxis", views.movedim, _REORDERED)

    select = view(
        "select",
        views.select,
        "A view at one index, which moves the offset and drops that dimension.",
    )
    narrow = view(
        "narrow",
        views.narrow,
        "A view of part of one dimension: a later offset and a smaller size.",
    )
    diagonal = view("diagonal", views.diagonal, "A view whose last stride is the sum of two.")
    expand = view("expand", views.expand, _REPEATED)
    broadcast_to = view("broadcast_to", views.expand, _REPEATED)
    unfold = view("unfold", views.unfold, "A view of windows that slide along one dimension.")
    as_strided = view(
        "as_strided", views.as_strided, "A view with any shape that stays inside the storage."
    )
    squeeze = view("squeeze", views.squeeze, "A view without dimensions of size 1.")
    unsqueeze = view("unsqueeze", views.unsqueeze, "A view with one more dimension, of size 1.")
    detach = view("detach", views.same, "A second TensorImpl over the same storage and version.")

    unbind = pieces("unbind", splits.unbind, "A view for each index of one dimension.")
    split = pieces("split", splits.split, _CUT)
    split_with_sizes = pieces("split_with_sizes", splits.split_with_sizes, _CUT)
    chunk = pieces("chunk", splits.chunk, _CUT)
    tensor_split = pieces("tensor_split", splits.tensor_split, _CUT)
    hsplit = pieces("hsplit", splits.hsplit, _CUT)
    vsplit = pieces("vsplit", splits.vsplit, _CUT)
    dsplit = pieces("dsplit", splits.dsplit, _CUT)

    transpose_ = in_place("transpose_", views.transpose)
    t_ = in_place("t_", views.t)
    squeeze_ = in_place("squeeze_", views.squeeze)
    unsqueeze_ = in_place("unsqueeze_", views.unsqueeze)

    @method("Tensor::expand_as", _REPEATED)
    def expand_as(self, other: Views) -> Self:
        return self.expand(self.peer(other, type(self)).any_sizes())

    @property
    @method("Tensor::variable_data", "Like detach, but with a version counter of its own.")
    def data(self) -> Self:
        return self.over_same_storage(self.geometry())

    def indexed(self, index: Any) -> Geometry:
        result = self.geometry()
        for result in indexing.steps(result, index):  # noqa: B020
            self.check_strided(result)
            if not any_symbolic(result.sizes):
                self.compute_numel(result.sizes)
        return result

    # Another shape. These never look at the storage's size.

    @method(
        "Tensor::view",
        "Never copies, so it fails if no strides can step through the data in this shape.",
    )
    def view(self, *args: Any, size: Iterable[int] | None = None, dtype: object = None) -> Self:
        base = self.geometry()
        if size is None and dtype is None and len(args) == 1 and is_dtype(args[0]):
            return self.view(dtype=args[0])
        if dtype is not None and size is None and not args:
            return self._retyped(self.machine.release.dtypes.named(dtype))
        if dtype is not None:
            raise TypeError("view takes a shape or a dtype, and not both")
        sizes = geometry.infer_size(self.sizes_given(args, size), self.any_numel())
        return self.alias(views.view(base, sizes))

    @method("Tensor::view_as", "A view in another tensor's shape.")
    def view_as(self, other: Views) -> Self:
        return self.view(self.peer(other, type(self)).any_sizes())

    @method("Tensor::unflatten", "A view with one dimension split into several.")
    def unflatten(self, dim: int, sizes: Iterable[int]) -> Self:
        return self.alias(views.unflatten(self.operand(), dim, sizes))

    def _retyped(self, dtype: DType) -> Self:
        is_lazy = self.has_key(CONJUGATE) or self.has_key(NEGATIVE)
        views.check_own_bytes(is_lazy, dtype == self.data_type(), self.machine.traits)
        return self.alias(
            views.retype(self.geometry(), self.data_type().itemsize, dtype.itemsize), dtype
        )

    # Complex numbers

    @method("Tensor::conj", "A complex tensor gets a view with one dispatch key flipped.")
    def conj(self) -> Self:
        if not self.is_complex():
            return self
        return self.alias(self.geometry(), keys=self._flipped(CONJUGATE))

    @method("Tensor::adjoint", _ADJOINT)
    def adjoint(self) -> Self:
        return self.mT.conj()

    mH = property(adjoint)

    @property
    @method("Tensor::mT", "A view with the last two dimensions swapped.")
    def mT(self) -> Self:
        if self.dim() == 1:
            raise CheckError("a vector has no last two dimensions to swap")
        return self.transpose(-2, -1) if self.dim() else self

    @property
    @method("Tensor::matrix_H", _ADJOINT)
    def H(self) -> Self:
        if self.dim() > 2:
            raise CheckError(f"H takes a matrix, not {self.dim()} dimensions; use mH")
        return self.adjoint()

    @property
    @method("Tensor::real", "A complex tensor gets a view of every other number, from the first.")
    def real(self) -> Self:
        return self._part(0) if self.is_complex() else self

    @property
    @method("Tensor::imag", "A view of every other number, from the second.")
    def imag(self) -> Self:
        return self._part(1)

    @method("at::view_as_real", "A view with a last dimension that holds each number's two parts.")
    def view_as_real(self) -> Self:
        dtype = self._part_type()
        if self.has_key(CONJUGATE):
            raise CheckError(
                "a conjugate view stores other numbers than it shows; call resolve_conj()"
            )
        return self.alias(views.as_real(self.geometry()), dtype)

    @method(
        "at::view_as_complex", "A view that takes each pair in the last dimension as one number."
    )
    def view_as_complex(self) -> Self:
        whole = {part: name for name, part in PART_OF.items()}.get(self.data_type().name)
        if self.is_complex():
            raise self._wrong_dtype("this tensor is complex already")
        if whole is None:
            raise CheckError(f"no complex dtype has parts of {self.data_type().name}")
        return self.alias(
            views.as_complex(self.operand()), self.machine.release.dtypes.named(whole)
        )

    @method("Tensor::is_complex")
    def is_complex(self) -> bool:
        return self.data_type().name in PART_OF

    @method("TensorImpl::is_conj")
    def is_conj(self) -> bool:
        return self.has_key(CONJUGATE)

    @method("TensorImpl::is_neg")
    def is_neg(self) -> bool:
        return self.has_key(NEGATIVE)

    def _part(self, which: int) -> Self:
        """The real or the imaginary part. Conjugation negates only the imaginary one."""
        dtype = self._part_type()
        flips = (CONJUGATE, NEGATIVE)[: which + 1] if self.has_key(CONJUGATE) else ()
        pairs = self.alias(views.as_real(self.geometry()), dtype, self._flipped(*flips))
        return pairs.select(-1, which)

    def _part_type(self) -> DType:
        if (name := self.data_type().name) not in PART_OF:
            raise self._wrong_dtype(f"only a complex tensor has two parts, and this one is {name}")
        return self.machine.release.dtypes.named(PART_OF[name])

    def _wrong_dtype(self, text: str) -> Exception:
        return (
            TypeCheckError if self.machine.traits.complex_views_raise_type_error else CheckError
        )(text)

    def _flipped(self, *keys: str) -> int:
        return int(self.fields.key_set_) ^ self.machine.release.dispatch_keys.of(*keys)
