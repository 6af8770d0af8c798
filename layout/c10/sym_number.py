"""The operators of SymInt and SymFloat, which each lead to one `_arithmetic` or `_compare`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from layout.c10.sym_bool import SymBool
from layout.c10.sym_value import SymValue

if TYPE_CHECKING:
    from typing_extensions import Self


class SymNumber(SymValue):
    """`sym_eq` and its kin give a SymBool. `==` and its kin give a bool, which records a guard."""

    __slots__ = ()

    def __add__(self, other: Any) -> Any:
        return self._operator("add", self, other)

    def __radd__(self, other: Any) -> Any:
        return self._operator("add", other, self)

    def __sub__(self, other: Any) -> Any:
        return self._operator("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._operator("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return self._operator("mul", self, other)

    def __rmul__(self, other: Any) -> Any:
        return self._operator("mul", other, self)

    def __truediv__(self, other: Any) -> Any:
        return self._operator("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._operator("div", other, self)

    def sym_eq(self, other: Any) -> SymBool:
        return self._symbolic_comparison("eq", other)

    def sym_ne(self, other: Any) -> SymBool:
        return self._symbolic_comparison("ne", other)

    def sym_lt(self, other: Any) -> SymBool:
        return self._symbolic_comparison("lt", other)

    def sym_le(self, other: Any) -> SymBool:
        return self._symbolic_comparison("le", other)

    def sym_gt(self, other: Any) -> SymBool:
        return self._symbolic_comparison("gt", other)

    def sym_ge(self, other: Any) -> SymBool:
        return self._symbolic_comparison("ge", other)

    def __eq__(self, other: Any) -> Any:
        return self._guarded_comparison("eq", other)

    def __ne__(self, other: Any) -> Any:
        return self._guarded_comparison("ne", other)

    def __lt__(self, other: Any) -> Any:
        return self._guarded_comparison("lt", other)

    def __le__(self, other: Any) -> Any:
        return self._guarded_comparison("le", other)

    def __gt__(self, other: Any) -> Any:
        return self._guarded_comparison("gt", other)

    def __ge__(self, other: Any) -> Any:
        return self._guarded_comparison("ge", other)

    def min(self, other: Any) -> Any:
        a, b = self._required_operands(other)
        return a._arithmetic("min", b)

    def max(self, other: Any) -> Any:
        a, b = self._required_operands(other)
        return a._arithmetic("max", b)

    def _operator(self, op: str, left: Any, right: Any) -> Any:
        operands = self._operands(left, right)
        return operands[0]._arithmetic(op, operands[1]) if operands else NotImplemented

    def _symbolic_comparison(self, op: str, other: Any) -> SymBool:
        self.machine.release.require(self.machine.traits.has_sym_bool, f"sym_{op}")
        a, b = self._required_operands(other)
        return a._compare(op, b)

    def _guarded_comparison(self, op: str, other: Any) -> Any:
        operands = self._operands(self, other)
        return operands[0]._decide(op, operands[1]) if operands else NotImplemented

    def _required_operands(self, other: Any) -> tuple[SymNumber, SymNumber]:
        operands = self._operands(self, other)
        if not operands:
            raise TypeError(f"expected a number, not {type(other).__name__}")
        return operands

    def _compare(self, op: str, other: Self) -> SymBool:
        return self._binary(op, other, getattr(operator, op), SymBool)

    def _decide(self, op: str, other: Self) -> bool:
        return self._compare(op, other).guard_bool()

    def _operands(self, left: Any, right: Any) -> tuple[Any, Any] | None:
        """Both as one type, by C++'s conversions; None if one is not a number."""
        raise NotImplementedError

    def _arithmetic(self, op: str, other: Any) -> SymNumber:
        raise NotImplementedError
