"""Python values as C++ arguments. Checking them first means that a bad one changes nothing."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sized
from itertools import islice
from typing import Any

from layout.errors import CheckError, IndexCheckError, LimitExceeded, undefined
from layout.rules.words import INT64_MAX, INT64_MIN, UINT64_MAX

MAX_RANK = 65_536


def _show(number: int) -> str:
    return str(number) if number.bit_length() < 200 else f"a {number.bit_length()}-bit number"


def _plain(value: Any) -> int:
    if hasattr(type(value), "guard_int"):
        raise TypeError("this needs a plain integer, not a SymInt; int(n) gives one, and guards")
    return operator.index(value)


def int64(value: Any) -> int:
    number = value if type(value) is int else _plain(value)
    if not INT64_MIN <= number <= INT64_MAX:
        raise undefined(OverflowError(f"{_show(number)} does not fit in a signed 64-bit integer"))
    return number


def integer(value: Any) -> Any:
    """A plain integer of any size, or a SymInt in the form that the rules compute with."""
    if type(value) is int:
        return value
    return value.to_python() if hasattr(type(value), "to_python") else operator.index(value)


def sym_int64(value: Any) -> Any:
    """An argument that torch declares as a SymInt."""
    if type(value) is int and INT64_MIN <= value <= INT64_MAX:
        return value
    number = integer(value)
    return int64(number) if type(number) is int else number


def specialized(value: Any) -> int:
    """An argument that torch declares as an int. A SymInt is guarded to be its hint."""
    return int64(value if type(value) is int else operator.index(integer(value)))


def size_t(value: Any) -> int:
    number = _plain(value)
    if number < 0:
        raise undefined(ValueError(f"expected a number that is not negative, not {_show(number)}"))
    if number > UINT64_MAX:
        raise undefined(OverflowError(f"{_show(number)} does not fit in 64 bits"))
    return number


def rank(value: Any) -> int:
    number = value if type(value) is int else _plain(value)
    if 0 <= number <= MAX_RANK:
        return number
    if number < 0:
        raise undefined(ValueError(f"a rank cannot be negative, as {_show(number)} is"))
    raise LimitExceeded(f"a simulator refuses a rank above {MAX_RANK:,}")


def per_dimension(values: Iterable[Any]) -> list[Any]:
    """A list with an item for each dimension. An endless iterable is refused like a long one."""
    if isinstance(values, (tuple, list)) and len(values) <= MAX_RANK:
        return list(values)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"expected a sequence of integers, not {type(values).__name__}")
    items = list(islice(values, MAX_RANK + 1))
    rank(len(items))
    return items


def int64s(values: Iterable[Any]) -> list[int]:
    return [int64(value) for value in per_dimension(values)]


def sym_int64s(values: Iterable[Any]) -> list[int]:
    return [sym_int64(value) for value in per_dimension(values)]


def is_sequence(value: Any) -> bool:
    """Whether this is several numbers. An array or a tensor with no dimensions is just one."""
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def dtype_name(value: Any) -> str:
    """The dtype of an array, or of a real or a simulated tensor. It is empty for anything else."""
    return str(getattr(value, "dtype", "")).removeprefix("torch.")


def spread(args: tuple[Any, ...], keyword: Iterable[int] | None) -> list[int]:
    """The numbers of a call. Torch takes `view(2, 3)`, `view((2, 3))` and `view(size=...)`."""
    if (keyword is None) == (not args):
        raise TypeError("give the sizes or dimensions once: by position, or by keyword")
    if len(args) == 1 and is_sequence(args[0]):
        keyword = args[0]
    return sym_int64s(args if keyword is None else keyword)


def same_rank(sizes: Sized, strides: Sized) -> None:
    if len(sizes) != len(strides):
        raise CheckError(f"{len(sizes)} sizes were given with {len(strides)} strides")


def wrap_dim(dim: Any, ndim: int, *, scalar_has_one: bool = True) -> int:
    """A dimension counted from the front, given one counted from either end."""
    dim = specialized(dim)
    if ndim == 0 and not scalar_has_one:
        raise IndexCheckError(f"dimension {dim} was given, but the tensor has no dimensions")
    ndim = max(ndim, 1)
    if not -ndim <= dim < ndim:
        raise IndexCheckError(f"dimension {dim} is outside the range [{-ndim}, {ndim - 1}]")
    return int(dim % ndim)
