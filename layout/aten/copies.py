"""The operators that copy, or that copy only when no view will do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from layout.aten import factories
from layout.aten.base import TensorBase
from layout.aten.operators import method
from layout.aten.spellings import is_device
from layout.aten.views import Views
from layout.c10.symbolic_contiguity import SymbolicContiguity
from layout.errors import CheckError
from layout.rules import formats, geometry, key_set, views
from layout.rules.formats import CONTIGUOUS, PRESERVE
from layout.rules.key_set import CONJUGATE, NEGATIVE

if TYPE_CHECKING:
    from typing_extensions import Self

_RESHAPED = "A view if there is one, and otherwise a view of a copy."
_RESOLVED = "This tensor if it stores the values that it shows, and otherwise a copy that does."


class Copies(Views):
    __slots__ = ()

    @method("Tensor::reshape", _RESHAPED)
    def reshape(self, *args: Any, shape: Iterable[int] | None = None) -> Self:
        base = self.geometry()
        sizes = geometry.infer_size(self.sizes_given(args, shape), self.any_numel())
        view = geometry.view(base, sizes)
        return self.copied(CONTIGUOUS).view(sizes) if view is None else self.alias(view)

    @method("Tensor::reshape_as", _RESHAPED)
    def reshape_as(self, other: Views) -> Self:
        return self.reshape(self.peer(other, type(self)).any_sizes())

    @method("Tensor::flatten", "Merges dimensions, and copies only if their strides forbid a view.")
    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        sizes = self.geometry().sizes
        shape = views.flattened(sizes, start_dim, end_dim)
        return self if len(shape) == len(sizes) else self.reshape(shape)

    @method(
        "Tensor::ravel", "A flat view of this tensor if it is contiguous, and otherwise of a copy."
    )
    def ravel(self) -> Self:
        return self.contiguous().view(-1)

    @method("Tensor::contiguous", "This tensor if it is contiguous already, and otherwise a copy.")
    def contiguous(self, memory_format: object = CONTIGUOUS) -> Self:
        self.unsafe_storage()
        format_ = formats.named(memory_format)
        if self._is_contiguous_or_false(CONTIGUOUS if format_ == PRESERVE else format_):
            return self
        if format_ == PRESERVE:
            raise CheckError("contiguous needs a format to aim for, which preserve_format is not")
        return self.copied(format_)

    @method("Tensor::clone", "A copy, with a storage and a version counter of its own.")
    def clone(self, *, memory_format: object = None) -> Self:
        return self.copied(formats.named(memory_format or PRESERVE))

    @method("Tensor::to", "This tensor if it already is what was asked for, and otherwise a copy.")
    def to(
        self,
        *like: object,
        dtype: object = None,
        device: object = None,
        memory_format: object = None,
        copy: bool = False,
        non_blocking: bool = False,
    ) -> Self:
        """Convert a tensor. A memory format goes by the order of the strides, and allows gaps.

        By position come a device, a dtype or a tensor to be like; then `non_blocking` and `copy`.
        """
        release, format_ = self.machine.release, formats.named(memory_format or PRESERVE)
        copy = copy or [each for each in like if isinstance(each, bool)][1:] == [True]
        for each in (each for each in like if not isinstance(each, bool)):
            if isinstance(each, TensorBase):
                dtype, device = each.dtype(), each.device()
            elif is_device(each):
                device = each
            else:
                dtype = each
        now = self.data_type(), self.device_default()
        wanted = (
            now[0] if dtype is None else release.dtypes.named(dtype),
            now[1] if device is None else key_set.simulated_device(release, device),
        )
        is_alike = wanted == now and not copy
        if is_alike and (format_ == PRESERVE or format_ == self.suggest_memory_format()):
            return self
        return self.copied(format_, *wanted)

    @method("Tensor::repeat", "Unlike expand, this copies: each repeat gets memory of its own.")
    def repeat(self, *args: Any, repeats: Iterable[int] | None = None) -> Self:
        sizes, tiles = views.repeated(self.geometry(), self.sizes_given(args, repeats))
        options = self.data_type(), self.device_default(), CONTIGUOUS, self.is_fake()
        result = factories.empty(type(self), self.machine, sizes, *options)
        result.copy_elements(self, tiles)
        return result

    @method("Tensor::resolve_conj", _RESOLVED)
    def resolve_conj(self) -> Self:
        return self.clone() if self.has_key(CONJUGATE) else self

    @method("Tensor::resolve_neg", _RESOLVED)
    def resolve_neg(self) -> Self:
        return self.clone() if self.has_key(NEGATIVE) else self

    def _is_contiguous_or_false(self, format_: str) -> bool:
        if self.is_symbolic():
            return SymbolicContiguity(self.symbolic_shape_meta()).is_surely_packed(format_)
        return self.is_contiguous(format_)
