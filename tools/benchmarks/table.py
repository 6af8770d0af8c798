"""`layout.table`, against building the same columns from torch's Python accessors."""

from __future__ import annotations

from time import process_time
from typing import Any

import numpy as np
import torch

import layout

_SHAPES = ((8,), (2, 3), (2, 3, 4), (2, 3, 4, 5))
_DTYPES = (torch.float32, torch.bfloat16, torch.int64)


def measure(count: int = 100_000) -> tuple[float, float]:
    """Our CPU seconds and the baseline's, each the best of three, on `count` mixed tensors."""
    tensors = [
        torch.empty(_SHAPES[i % len(_SHAPES)], dtype=_DTYPES[i % len(_DTYPES)]).transpose(0, -1)
        for i in range(count)
    ]
    ours, theirs = layout.table(tensors), from_accessors(tensors)
    if differing := [name for name in ours if not np.array_equal(ours[name], theirs[name])]:
        raise AssertionError(f"the two tables differ in {', '.join(differing)}")
    return _seconds(layout.table, tensors), _seconds(from_accessors, tensors)


def from_accessors(tensors: list[Any]) -> dict[str, Any]:
    """The same table from torch, in a pass for each column, which is quicker than row by row."""
    storages = [tensor.untyped_storage() for tensor in tensors]
    ndim = np.array([tensor.dim() for tensor in tensors])
    used = np.arange(ndim.max()) < ndim[:, None]
    sizes, strides = np.full((2, *used.shape), -1)
    sizes[used] = [size for tensor in tensors for size in tensor.shape]
    strides[used] = [stride for tensor in tensors for stride in tensor.stride()]
    names = {dtype: str(dtype).removeprefix("torch.") for dtype in _DTYPES}
    return {
        "address": np.array([tensor._cdata for tensor in tensors], np.uint64),
        "ndim": ndim,
        "numel": np.array([tensor.numel() for tensor in tensors]),
        "storage_offset": np.array([tensor.storage_offset() for tensor in tensors]),
        "dtype": np.array([names[tensor.dtype] for tensor in tensors]),
        "is_contiguous": np.array([tensor.is_contiguous() for tensor in tensors]),
        "data_ptr": np.array([tensor.data_ptr() for tensor in tensors], np.uint64),
        "storage": np.array([storage._cdata for storage in storages], np.uint64),
        "nbytes": np.array([storage.nbytes() for storage in storages]),
        "sizes": sizes,
        "strides": strides,
    }


def _seconds(build: Any, tensors: list[Any]) -> float:
    def once() -> float:
        start = process_time()
        build(tensors)
        return process_time() - start

    return min(once() for _ in range(3))
