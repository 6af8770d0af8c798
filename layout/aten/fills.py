"""The values with which factories fill a new tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

from layout.aten.base import TensorBase
from layout.c10.marks import branch
from layout.c10.python_sym_int import SymbolicInt
from layout.errors import CheckError
from layout.rules.arguments import int64, sym_int64
from layout.rules.symbolic import expect_true, guard_or_false

_Tensor = TypeVar("_Tensor", bound=TensorBase)

_WRITTEN = "The values are written into the storage's data."


@branch(write=_WRITTEN)
def filled(tensor: _Tensor, values: Callable[[Any, int], Any]) -> _Tensor:
    """Write a new tensor's values, which leaves it at version 0.

    `values` gets numpy and the number of elements, and gives that many values, or just one. A new
    tensor has no gaps, so they go straight into memory.
    """
    if tensor.has_values() and (count := tensor.numel()):
        import numpy

        flat = tensor.geometry()._replace(sizes=[count], strides=[1])
        tensor.stored(flat).write(numpy.asarray(values(numpy, count)))
    return tensor


@branch(write=_WRITTEN)
def with_zeros(tensor: _Tensor) -> _Tensor:
    """Write zeros. In every dtype that is all zero bits, so this needs no numpy."""
    if tensor.has_values() and (memory := tensor.memory()):
        memory[:] = bytes(len(memory))
    return tensor


def with_number(tensor: _Tensor, value: Any) -> _Tensor:
    from layout.aten import array_likes

    number = array_likes.number(value, tensor.data_type())
    return filled(tensor, lambda np, count: number)


def with_random(tensor: _Tensor, normal: bool) -> _Tensor:
    """Write random values. The block's serial number is the seed, so they repeat on every run."""
    name = tensor.data_type().name
    if "float" not in name and "complex" not in name:
        raise CheckError(f"random values are floating-point numbers, which {name} does not hold")

    def values(np: Any, count: int) -> Any:
        source, parts = np.random.default_rng(tensor.block.serial), 2 if "complex" in name else 1
        if normal:
            numbers = source.normal(scale=parts**-0.5, size=count * parts)
        else:  # A narrow dtype must not round one up to 1.
            margin = 2**-24 + (2**-8 if "16" in name else 0)
            numbers = np.minimum(source.random(count * parts), 1 - margin)
        return numbers.view(complex) if parts == 2 else numbers

    return filled(tensor, values)


def with_range(tensor: _Tensor, start: Any, step: Any) -> _Tensor:
    """Write evenly spaced values. If there is data to write to, symbolic bounds are guarded."""

    def values(np: Any, count: int) -> Any:
        first, gap = (
            int(each) if isinstance(each, SymbolicInt) else each for each in (start, step)
        )
        return first + gap * np.arange(count, dtype="int64")

    return filled(tensor, values)


def range_of(start: Any, end: Any, step: Any, dtype: Any) -> tuple[int, str]:
    """How many elements `arange` has, and their dtype."""
    bounds = start, end, step
    if any(isinstance(each, SymbolicInt) for each in bounds):
        return _symbolic_count(*map(sym_int64, bounds)), dtype or "int64"
    if not all(isinstance(each, Real) for each in bounds):
        raise TypeError("arange takes real numbers")
    if not (step and all(map(math.isfinite, bounds))) or (end - start) * step < 0:
        raise CheckError(f"steps of {step} do not lead from {start} to {end}")
    if dtype == "bool" or "complex" in (dtype or ""):
        raise CheckError(f"arange cannot count in {dtype}")
    if all(isinstance(each, Integral) for each in bounds):
        return -((int64(start) - int64(end)) // int64(step)), dtype or "int64"
    if "int" in (dtype or "") and any(each % 1 for each in bounds):
        raise ValueError("releases differ on how integers count by fractions; use .to(dtype) after")
    return math.ceil((end - start) / step), dtype or "float32"


def _symbolic_count(start: int, end: int, step: int) -> int:
    distance, stride = (start - end, -step) if guard_or_false(step < 0) else (end - start, step)
    if not (expect_true(stride > 0) and expect_true(distance >= 0)):
        raise CheckError(f"steps of {step} do not lead from {start} to {end}")
    return (distance + stride - 1) // stride


def dtype_of(value: Any) -> str:
    kinds = {bool: "bool", Integral: "int64", Real: "float32"}
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "complex64")
