"""What follows from the guards so far. This is the part of PyTorch's ShapeEnv that reasons.

Every comparison of integers is turned into one question: is this polynomial at least zero? Its
variables are symbols, and whatever is not arithmetic, such as `Max(1, n)`. Each has a range.
An answer is always right, but many a true condition gets none.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import Any

import sympy

Range = tuple[Any, Any]
"""The least and the greatest value. Either may be infinite."""

_ANY: Range = (-sympy.oo, sympy.oo)
_MOST_TERMS = 300
"""Nothing is multiplied out to more terms than this."""
_MOST_SPLITS = 3
"""How many of a polynomial's Mins and Maxes are taken apart, case by case."""
_MOST_RELATIONS = 12
"""How many of the latest facts that relate several variables are tried for one question."""

_Remainder = sympy.Function("remainder", integer=True)
"""sympy's own Mod rewrites itself as it sees fit, and this must keep its arguments."""


class Facts:
    def __init__(self) -> None:
        self._ranges: dict[Any, Range] = {}
        self._at_least_zero: list[Any] = []
        self._not_zero: set[Any] = set()
        self._true: set[Any] = set()

    def also(self, conditions: Iterable[Any]) -> Facts:
        """These facts, with some more. One that contradicts them is left out."""
        more = Facts()
        vars(more).update({name: held.copy() for name, held in vars(self).items()})
        for condition in conditions:
            if more.decide(condition) is None:
                more.learn(condition)
        return more

    def learn(self, condition: Any) -> None:
        self._true.add(condition)
        if (polynomial := _compared_with_zero(condition)) is None:
            return
        if isinstance(condition, sympy.Ne):
            self._not_zero.add(polynomial)
        elif isinstance(condition, sympy.Eq):
            self._learn_at_least_zero(polynomial)
            self._learn_at_least_zero(-polynomial)
        else:
            self._learn_at_least_zero(polynomial)
        for each in [each for each in self._not_zero if each.has(*polynomial.free_symbols)]:
            for signed in (each, -each):  # What is at least 0, and is not 0, is at least 1.
                if self._is_at_least_zero(signed):
                    self._learn_at_least_zero(signed - 1)
                    self._not_zero.discard(each)

    def decide(self, condition: Any) -> bool | None:
        """True or false if the facts settle the condition, and otherwise None."""
        if condition in self._true or sympy.Not(condition) in self._true:
            return condition in self._true
        if isinstance(condition, sympy.Not):
            answer = self.decide(condition.args[0])
            return None if answer is None else not answer
        if isinstance(condition, sympy.And | sympy.Or):
            answers, decisive = set(map(self.decide, condition.args)), condition.func is sympy.Or
            return decisive if decisive in answers else None if None in answers else not decisive
        if (polynomial := _compared_with_zero(condition)) is None:
            return None
        if (simpler := self._with_values(condition)) != condition:
            answer = bool(simpler) if simpler.is_Atom else self.decide(simpler)
            if answer is not None:
                return answer
        if isinstance(condition, sympy.Eq | sympy.Ne):
            is_zero = self._is_zero(polynomial)
            return None if is_zero is None else is_zero == isinstance(condition, sympy.Eq)
        if self._is_at_least_zero(polynomial):
            return True
        return False if self._is_at_least_zero(-polynomial - 1) else None

    def only_value(self, expression: Any) -> int | None:
        """The value of an integer expression, if the facts leave it just one."""
        polynomial = _polynomial(self._with_values(expression))
        least, most = _ANY if polynomial is None else self._range(polynomial)
        return int(least) if least == most else None

    def _with_values(self, expression: Any) -> Any:
        """The expression, with each symbol that has only one value left replaced by it."""
        ranges = {symbol: self._range(symbol) for symbol in expression.free_symbols}
        values = {symbol: low for symbol, (low, high) in ranges.items() if low == high}
        divisors = [part.args[1] for part in expression.atoms(sympy.Mod)]
        divisors += [part.base for part in expression.atoms(sympy.Pow) if part.exp.is_negative]
        divisors.sort(key=sympy.count_ops)  # One may be inside another.
        if any(divisor.xreplace(values) == 0 for divisor in divisors):
            return expression
        return expression.xreplace(values)

    def _learn_at_least_zero(self, polynomial: Any) -> None:
        constant, rest = _lowest_terms(polynomial).as_coeff_Add()
        if _is_variable(rest):
            least, most = self._range(rest)
            self._ranges[rest] = max(least, -constant), most
        elif _is_variable(-rest):
            least, most = self._range(-rest)
            self._ranges[-rest] = least, min(most, constant)
        elif rest != 0:
            self._at_least_zero.append(rest + constant)

    def _is_zero(self, polynomial: Any) -> bool | None:
        sides = polynomial, -polynomial
        if any(side in self._not_zero or self._is_at_least_zero(side - 1) for side in sides):
            return False
        return all(map(self._is_at_least_zero, sides)) or None

    def _is_at_least_zero(self, polynomial: Any, splits: int = _MOST_SPLITS) -> bool:
        """False says only that no proof was found."""
        polynomial = _lowest_terms(polynomial)
        if self._least(polynomial) >= 0:
            return True
        symbols = polynomial.free_symbols
        related = [fact for fact in self._at_least_zero if fact.free_symbols & symbols]
        if any(self._least(polynomial - fact) >= 0 for fact in related[-_MOST_RELATIONS:]):
            return True
        extremes = [each for each in _variables(polynomial) if each.func in (sympy.Min, sympy.Max)]
        if not (splits and extremes):
            return False
        extreme = max(extremes, key=sympy.default_sort_key)
        slope = polynomial.coeff(extreme)
        rest = _multiplied_out(polynomial - slope * extreme)
        if extreme in _variables(rest):  # It is there as a square.
            return False
        proofs = (
            self._is_at_least_zero(_multiplied_out(rest + slope * _polynomial(case)), splits - 1)
            for case in extreme.args
        )
        # A Max is at least each of its arguments. So where more is better, one proof will do.
        more_is_better = self._least(slope if extreme.func is sympy.Max else -slope) >= 0
        return any(proofs) if more_is_better else all(proofs)

    def _least(self, polynomial: Any) -> Any:
        """A lower bound. Counting each variable from its own least value shows that n·m ≥ m."""
        least = self._range(polynomial)[0]
        if least >= 0 or all(_is_variable(term) for term in _terms(polynomial)):
            return least
        ranges = {each: self._range(each) for each in _variables(polynomial)}
        starts = {each: low for each, (low, _) in ranges.items() if low.is_finite}
        shifted = Facts()
        shifted._ranges = {
            each: (low - starts.get(each, 0), high - starts.get(each, 0))
            for each, (low, high) in ranges.items()
        }
        moved = polynomial.xreplace({each: each + starts.get(each, 0) for each in ranges})
        return max(least, shifted._range(_multiplied_out(moved))[0])

    def _range(self, part: Any) -> Range:
        if part.is_Number:
            return part, part
        if part in self._ranges:
            return self._ranges[part]
        if part.is_Symbol:
            return (sympy.S.One, sympy.oo) if part.is_positive else _ANY
        if part.func is sympy.floor:
            return self._quotient_range(*map(_polynomial, part.args[0].as_numer_denom()))
        if part.func in (sympy.Min, sympy.Max):
            pick = min if part.func is sympy.Min else max
            lows, highs = zip(*(self._range(_polynomial(each)) for each in part.args), strict=True)
            return pick(lows), pick(highs)
        ranges = [self._range(each) for each in part.args]
        if part.is_Add:
            return sum(low for low, _ in ranges), sum(high for _, high in ranges)
        if part.is_Mul:
            return reduce(_product_range, ranges)
        if part.is_Pow and ranges[0][0] >= 0:
            return ranges[0][0] ** part.exp, ranges[0][1] ** part.exp
        if part.func is _Remainder and ranges[1][0] > 0:
            return sympy.S.Zero, ranges[1][1] - 1
        return _ANY

    def _quotient_range(self, dividend: Any, divisor: Any) -> Range:
        if self._least(dividend) < 0 or self._least(divisor) < 1:
            return _ANY
        times = dividend.as_coeff_Add()[1] / divisor
        if times.is_Integer:  # As in (3·n - 1) // n, which is how many chunks of n there are.
            for quotient in (times - 1, times):
                left = dividend - quotient * divisor
                if min(self._least(left), self._least(divisor - 1 - left)) >= 0:
                    return quotient, quotient
        least = sympy.S.One if self._least(dividend - divisor) >= 0 else sympy.S.Zero
        return least, self._range(dividend)[1]


