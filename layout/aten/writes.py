"""Changing elements in place. Each change counts once in the version that all views share."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from layout.aten.base import TensorBase
from layout.aten.operators import method
from layout.aten.views import Views
from layout.c10.marks import branch
from layout.errors import CheckError
from layout.rules import assignment, views
from layout.rules.formats import CONTIGUOUS
from layout.rules.geometry import Geometry
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.rules.symbolic import statically_known_true

if TYPE_CHECKING:
    from typing_extensions import Self

_IN_PLACE = "The elements change where they are, so every view of them sees it."


class Writes(Views):
    __slots__ = ()

    def assign(self, index: Any, value: Any) -> None:
        if not isinstance(value, TensorBase):
            number, traits = self._number(value), self.machine.traits
            copies = traits.fill_copies_tensors and not traits.assignment_fills_numbers
            self._fill(self.indexed(index), number, copies)
            return
        to, view = self.indexed(index), self.peer(value, type(self)).geometry()
        if _same_shape(view, to):
            self._copy(to, value, view)
        elif not view.sizes:
            self._fill_from(to, value)
        else:
            self._copy(to, value, views.broadcast(assignment.without_leading_ones(view), to.sizes))

    @method("Tensor::fill_", "Writes one value into every element.")
    def fill_(self, value: Any) -> Self:
        if not isinstance(value, TensorBase):
            self._fill(self.geometry(), self._number(value), copies=False)
        elif self.peer(value, type(self)).dim():
            raise CheckError("fill_ takes one number, not a tensor with dimensions; use copy_")
        else:
            self._fill_from(self.geometry(), value)
        return self

    @method("Tensor::zero_", "Writes 0 into every element.")
    def zero_(self) -> Self:
        return self.fill_(0)

    @method("Tensor::copy_", "Writes another tensor's values into this one's elements.")
    def copy_(self, other: Any, non_blocking: bool = False) -> Self:
        to = self.geometry()
        if not isinstance(other, TensorBase):  # Torch makes a tensor of it, and converts that.
            self._fill(to, self._number(other, checked=False), copies=True)
        elif self.peer(other, type(self)).this == self.this:
            self.bump_version()
        else:
            self._copy(to, other, other.geometry())
        return self

    def _fill_from(self, to: Geometry, value: TensorBase) -> None:
        if self.machine.traits.fill_copies_tensors:
            copy = value.copied(CONTIGUOUS)  # It may be one of the elements to be filled.
            self._copy(to, copy, copy.geometry())
        else:
            number = value.stored().read().item() if self.has_values() else 0
            self._fill(to, self._number(number), copies=False)

    def _number(self, value: Any, checked: bool = True) -> Any:
        from layout.aten import array_likes

        is_checked = checked and self.device_default().type != "meta"
        return array_likes.number(value, self.data_type() if is_checked else None)

    @branch(write=_IN_PLACE)
    def _fill(self, to: Geometry, number: Any, copies: bool) -> None:
        """Write one number everywhere. A true fill may write an element twice; a copy may not."""
        counter, has_values = self.version_counter(), self.has_values()
        to = self.concrete(to) if has_values else to
        if copies and self.device_default().type != "meta":
            assignment.refuse_repeats(to)
        if has_values and 0 not in to.sizes:
            self.walkable(assignment.without_repeats(to)).write(number)
        counter.bump()

    @branch(write=_IN_PLACE)
    def _copy(self, to: Geometry, source: TensorBase, view: Geometry) -> None:
        if self.has_values() and (to.is_symbolic() or view.is_symbolic()):
            to, view = self.concrete(to), source.concrete(view)
        counter, broadcast = self.version_counter(), views.broadcast(view, to.sizes)
        shares = source.fields.storage_ == self.fields.storage_
        is_same = shares and _reading(self, to) == _reading(source, view)
        skips = is_same and self.machine.traits.copy_skips_same_view
        if not skips and self.device_default().type != "meta":
            assignment.refuse_repeats(to)
            if shares:
                sizes = self.data_type().itemsize, source.data_type().itemsize
                assignment.refuse_partial_overlap(to, sizes[0], view, sizes[1])
        if not is_same and self.has_values() and 0 not in to.sizes:
            self.walkable(to).squeezed().assign_in_any_order(source.stored(broadcast))
        counter.bump()


def _reading(tensor: TensorBase, view: Geometry) -> tuple[object, ...]:
    """All that decides what a view reads from a storage, in a form that compares with no guard."""
    keys = map(tensor.has_key, (CONJUGATE, NEGATIVE))
    return repr([[*view.sizes], [*view.strides], view.offset]), tensor.data_type(), *keys


def _same_shape(a: Geometry, b: Geometry) -> bool:
    equal = map(operator.eq, a.sizes, b.sizes)
    return len(a.sizes) == len(b.sizes) and all(map(statically_known_true, equal))
