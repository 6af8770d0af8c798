"""Make sure that new memory never holds the right answer by luck.

An allocator hands a freed block straight back, so an output that is never written can show the
last call's result. The watcher fills what a kernel allocates from Python. This covers the rest.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import torch

BLANK = 0xFF  # Bytes of this are NaN in the floating-point dtypes, and -1 in the signed ones.


@contextmanager
def blank_memory(blank: int, blocks: Iterable[tuple[int, Any]]) -> Iterator[None]:
    """`blocks` has the size in bytes and the device of each result."""
    _overwrite_freed(blocks, blank)
    junk, zero = _allocator_switch("junk"), _allocator_switch("zero")
    before = junk.value, zero.value
    junk.value, zero.value = bool(blank), not blank
    try:
        yield
    finally:
        junk.value, zero.value = before


@cache
def _allocator_switch(filler: str) -> ctypes.c_bool:
    """A global of c10 that makes its CPU allocator fill each block. Its junk is NaN in float32."""
    with suppress(ValueError):  # Windows finds a name only in the library that defines it.
        name = f"FLAGS_caffe2_cpu_allocator_do_{filler}_fill"
        return ctypes.c_bool.in_dll(ctypes.CDLL(torch._C.__file__), name)
    return ctypes.c_bool()


def _overwrite_freed(blocks: Iterable[tuple[int, Any]], blank: int) -> None:
    """Take the blocks that an allocator would hand out next, fill them, and give them back."""
    held = []
    for nbytes, device in blocks:
        for _ in range(min(16, 1 + (1 << 20) // nbytes)):
            held.append(torch.full((nbytes,), blank, dtype=torch.uint8, device=device))
            if device.type == "cpu":  # It may have come from numpy, which has blocks of its own.
                held.append(np.full(nbytes, blank, np.uint8))
