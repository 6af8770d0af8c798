"""`torch.tensor`: the dtype, strides and values that an array-like becomes. This imports numpy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.abi.dtypes import DType
from layout.aten import values
from layout.errors import CheckError
from layout.rules import geometry
from layout.rules.words import INT64_MAX, INT64_MIN

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


class Contents(NamedTuple):
    array: NDArray[Any]
    """The elements, already in the form in which they are stored."""
    dtype: str
    strides: list[int] | None
    """None for contiguous ones."""


def read(data: Any, dtype: DType | None) -> Contents:
    """An array keeps its dtype and the order of its dimensions. A list is read number by number."""
    array, is_array = np.asarray(data), hasattr(data, "dtype")
    if is_array:
        _check_numeric(array.dtype)
    inferred = array.dtype if is_array else _promoted(set(_dtypes_in(data)))
    name = inferred.name if dtype is None else dtype.name
    if dtype is not None and name == "bfloat16":
        stored = _as_bfloat16(array)
    else:
        target = np.dtype(name) if dtype is None else values.numpy_dtype(dtype)
        if not is_array:
            _check_fits(array, inferred, target)
        with np.errstate(all="ignore"):  # A float that is too large becomes infinity, silently.
            stored = array.astype(target, copy=False)
    strides = [step // array.itemsize for step in array.strides]
    if not is_array or min(strides, default=0) < 0:  # Torch refuses a reversed array.
        return Contents(stored, name, None)
    return Contents(stored, name, geometry.dense_strides(array.shape, strides))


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


def _as_bfloat16(array: NDArray[Any]) -> NDArray[np.uint16]:
    """The top half of each float32, rounded to the nearest, and to even on a tie."""
    with np.errstate(all="ignore"):
        floats = array.astype(np.float32)
        bits = floats.view(np.uint32)
        rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(floats), 0x7FC0, rounded).astype(np.uint16)
