"""Symbols that spell out each operation, as `add(x,3)`. The driver's node.h does the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from layout.c10.symbols import Symbols, Term, Value
from layout.errors import LimitExceeded
from layout.rules.words import INT64_MAX, INT64_MIN

_LONGEST = 20_000


class Spelling(NamedTuple):
    text: str
    constant: Value | None = None

    def __str__(self) -> str:
        return self.text


class SpelledSymbols(Symbols):
    """Nothing is simplified but `x - x`, so equal text means the same calls on the same nodes."""

    def apply(self, op: str, *terms: Term) -> Term:
        term = super().apply(op, *terms)
        if op == "sub" and term.kind is int and len({str(each.expression) for each in terms}) == 1:
            return self.constant(0)
        if not INT64_MIN <= (term.hint or 0) <= INT64_MAX or len(str(term.expression)) > _LONGEST:
            raise LimitExceeded("the driver's node cannot hold this")
        return term

    def opaque(self, name: str, terms: list[Term]) -> Term:
        return Term(bool, self.combine(name, *(term.expression for term in terms)), None)

    def named(self, name: str, hint: int | None) -> Spelling:
        return Spelling(name)

    def literal(self, value: Value) -> Spelling:
        return Spelling(f"{value:g}" if isinstance(value, float) else f"{value:d}", value)

    def combine(self, op: str, *operands: Spelling) -> Spelling:
        return Spelling(f"{op}({','.join(map(str, operands))})")

    def evaluate(self, expression: Spelling) -> Value | None:
        return expression.constant

    def at_hints(self, expression: Spelling) -> Value | None:
        return expression.constant

    def infer(self, term: Term, from_two_up: Sequence[Spelling] = ()) -> None:
        return None

    def record(self, term: Term) -> None:
        self.guards.append(str(term.expression))
