"""c10::SymFloat: a double that may depend on symbols."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

from layout.c10.sym_bool import SymBool
from layout.c10.sym_number import SymNumber
from layout.c10.sym_value import ValueBesideNode
from layout.errors import CheckError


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
    _DATA_WITH_NODE = math.nan

    def is_symbolic(self) -> bool:
        return self._has_node()

    def expect_float(self) -> float:
        plain = self._plain()
        if plain is None:
            raise CheckError(f"expected a plain float, but this is the expression {self}")
        return plain

    def guard_float(self) -> float:
        """The value in this run. For an expression, that records a guard."""
        plain = self._plain()
        return float(self._node()._guard()) if plain is None else plain

    __float__ = guard_float

    def __str__(self) -> str:
        """As C++ streams print it: six significant digits, or the expression."""
        plain = self._plain()
        return str(self._node()) if plain is None else f"{plain:g}"

    def _operands(self, left: Any, right: Any) -> tuple[SymFloat, SymFloat] | None:
        if not all(isinstance(each, Real | SymNumber) for each in (left, right)):
            return None
        return self._convert(left), self._convert(right)

    def _convert(self, value: Any) -> SymFloat:
        if not isinstance(value, SymNumber):
            return self._of(self.machine, float(value))
        number: Any = self._peer(value, SymNumber)
        return number if isinstance(number, SymFloat) else number.to_sym_float()

    def _arithmetic(self, op: str, other: SymFloat) -> SymFloat:
        if op in ("min", "max"):
            self._require_comparisons()
        method, plain = _ARITHMETIC[op]
        return self._binary(method, other, plain, SymFloat)

    def _compare(self, op: str, other: SymFloat) -> SymBool:
        self._require_comparisons()
        return super()._compare(op, other)

    def _require_comparisons(self) -> None:
        machine = self.machine
        machine.release.require(machine.traits.has_float_comparisons, "comparison of SymFloats")

    def _plain(self) -> float | None:
        return None if self._has_node() else float(self.fields.data_)
