"""Make sure that new memory never holds the right answer by luck.

An allocator hands a freed block straight back, so an output that is never written can show the
last call's result. The watcher fills what a kernel allocates from Python, and in a child process
our allocator fills what it allocates from C++. This covers the rest.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

BLANK = 0xFF  # Bytes of this are NaN in the floating-point dtypes, and -1 in the signed ones.


@contextmanager
def blank_memory(blank: int, blocks: Iterable[tuple[int, Any]], is_guarded: bool) -> Iterator[None]:
    """`blocks` has the bytes and the device of each result. `is_guarded`: our allocator is in."""
    _overwrite_freed(blocks, blank, is_guarded)
    junk, zero = _allocator_switch("junk"), _allocator_switch("zero")
    if is_guarded or junk is None or zero is None:
        yield
        return
    before = junk.value, zero.value
    junk.value, zero.value = bool(blank), not blank
    try:
        yield
    finally:
        junk.value, zero.value = before


def can_fill_new_memory() -> bool:
    return _allocator_switch("junk") is not None


@cache
def _allocator_switch(filler: str) -> ctypes.c_bool | None:
    """A global of c10 that makes its CPU allocator fill each block. Its junk is NaN in float32."""
    library, name = Path(torch._C.__file__), f"FLAGS_caffe2_cpu_allocator_do_{filler}_fill"
    if sys.platform == "win32":  # It finds a name only in the library that defines it.
        library, name = library.parent / "lib" / "c10.dll", f"?{name}@@3_NA"
    with suppress(OSError, ValueError):
        return ctypes.c_bool.in_dll(ctypes.CDLL(str(library)), name)
    return None


def _overwrite_freed(blocks: Iterable[tuple[int, Any]], blank: int, is_guarded: bool) -> None:
    """Take the blocks that an allocator would hand out next, fill them, and give them back."""
    held = []
    for nbytes, device in blocks:
        for _ in range(min(16, 1 + (1 << 20) // nbytes)):
            if not is_guarded:
                held.append(torch.full((nbytes,), blank, dtype=torch.uint8, device=device))
            if device.type == "cpu":  # It may have come from numpy, which has blocks of its own.
                held.append(np.full(nbytes, blank, np.uint8))
