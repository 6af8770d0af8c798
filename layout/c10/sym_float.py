"""c10::SymFloat: a double that may depend on symbols."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

from layout.c10.marks import public
from layout.c10.sym_bool import SymBool
from layout.c10.sym_number import SymNumber
from layout.c10.sym_value import GUARDS, ValueBesideNode


def _divide(a: float, b: float) -> float:
    """IEEE division, which gives an infinity or a NaN where Python raises."""
    return a / b if b else a * math.copysign(math.inf, b)


_ARITHMETIC: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("add", operator.add),
    "sub": ("sub", operator.sub),
    "mul": ("mul", operator.mul),
    "div": ("truediv", _divide),
    "min": ("sym_min", min),
    "max": ("sym_max", max),
}
"""For each operator, the node's method and the plain function."""


class SymFloat(SymNumber, ValueBesideNode):
    __slots__ = ()
    STRUCT = "SymFloat"
    DATA_WITH_NODE = math.nan

    @public("SymFloat::is_symbolic")
    def is_symbolic(self) -> bool:
        return self.has_node()

    @public("SymFloat::expect_float")
    def expect_float(self) -> float:
        return float(self.expected("float"))

    @public("SymFloat::guard_float", GUARDS)
    def guard_float(self) -> float:
        return float(self.guarded())

    __float__ = guard_float

    @public("SymFloat::guard_float", GUARDS)
    def __bool__(self) -> bool:
        return self.guard_float() != 0

    @public("operator<<(ostream&, SymFloat)", "Prints six significant digits, or the expression.")
    def __str__(self) -> str:
        plain = self.plain()
        return str(self.unowned_node()) if plain is None else f"{plain:g}"

    def operands(self, left: Any, right: Any) -> tuple[SymFloat, SymFloat] | None:
        if not all(isinstance(each, Real | SymNumber) for each in (left, right)):
            return None
        return self.convert(left), self.convert(right)

    def convert(self, value: Any) -> SymFloat:
        if not isinstance(value, SymNumber):
            return self.of(self.machine, float(value))
        number: Any = self.peer(value, SymNumber)
        return number if isinstance(number, SymFloat) else number.to_sym_float()

    def arithmetic(self, op: str, other: SymFloat) -> SymFloat:
        if op in ("min", "max"):
            self._require_comparisons()
        method, plain = _ARITHMETIC[op]
        nan = -math.nan if self.machine.release.runtime.nan_is_negative else math.nan

        def on_that_processor(a: float, b: float) -> Any:
            result = plain(a, b)
            return nan if math.isnan(result) and not (math.isnan(a) or math.isnan(b)) else result

        return self.binary(method, other, on_that_processor, SymFloat)

    def compare(self, op: str, other: SymFloat) -> SymBool:
        self._require_comparisons()
        return super().compare(op, other)

    def _require_comparisons(self) -> None:
        machine = self.machine
        machine.release.require(machine.traits.has_float_comparisons, "comparison of SymFloats")

    def plain(self) -> float | None:
        return None if self.has_node() else float(self.fields.data_)
