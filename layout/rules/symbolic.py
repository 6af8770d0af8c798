"""How one rule serves both plain and symbolic numbers. The first names here are upstream's.

Wherever a rule says `int`, it may be given a `layout.c10.python_sym_int.SymbolicInt`. Comparing one
gives a bool if the guards so far settle it, and otherwise a SymbolicBool. An `if` on that records a
guard, or fails for want of a hint. These functions are the other ways to branch on it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from layout.rules.words import INT64_MAX, signed

Truth = Any
"""A bool or a SymbolicBool. Combine them with `&` and `|`, because `and` and `or` would guard."""


def statically_known_true(truth: Truth) -> bool:
    return truth is True


def guard_or_false(truth: Truth) -> bool:
    """Guard if there is a hint. With none, take the branch for false."""
    return truth if type(truth) is bool else bool(truth.guard_or_false())


def expect_true(truth: Truth) -> bool:
    """For a check whose failure is an error. With no hint, assume that it passes, and guard."""
    return truth if type(truth) is bool else bool(truth.expect_true())


def sym_min(a: int, b: int) -> int:
    """The smaller number, with no guard."""
    in_order: Truth = a <= b
    if type(in_order) is bool:
        return a if in_order else b
    return b if statically_known_true(b <= a) else cast(int, in_order.operate("sym_min", a, b))


def sym_max(a: int, b: int) -> int:
    """The larger number, with no guard."""
    in_order: Truth = a <= b
    if type(in_order) is bool:
        return b if in_order else a
    return a if statically_known_true(b <= a) else cast(int, in_order.operate("sym_max", a, b))


def is_usual(truth: Truth) -> bool:
    """Guard that this holds, but only if it does whenever the symbols are 2 or more."""
    return truth if type(truth) is bool else bool(truth.guard_if_usual())


def is_special_case(truth: Truth) -> bool:
    """For a branch that only chooses among strides that reach the same elements.

    A yes is guarded. A no is right either way, so it gets a guard only if that is a usual one.
    """
    return truth if type(truth) is bool else bool(truth.is_special_case())


def holds_at_hints(truth: Truth) -> bool:
    """For a branch that is right either way, whatever the symbols are. It needs no guard."""
    return truth if type(truth) is bool else bool(truth.term.hint)


def wrapped(number: int) -> int:
    """A plain number as an int64_t holds it. Symbolic arithmetic has no overflow."""
    return signed(number) if type(number) is int and abs(number) > INT64_MAX else number


def any_symbolic(numbers: Iterable[Any]) -> bool:
    return not {int}.issuperset(map(type, numbers))


def least_plain(numbers: Iterable[Any]) -> int:
    """The least of the plain numbers, or 0 if that is less."""
    return min([0, *[number for number in numbers if type(number) is int]])
