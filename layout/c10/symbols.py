"""The expressions behind symbolic nodes, and the guards that using them records.

PyTorch keeps these in Python too. They are the only state of the model that is not bytes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from layout.errors import CheckError, LimitExceeded, undefined

Value = int | float | bool

_MAX_HINT_BITS = 4096
_MAX_PARTS, _MAX_DEPTH = 2000, 64
"""How many symbols, numbers and operators one expression may have, and how deeply nested."""
_MAX_RANK = 256
_MAX_COMPARED = 4
"""sympy compares each pair of a Min's or Max's arguments, so longer ones are left as they are."""

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg")
_GIVES_BOOL = ("eq", "ne", "lt", "le", "gt", "ge")
_ON_HINTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_ARITHMETIC, *_GIVES_BOOL)},
    "sym_min": min,
    "sym_max": max,
    "sym_and": operator.and_,
    "sym_or": operator.or_,
    "sym_not": operator.not_,
    "sym_float": float,
}


class Term(NamedTuple):
    """What one node stands for."""

    kind: type
    """int, float or bool."""
    expression: Any
    hint: Value | None
    """The value in the run being traced, if that is known."""


def check_symbolic_rank(rank: int) -> None:
    """Each stride is a product of sizes, so the work grows with the square of the rank."""
    if rank > _MAX_RANK:
        raise LimitExceeded(f"a simulator refuses a symbolic shape of rank above {_MAX_RANK}")


def _not_too_large(expression: Any) -> Any:
    level, parts = [expression], 0
    for _ in range(_MAX_DEPTH):
        if (parts := parts + len(level)) > _MAX_PARTS:
            break
        if not (level := [part for each in level for part in each.args]):
            return expression
    raise LimitExceeded(
        f"a simulator refuses an expression of over {_MAX_PARTS:,} parts, or {_MAX_DEPTH} levels"
    )


class Symbols:
    """The terms of one simulator, as sympy expressions."""

    def __init__(self) -> None:
        self.terms: dict[int, Term] = {}
        """By the address of their node."""
        self.guards: list[Any] = []
        self._recorded: set[Any] = set()
        self._hints: dict[str, int | None] = {}

    def symbol(self, name: str, hint: int | None) -> Term:
        if self._hints.setdefault(name, hint) != hint:
            raise ValueError(f"the symbol {name!r} already has the hint {self._hints[name]}")
        return Term(int, self.named(name, hint), hint)

    def constant(self, value: Value) -> Term:
        return Term(type(value), self.literal(value), value)

    def apply(self, op: str, *terms: Term) -> Term:
        """Python's arithmetic, not C's: no overflow, and division rounds down."""
        if op in ("truediv", "floordiv", "mod") and terms[1].hint == 0:
            raise undefined(ZeroDivisionError("symbolic division by zero"))
        expression = self.combine(op, *(term.expression for term in terms))
        hints = [term.hint for term in terms]
        hint = self.evaluate(expression) if None in hints else _ON_HINTS[op](*hints)
        if isinstance(hint, int) and hint.bit_length() > _MAX_HINT_BITS:
            raise LimitExceeded(f"a simulator refuses a hint of more than {_MAX_HINT_BITS} bits")
        kind = bool if op in _GIVES_BOOL else float if op == "sym_float" else terms[0].kind
        return Term(kind, expression, None if hint is None else kind(hint))

    def opaque(self, name: str, terms: list[Term]) -> Term:
        """A truth about `terms` that has a name but no formula."""
        import sympy

        function = sympy.Function(name, integer=True)(*(term.expression for term in terms))
        return Term(bool, sympy.Eq(function, 1), None)

    def value(self, term: Term) -> Value | None:
        """The term's value, if no symbol is left in it."""
        return self.evaluate(term.expression)

    def guard(self, term: Term) -> Value:
        """Commit to the hint, and note the assumption that this makes."""
        if term.hint is None:
            raise CheckError(f"cannot guard on {term.expression}, because it has no hint")
        if self.value(term) is None:
            self.record(term)
        return term.hint

    def assume(self, term: Term) -> bool:
        """Guard if there is a hint. Otherwise take the truth on trust, and note that."""
        return bool(self.guard(term if term.hint is not None else term._replace(hint=True)))

    # The algebra. The binary check swaps it for one that a C++ node can mirror.

    def named(self, name: str, hint: int | None) -> Any:
        import sympy

        return sympy.Symbol(name, integer=True, positive=(hint is not None and hint > 0) or None)

    def literal(self, value: Value) -> Any:
        import sympy

        return sympy.sympify(value)

    def combine(self, op: str, *operands: Any) -> Any:
        import sympy

        special = {
            "eq": sympy.Eq,
            "ne": sympy.Ne,
            "sym_min": sympy.Min,
            "sym_max": sympy.Max,
            "sym_not": sympy.Not,
            "sym_float": lambda operand: operand,
        }
        function, options = special.get(op, _ON_HINTS[op]), {}
        if op in ("sym_min", "sym_max"):
            flat = [x for one in operands for x in (one.args if one.func is function else [one])]
            if len(flat) > _MAX_COMPARED:
                operands, options = tuple(flat), {"evaluate": False}
        return _not_too_large(function(*operands, **options))

    def evaluate(self, expression: Any) -> Value | None:
        import sympy

        if expression in (sympy.true, sympy.false):
            return bool(expression)
        if expression.is_Integer:
            return int(expression)
        return float(expression) if expression.is_Number else None

    def record(self, term: Term) -> None:
        if term.kind is not bool:
            guard = self.combine("eq", term.expression, term.hint)
        else:
            guard = term.expression if term.hint else self.combine("sym_not", term.expression)
        if guard not in self._recorded:
            self._recorded.add(guard)
            self.guards.append(guard)
