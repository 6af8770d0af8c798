"""A tensor's elements, through numpy. Importing this module is what imports numpy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from layout.abi.dtypes import DType
from layout.rules.geometry import Geometry


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype.name not in np.sctypeDict:
        raise TypeError(f"numpy has no {dtype.name}")
    return np.dtype(dtype.name)


def array_over(memory: Any, view: Geometry, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The array that `view` describes, over memory that starts where the storage's data does."""
    if 0 in view.sizes:
        return np.empty(view.sizes, dtype)
    # The stride of a dimension of size 1 is never used, and may be too large for numpy.
    strides = [
        stride * dtype.itemsize if size > 1 or abs(stride) < 2**56 else 0
        for size, stride in zip(view.sizes, view.strides, strict=True)
    ]
    return np.ndarray(view.sizes, dtype, memory, view.offset * dtype.itemsize, strides)


def copy_elements(dest: Any, to: Geometry, source: Any, from_: Geometry, itemsize: int) -> None:
    """Copy between two geometries of one shape, whatever the dtype and the rank."""
    dims = [d for d, size in enumerate(to.sizes) if size != 1]  # numpy's rank limit is low.
    opaque = np.dtype(f"V{itemsize}")
    array_over(dest, to.pick(dims), opaque)[...] = array_over(source, from_.pick(dims), opaque)
