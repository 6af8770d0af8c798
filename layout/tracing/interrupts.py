"""Keep the exceptions of signal handlers for the program that they were meant for.

Python runs a handler at its next instruction, which is often in one of our callbacks. No exception
can travel from there through torch's C++, so Ctrl-C would be lost. It is raised later instead.
"""

from __future__ import annotations

import ctypes
import signal
import sys
import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from layout.tracing.dynamo import never_compiled

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SHELTERED: set[CodeType] = set()


def sheltered(function: _Function) -> _Function:
    """Mark a function that cannot pass an exception on. `raise_later` waits for it to end."""
    _SHELTERED.add(function.__code__)
    return function


def is_interrupt(error: BaseException) -> bool:
    """Whether a signal handler raised this, so that it is no fault of the code that was running."""
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    frames = traceback.walk_tb(error.__traceback__)
    return not isinstance(error, Exception) or any(frame.f_code in codes for frame, _ in frames)


@sheltered
def raise_later(error: BaseException) -> None:
    """Raise an exception in the main thread, as soon as no sheltered function is running."""
    _POSTPONED.error = error
    _POSTPONED.schedule()


class _Postponed:
    """A pending call of the interpreter. That must be a C function, so it asks for our truth."""

    error: BaseException

    def schedule(self) -> None:
        api = ctypes.pythonapi
        api.Py_AddPendingCall(api.PyObject_IsTrue, ctypes.py_object(self))

    @never_compiled
    def __bool__(self) -> bool:
        interrupted = traceback.walk_stack(sys._getframe(1))
        if any(frame.f_code in _SHELTERED for frame, _ in interrupted):
            self.schedule()
            return False
        raise vars(self).pop("error").with_traceback(None)


_POSTPONED = _Postponed()
