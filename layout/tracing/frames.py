"""Read a running function's variables without changing or keeping them."""

from __future__ import annotations

import ctypes
import inspect
import sys
from types import CodeType, FrameType
from typing import Any


def is_function(code: CodeType) -> bool:
    """Whether code is a function's: not a module's, a class's, a lambda's or a comprehension's."""
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and code.co_name[0] != "<"


def can_be_read(code: CodeType) -> bool:
    """Whether a function's variables can be read without its noticing.

    Before Python 3.13, reading a function's variables refills the dict that `locals()` gave.
    """
    return sys.version_info >= (3, 13) or not (is_function(code) and "locals" in code.co_names)


def locals_of(frame: FrameType) -> dict[str, Any]:
    """A copy of a function's variables.

    Before Python 3.13, asking for them leaves another copy in the frame. That would keep them
    alive, and after a trace function it is written back over any that a thread has changed.
    """
    if not can_be_read(frame.f_code):
        return {}
    kept, code = frame.f_locals, frame.f_code
    copy = dict(kept)
    # The three are the frame's, ours and the call's. A fourth is a debugger's.
    is_ours = type(kept) is dict and sys.getrefcount(kept) <= 3
    # Python 3.10 writes the copy back after any trace function, and deletes what is not in it.
    if is_ours and (sys.version_info >= (3, 11) or not (sys.gettrace() or frame.f_trace)):
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            kept.pop(name, None)
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)  # Writes back nothing.
    return copy