def _product_range(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else sympy.S.Zero for x in a for y in b]  # Here 0 · ∞ is 0.
    return min(corners), max(corners)


# Expressions as polynomials


def _compared_with_zero(condition: Any) -> Any:
    """The polynomial that a comparison says is `== 0`, `!= 0` or `>= 0`. None for anything else."""
    if not condition.is_Relational:
        return None
    difference = _polynomial(condition.lhs - condition.rhs)
    if difference is None:
        return None
    if condition.rel_op in ("<", "<="):
        difference = -difference
    if condition.rel_op in ("<", ">"):
        return difference - 1
    return difference.primitive()[1] if condition.rel_op in ("==", "!=") else difference


@lru_cache(maxsize=4096)
def _polynomial(expression: Any) -> Any:
    """An integer expression, multiplied out. None if it may not be an integer.

    `floor(n/2)` becomes `(n - remainder(n, 2))/2`, which ties it to both `n` and `n % 2`.
    """
    if expression.is_Symbol or expression.is_Integer:
        return expression
    is_division = expression.func is sympy.floor
    arguments = expression.args[0].as_numer_denom() if is_division else expression.args
    parts = [_polynomial(each) for each in arguments]
    if not parts or None in parts or (expression.is_Pow and not expression.exp.is_nonnegative):
        return None
    if is_division and parts[1].is_Integer:
        return _multiplied_out((parts[0] - _Remainder(*parts)) / parts[1])
    if expression.func is sympy.Mod:
        return _Remainder(*parts)
    return expression if _is_variable(expression) else _multiplied_out(expression.func(*parts))


