"""The expressions behind symbolic nodes, and the guards that using them records.

PyTorch keeps these in Python too. They are the only state of the model that is not bytes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.errors import CheckError, LimitExceeded, undefined

if TYPE_CHECKING:
    from layout.c10.facts import Facts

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


def _exact_quotient(dividend: Any, divisor: Any) -> Any:
    """The quotient if a sum divides out, as `n - 1` does from `2·n - 2`. Otherwise None."""
    import sympy

    if not divisor.has(sympy.Add):
        return None
    quotient = sympy.factor_terms(dividend) / sympy.factor_terms(divisor)
    return quotient if quotient.is_integer else None


class Symbols:
    """The terms of one simulator, as sympy expressions."""

    def __init__(self) -> None:
        self.terms: dict[int, Term] = {}
        """By the address of their node."""
        self.guards: list[Any] = []
        self._recorded: set[Any] = set()
        self._hints: dict[str, int | None] = {}
        self._size_like: list[Any] = []

    @cached_property
    def _facts(self) -> Facts:
        from layout.c10.facts import Facts  # This is what imports sympy.

        return Facts()

    # Making terms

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
        hint = self.at_hints(expression) if None in hints else _ON_HINTS[op](*hints)
        if isinstance(hint, int) and hint.bit_length() > _MAX_HINT_BITS:
            raise LimitExceeded(f"a simulator refuses a hint of more than {_MAX_HINT_BITS} bits")
        kind = bool if op in _GIVES_BOOL else float if op == "sym_float" else terms[0].kind
        return Term(kind, expression, None if hint is None else kind(hint))

    def opaque(self, name: str, terms: list[Term]) -> Term:
        """A truth about `terms` that has a name but no formula."""
        import sympy

        function = sympy.Function(name, integer=True)(*(term.expression for term in terms))
        return Term(bool, sympy.Eq(function, 1), None)

    # Asking about terms

    def value(self, term: Term) -> Value | None:
        """The term's value, if no symbol is left in it."""
        return self.evaluate(term.expression)

    def known(self, term: Term) -> Value | None:
        """The term's value, if the guards so far leave it only one."""
        value = self.value(term)
        return self.infer(term) if value is None else value

    def guard(self, term: Term) -> Value:
        """Commit to the hint, and note the assumption that this makes."""
        if term.hint is not None:
            if self.value(term) is None:
                self.record(term)
            return term.hint
        if (value := self.known(term)) is None:
            raise CheckError(
                f"cannot decide {term.expression}: it has no hint, and the guards so far do not "
                "settle it. Give its symbols hints, or state what you know with expect_true()"
            )
        return value

    def guard_or(self, term: Term, default: bool) -> bool:
        """Guard on a truth if it has a hint. One that nothing decides gives `default`."""
        if (known := self.known(term)) is not None:
            return bool(known)
        return default if term.hint is None else bool(self.guard(term))

    def expect_true(self, term: Term) -> bool:
        """Guard on a truth if it has a hint. Otherwise take it on trust, and note that."""
        return self.guard_or(term._replace(hint=True) if term.hint is None else term, True)

    def expect_size(self, term: Term) -> bool:
        """Expect that an integer is not negative, and remember a symbol that is used so."""
        if term.hint is None:
            self._size_like.append(term.expression)
        return self.expect_true(self.apply("ge", term, self.constant(0)))

    def guard_size_oblivious(self, term: Term) -> bool:
        """Guard on a truth. With no hint, answer as if no size were 0 or 1, and note nothing."""
        if term.hint is None and self._size_like:
            answer = self.infer(term, from_two_up=self._size_like)
            if answer is not None:
                return bool(answer)
        return bool(self.guard(term))

    def guard_if_usual(self, term: Term) -> bool:
        """Guard on a truth only if it holds whenever the symbols with hints are 2 or more.

        PyTorch assumes that much without a guard, so such a guard rules out nothing more.
        """
        usual = [self.named(name, hint) for name, hint in self._hints.items() if (hint or 0) >= 2]
        usual = [symbol for symbol in usual if term.expression.has(symbol)]
        return bool(term.hint and self.infer(term, from_two_up=usual) and self.guard(term))

    # The algebra. The binary check swaps it for one that a C++ node can mirror.

    def named(self, name: str, hint: int | None) -> Any:
        import sympy

        return sympy.Symbol(name, integer=True, positive=(hint is not None and hint > 0) or None)

    def literal(self, value: Value) -> Any:
        import sympy

        return sympy.sympify(value)

    def combine(self, op: str, *operands: Any) -> Any:
        import sympy

        if op in ("floordiv", "mod") and (quotient := _exact_quotient(*operands)) is not None:
            return quotient if op == "floordiv" else sympy.S.Zero
        special = {
            "eq": sympy.Eq,
            "ne": sympy.Ne,
            "lt": sympy.Lt,
            "le": sympy.Le,
            "gt": sympy.Gt,
            "ge": sympy.Ge,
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

    def at_hints(self, expression: Any) -> Value | None:
        """The value in this run, if every symbol without a hint has cancelled out."""
        hints: dict[Any, Any] = {
            symbol: self._hints[symbol.name] for symbol in expression.free_symbols
        }
        if None in hints.values():
            return None
        return self.evaluate(expression.xreplace({s: self.literal(h) for s, h in hints.items()}))

    def infer(self, term: Term, from_two_up: Sequence[Any] = ()) -> Value | None:
        """What the guards imply, if the symbols in `from_two_up` are also at least 2."""
        facts = self._facts
        if from_two_up:
            facts = facts.also(each >= 2 for each in from_two_up if each.is_Symbol)
        if term.kind is bool:
            return facts.decide(term.expression)
        return facts.only_value(term.expression) if term.kind is int else None

    def record(self, term: Term) -> None:
        """Note that a term equals its hint, less the parts that go without saying."""
        import sympy

        from layout.c10.facts import Facts

        if term.kind is not bool:
            truth = self.combine("eq", term.expression, self.literal(term.hint or 0))
        else:
            truth = term.expression if term.hint else self.combine("sym_not", term.expression)
        earlier_parts = Facts()
        for guard in sympy.ordered(sympy.And.make_args(sympy.to_nnf(truth, simplify=False))):
            if guard == sympy.true or earlier_parts.decide(guard):
                continue
            earlier_parts.learn(guard)
            if guard not in self._recorded:
                self._recorded.add(guard)
                self.guards.append(guard)
                self._facts.learn(guard)
