"""Reading elements as Python numbers, and comparing them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any

from layout.aten import factories
from layout.aten.base import TensorBase
from layout.aten.operators import method
from layout.errors import CheckError
from layout.rules.formats import CONTIGUOUS

_READS = "Reads the one element, through the storage's data pointer and the offset."


def _comparison(name: str, compare: Callable[[Any, Any], Any]) -> Any:
    def apply(self: Numbers, other: object) -> Any:
        if not isinstance(other, Number | TensorBase):
            return NotImplemented
        return self.compared(compare, other)

    apply.__name__ = f"__{name}__"
    return method(
        f"Tensor::{name}",
        "Compares one element, and gives the answer as a tensor.",
        write="The answer is the new tensor's one element.",
    )(apply)


class Numbers(TensorBase):
    __slots__ = ()

    @method("Tensor::item", _READS)
    def item(self) -> Any:
        if (numel := self.any_numel()) != 1:
            raise CheckError(
                f"only a tensor with one element is a number or a truth value, and this one has "
                f"{numel}; use .tolist() or .numpy()"
            )
        return self.stored().squeezed().read().item()

    @method("Tensor::tolist", "Reads every element, in the order of the indices.")
    def tolist(self) -> Any:
        return self.walkable(self.geometry()).read().tolist()

    @method("Tensor::equal", "Compares the sizes, and then the values. Strides do not matter.")
    def equal(self, other: Numbers) -> bool:
        if [*self.any_sizes()] != [*self.peer(other, type(self)).any_sizes()]:
            return False
        first, second = (each.walkable(each.geometry()).squeezed() for each in (self, other))
        return bool((first.read() == second.read()).all())

    @method("Tensor::is_nonzero", _READS)
    def __bool__(self) -> bool:
        return bool(self.item())

    @method("Tensor::item", _READS)
    def __int__(self) -> int:
        return int(self.item())

    @method("Tensor::item", _READS)
    def __float__(self) -> float:
        return float(self.item())

    @method("Tensor::item", _READS)
    def __complex__(self) -> complex:
        return complex(self.item())

    @method("Tensor::item", _READS)
    def __index__(self) -> int:
        if self.any_numel() != 1 or not isinstance(number := self.item(), int):
            raise TypeError("only a tensor with one element, which is an integer, can be an index")
        return int(number)

    __eq__ = _comparison("eq", operator.eq)
    __ne__ = _comparison("ne", operator.ne)
    __lt__ = _comparison("lt", operator.lt)
    __le__ = _comparison("le", operator.le)
    __gt__ = _comparison("gt", operator.gt)
    __ge__ = _comparison("ge", operator.ge)
    __hash__ = object.__hash__  # As in torch, so that a tensor can be a key.

    def compared(self, compare: Callable[[Any, Any], Any], other: Any) -> Numbers:
        """Compare single elements. An operator over many would have rules of layout of its own."""
        from layout.aten import array_likes

        is_tensor = isinstance(other, TensorBase)
        tensors = [self, self.peer(other, type(self))] if is_tensor else [self]
        if any(each.any_numel() != 1 or each.data_type() != self.data_type() for each in tensors):
            raise TypeError(
                "a simulator compares only single elements of one dtype. Use a.equal(b) for the "
                "values, a.address == b.address for the TensorImpl, or compare their .numpy()"
            )
        values = [each.stored().squeezed().read() for each in tensors]
        left, right = values if is_tensor else array_likes.alike(values[0], other, self.data_type())
        if left.dtype.kind == "c" and compare not in (operator.eq, operator.ne):
            raise CheckError("complex numbers have no order")
        sizes, dtype = (
            [1] * max(each.dim() for each in tensors),
            self.machine.release.dtypes.named("bool"),
        )
        answer = factories.empty(
            type(self), self.machine, sizes, dtype, self.device_default(), CONTIGUOUS
        )
        answer.memory()[:] = bytes([bool(compare(left, right))])
        return answer