def _multiplied_out(expression: Any) -> Any:
    if _term_count(expression) > _MOST_TERMS:
        return expression
    # sympy would multiply out the arguments of the variables too, and so make other variables.
    names = {each: sympy.Dummy() for each in _variables(expression) if each.args}
    expanded = sympy.expand_mul(sympy.expand_multinomial(expression.xreplace(names)))
    return expanded.xreplace({name: each for each, name in names.items()})


def _lowest_terms(polynomial: Any) -> Any:
    """A simpler polynomial that is at least 0 just when this is. So `2·n - 3` gives `n - 2`."""
    constant, rest = polynomial.as_coeff_Add()
    factor, rest = rest.primitive()
    return rest + sympy.floor(constant / factor) if rest else constant


def _term_count(expression: Any) -> int:
    if expression.is_Pow:
        return int(min(_term_count(expression.base) ** int(expression.exp), _MOST_TERMS + 1))
    if _is_variable(expression) or expression.is_Number:
        return 1
    counts = map(_term_count, expression.args)
    return sum(counts) if expression.is_Add else math.prod(counts)


def _is_variable(part: Any) -> bool:
    return not (part.is_Number or part.is_Add or part.is_Mul or part.is_Pow)


def _terms(polynomial: Any) -> Iterator[Any]:
    """Each term that is not a constant, without its coefficient."""
    terms = sympy.Add.make_args(polynomial)
    return (term.as_coeff_Mul()[1] for term in terms if not term.is_Number)


def _variables(polynomial: Any) -> set[Any]:
    if _is_variable(polynomial):
        return {polynomial}
    return {each for part in polynomial.args for each in _variables(part)}
