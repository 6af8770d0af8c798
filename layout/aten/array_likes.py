"""`torch.tensor`: the dtype, strides and values that an array-like becomes. This imports numpy."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.abi.dtypes import DType
from layout.aten import values
from layout.errors import CheckError
from layout.rules import geometry
from layout.rules.words import INT64_MAX, INT64_MIN

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_DEEPEST = 64
"""numpy refuses lists that are nested more deeply, such as one that holds itself."""


class Contents(NamedTuple):
    array: NDArray[Any]
    """The elements, already in the form in which they are stored."""
    dtype: str
    strides: list[int] | None
    """None for contiguous ones."""


def read(data: Any, dtype: DType | None, check_room: Callable[[int], None]) -> Contents:
    """An array keeps its dtype and the order of its dimensions. A list is read number by number."""
    count, first = _first_element(data)
    check_room(
        count * (dtype.itemsize if dtype else next(_dtypes_in(first), np.dtype("b")).itemsize)
    )
    array, is_array = np.asarray(data), hasattr(data, "dtype")
    if is_array:
        _check_numeric(array.dtype)
    inferred = array.dtype if is_array else _promoted(set(_dtypes_in(data)))
    name = inferred.name if dtype is None else dtype.name
    if not is_array and name != "bfloat16":
        _check_fits(array, inferred, values.numpy_dtype(name))
    stored = values.encoded(array, name)
    strides = [step // array.itemsize for step in array.strides]
    if not is_array or min(strides, default=0) < 0:  # Torch refuses a reversed array.
        return Contents(stored, name, None)
    return Contents(stored, name, geometry.dense_strides(array.shape, strides))


def number(value: Any, dtype: DType | None) -> NDArray[Any]:
    """One value, which has to fit in any `dtype`. Unlike in `torch.tensor`, a float has to too."""
    if not isinstance(value, Number | np.bool_):
        raise TypeError(
            f"a tensor takes a number or a simulated tensor, not a {type(value).__name__}; "
            "make one with sim.tensor"
        )
    if dtype is None:
        return np.asarray(value)
    plain: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, complex) and dtype.name != "bool" and "complex" not in dtype.name:
        raise CheckError(f"{plain} does not fit in {dtype.name}")
    result = values.decoded(read(plain, dtype, lambda nbytes: None).array, dtype.name)
    if cmath.isfinite(plain) and not np.isfinite(result):
        raise CheckError(f"{plain} does not fit in {dtype.name}")
    return result


def alike(element: NDArray[Any], other: Any, dtype: DType) -> tuple[NDArray[Any], NDArray[Any]]:
    """An element and a number in one dtype: the tensor's, unless the number's kind is wider."""
    given = np.asarray(other)
    if given.dtype.kind not in _KINDS:
        raise OverflowError("an integer does not fit in 64 bits")
    name = dtype.name
    if _KINDS[given.dtype.kind] > _KINDS[element.dtype.kind]:
        is_double = name == "float64"
        name = "complex128" if is_double else _PYTHON_TYPES[type(given.item())]
    left, right = (values.decoded(values.encoded(each, name), name) for each in (element, given))
    return left, right


def _first_element(data: Any) -> tuple[int, Any]:
    """How many elements there are, and the first. A broadcast array or a repeated row is cheap."""
    count = 1
    for _ in range(_DEEPEST):
        if not (isinstance(data, list | tuple | range) and data):
            break
        count, data = count * len(data), data[0]
    if hasattr(data, "dtype"):
        return count * np.asarray(data).size, data
    return (count, data) if isinstance(data, Number) else (0, ())


def _dtypes_in(data: Any) -> Iterator[np.dtype[Any]]:
    if hasattr(data, "dtype"):
        yield _check_numeric(np.asarray(data).dtype)
    elif isinstance(data, tuple(_PYTHON_TYPES)):
        yield np.dtype(next(name for kind, name in _PYTHON_TYPES.items() if isinstance(data, kind)))
    elif np.ndim(data):
        for item in data:
            yield from _dtypes_in(item)
    else:
        raise TypeError(f"a tensor holds numbers, not a {type(data).__name__}")


def _promoted(dtypes: set[np.dtype[Any]]) -> np.dtype[Any]:
    """Unlike numpy's, torch's integers never widen a float."""
    inexact = {dtype for dtype in dtypes if dtype.kind in "fc"}
    return np.result_type(*(inexact or dtypes or {np.dtype("float32")}))


def _check_numeric(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "biufc":
        raise TypeError(f"a tensor holds numbers, not {dtype.name} data")
    return dtype


def _check_fits(array: NDArray[Any], inferred: np.dtype[Any], target: np.dtype[Any]) -> None:
    """Torch checks each number of a list, though it casts an array as C would."""
    if inferred.kind == "c" and target.kind in "iuf":
        raise TypeError(f"a complex number cannot become {target.name}")
    if target.kind not in "iu" or not array.size:
        return
    least, most = (np.asarray(extreme).item() for extreme in (array.min(), array.max()))
    limits, lowest = np.iinfo(target), np.iinfo(target).min
    if inferred.kind != "f":
        if least < INT64_MIN or most > max(INT64_MAX, limits.max):
            raise OverflowError("an integer does not fit in 64 bits")
        if limits.bits < 64:  # A negative integer may wrap into a narrow unsigned type, once.
            lowest = lowest or -limits.max
    if not lowest <= least <= most <= limits.max:
        raise CheckError(f"values from {least} to {most} do not fit in {target.name}")
