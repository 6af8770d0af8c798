"""The operators of SymInt and SymFloat, which each lead to one `arithmetic` or `compare`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from layout.c10.marks import public
from layout.c10.sym_bool import SymBool
from layout.c10.sym_value import SymValue

if TYPE_CHECKING:
    from typing_extensions import Self

_FAST_PATH = "Two plain operands take the fast path. Otherwise both become nodes, and combine."
_UNDECIDED = "Gives a SymBool, so nothing has to be decided yet."
_DECIDED = "Gives a plain bool. For an expression, that records a guard."


def _operator(op: str, sign: str, reflected: bool = False) -> Any:
    def method(self: SymNumber, other: Any) -> Any:
        return self.operate(op, other, self) if reflected else self.operate(op, self, other)

    name = f"__{'r' if reflected else ''}{op.replace('div', 'truediv')}__"
    return public("{0}::operator" + sign, _FAST_PATH)(_named(name, method))


def _comparisons(op: str, sign: str) -> tuple[Any, Any]:
    def symbolic(self: SymNumber, other: Any) -> SymBool:
        self.machine.release.require(self.machine.traits.has_sym_bool, f"sym_{op}")
        a, b = self.required_operands(other)
        return a.compare(op, b)

    def guarded(self: SymNumber, other: Any) -> Any:
        operands = self.operands(self, other)
        return operands[0].decide(op, operands[1]) if operands else NotImplemented

    return (
        public("{0}::sym_" + op, _UNDECIDED)(_named(f"sym_{op}", symbolic)),
        public("{0}::operator" + sign, _DECIDED)(_named(f"__{op}__", guarded)),
    )


def _named(name: str, method: Any) -> Any:
    method.__name__, method.__qualname__ = name, f"SymNumber.{name}"
    return method


class SymNumber(SymValue):
    __slots__ = ()
    operands: Any  # Gives both as one type, by C++'s conversions; None if one is not a number.
    arithmetic: Any

    __add__, __radd__ = _operator("add", "+"), _operator("add", "+", reflected=True)
    __sub__, __rsub__ = _operator("sub", "-"), _operator("sub", "-", reflected=True)
    __mul__, __rmul__ = _operator("mul", "*"), _operator("mul", "*", reflected=True)
    __truediv__, __rtruediv__ = _operator("div", "/"), _operator("div", "/", reflected=True)

    sym_eq, __eq__ = _comparisons("eq", "==")
    sym_ne, __ne__ = _comparisons("ne", "!=")
    sym_lt, __lt__ = _comparisons("lt", "<")
    sym_le, __le__ = _comparisons("le", "<=")
    sym_gt, __gt__ = _comparisons("gt", ">")
    sym_ge, __ge__ = _comparisons("ge", ">=")

    @public("{0}::min", _FAST_PATH)
    def min(self, other: Any) -> Any:
        a, b = self.required_operands(other)
        return a.arithmetic("min", b)

    @public("{0}::max", _FAST_PATH)
    def max(self, other: Any) -> Any:
        a, b = self.required_operands(other)
        return a.arithmetic("max", b)

    def operate(self, op: str, left: Any, right: Any) -> Any:
        operands = self.operands(left, right)
        return operands[0].arithmetic(op, operands[1]) if operands else NotImplemented

    def required_operands(self, other: Any) -> tuple[SymNumber, SymNumber]:
        operands = self.operands(self, other)
        if not operands:
            raise TypeError(f"expected a number, not {type(other).__name__}")
        return operands[0], operands[1]

    def compare(self, op: str, other: Self) -> SymBool:
        return self.binary(op, other, getattr(operator, op), SymBool)

    def decide(self, op: str, other: Self) -> bool:
        return self.compare(op, other).guard_bool()
