"""A tensor's elements, through numpy. Importing this module is what imports numpy."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.abi.dtypes import DType
from layout.errors import CheckError
from layout.rules.bfloat16 import from_bfloat16
from layout.rules.geometry import Geometry

Array = NDArray[Any]


class Stored(NamedTuple):
    """Elements as they lie in memory. It starts where the storage's data does."""

    memory: Any
    view: Geometry
    dtype: DType
    is_conj: bool
    is_neg: bool

    def array(self, dtype: np.dtype[Any] | None = None) -> Array:
        """A window on the bytes."""
        (sizes, strides, offset), dtype = self.view, dtype or _holder(self.dtype.name)
        if 0 in sizes:
            return np.empty(sizes, dtype)
        # The stride of a dimension of size 1 is never used, and may be too large for numpy.
        steps = [
            stride * dtype.itemsize if size > 1 or abs(stride) < 2**56 else 0
            for size, stride in zip(sizes, strides, strict=True)
        ]
        return np.ndarray(sizes, dtype, self.memory, offset * dtype.itemsize, steps)

    def squeezed(self) -> Stored:
        """Without dimensions of size 1, since numpy's limit on rank is low."""
        dims = [d for d, size in enumerate(self.view.sizes) if size != 1]
        return self._replace(view=self.view.pick(dims))

    def read(self, index: Any = ...) -> Array:
        """The values, as the tensor shows them."""
        return self._lazily(decoded(self.array()[index], self.dtype.name))

    def write(self, values: Array) -> None:
        name = self.dtype.name
        if self.is_conj or self.is_neg:
            values = self._lazily(decoded(encoded(values, name), name))
        self.array()[...] = encoded(values, name)

    def assign(self, source: Stored) -> None:
        """Copy from a view of the same shape. Within one dtype the bytes go as they are."""
        if (self.dtype, self.is_conj, self.is_neg) == (source.dtype, source.is_conj, source.is_neg):
            self._opaque()[...] = source._opaque()
        else:
            self.squeezed().write(source.squeezed().read())

    def assign_in_any_order(self, source: Stored) -> None:
        """The same, where elements may overlap in ways that torch does not notice.

        The order of its loops then decides the result, unless every order gives the same one.
        """
        before, snapshot = bytes(self.memory), source._replace(memory=bytes(source.memory))
        self.assign(snapshot)
        sizes = self.view.sizes
        apart = Geometry(sizes, [math.prod(sizes[d + 1 :]) for d in range(len(sizes))], 0)
        due = self._replace(memory=bytearray(math.prod(sizes) * self.dtype.itemsize), view=apart)
        due.assign(snapshot)
        if self._opaque().tobytes() != due.memory or (source._opaque() != snapshot._opaque()).any():
            self.memory[:] = before
            raise CheckError(
                "these elements overlap, so the result would depend on the order of the writes. "
                "Torch does not notice; clone() the tensor that overlaps first"
            )

    def _opaque(self) -> Array:
        return self.squeezed().array(np.dtype(f"V{self.dtype.itemsize}"))

    def _lazily(self, values: Array) -> Array:
        values = np.conj(values) if self.is_conj else values
        return np.asarray(-values if self.is_neg else values)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        raise TypeError(f"numpy has no {name}")
    return np.dtype(name)


def encoded(values: Array, name: str) -> Array:
    """Values in the form in which a dtype stores them, converted as C would."""
    holder = _holder(name)
    if values.dtype.kind == "c" and holder.kind not in "cb":
        values = values.real
    with np.errstate(all="ignore"):  # A float that is too large becomes infinity, silently.
        if name == "bfloat16":  # The top half of a float32, rounded to even on a tie.
            floats = values.astype(np.float32)
            bits = floats.view(np.uint32)
            rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
            return np.where(np.isnan(floats), 0x7FC0, rounded).astype(holder)
        if name in _BY_WAY_OF and values.dtype != holder:
            values = values.astype(_BY_WAY_OF[name])
        return values.astype(holder, copy=False)


def decoded(stored: Array, name: str) -> Array:
    return from_bfloat16(stored) if name == "bfloat16" else stored


_BY_WAY_OF = {"float16": "float32", "uint8": "int64"}
"""Torch converts to these dtypes in two steps, which can round or wrap differently from one."""


def _holder(name: str) -> np.dtype[Any]:
    return numpy_dtype("uint16" if name == "bfloat16" else name)
