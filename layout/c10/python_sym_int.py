"""torch.SymInt and torch.SymBool: the Python classes in which a fake tensor's views are worked out.

They are not C++ objects, and so take no simulated memory. A number gets its node only once it is
stored in a tensor. `layout.rules.symbolic` says how the rules use them.
"""

from __future__ import annotations

from typing import Any

from layout.c10.symbols import Symbols, Term


class _Symbolic:
    __slots__ = ("symbols", "term")

    def __init__(self, symbols: Symbols, term: Term) -> None:
        self.symbols, self.term = symbols, term

    def operate(self, op: str, *operands: Any) -> Any:
        """The result is plain wherever it can be."""
        symbols = self.symbols
        terms = (
            each.term if isinstance(each, _Symbolic) else symbols.constant(each)
            for each in operands
        )
        term = symbols.apply(op, *terms)
        if term.kind is bool:
            known = symbols.known(term)
            return SymbolicBool(symbols, term) if known is None else known
        return SymbolicInt.unless_plain(symbols, term)

    def __repr__(self) -> str:
        return str(self.term.expression)


def _operator(op: str, reflected: bool = False) -> Any:
    def method(self: _Symbolic, other: Any) -> Any:
        return self.operate(op, other, self) if reflected else self.operate(op, self, other)

    return method


class SymbolicInt(_Symbolic):
    __slots__ = ()

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))

    @classmethod
    def unless_plain(cls, symbols: Symbols, term: Term) -> Any:
        value = symbols.value(term)
        return cls(symbols, term) if value is None else value

    def __neg__(self) -> Any:
        return self.operate("neg", self)

    def __index__(self) -> int:
        """Guards that this is its hint."""
        known = self.symbols.known(self.term)
        return int(self.symbols.guard(self.term) if known is None else known)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self.term.expression)

    def to_python(self) -> SymbolicInt:
        return self


class SymbolicBool(_Symbolic):
    __slots__ = ()

    def __and__(self, other: Any) -> Any:
        if isinstance(other, bool):
            return self if other else False
        return self.operate("sym_and", self, other)

    def __or__(self, other: Any) -> Any:
        if isinstance(other, bool):
            return True if other else self
        return self.operate("sym_or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __bool__(self) -> bool:
        return bool(self.symbols.guard(self.term))

    def guard_or_false(self) -> bool:
        return self.symbols.guard_or(self.term, False)

    def expect_true(self) -> bool:
        return self.symbols.expect_true(self.term)

    def guard_if_usual(self) -> bool:
        return self.symbols.guard_if_usual(self.term)

    def is_special_case(self) -> bool:
        if self.term.hint:
            return bool(self)
        self.symbols.guard_if_usual(self.symbols.apply("sym_not", self.term))
        return False
