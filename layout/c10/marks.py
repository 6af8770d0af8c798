"""The marks that say which C++ function a method mirrors, and why it takes each step.

    @public("SizesAndStrides::resize", "Changes the rank.", write="The rank is set last.")

`{0}` in a name stands for the object's class. A sentence after the name says what the whole call
does, and has to be true of every call. Each keyword is an event's `op`, and gives the reason for
such steps of this function alone: those of a marked function that it calls have their own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from layout.memory.events import Frame

_Method = TypeVar("_Method", bound=Callable[..., Any])


def public(name: str, does: str = "", /, **reasons: str) -> Callable[[_Method], _Method]:
    """A method that users call. It runs as a C++ scope: its temporaries end when it returns."""

    def mark(method: _Method) -> _Method:
        frame = Frame(method.__qualname__, does, cpp=name, reasons=tuple(reasons.items()))

        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            machine = args[0].machine
            if machine.in_call:
                return machine.scope(frame, method, args, kwargs)
            if machine.collected:
                machine.drain()
            args[0].check()
            caller = sys._getframe(1)
            origin = frame.method, caller.f_code.co_filename, caller.f_lineno
            return machine.call(origin, frame, method, args, kwargs)

        vars(call)["is_public"] = True
        call.__doc__ = method.__doc__ or does
        return cast(_Method, call)

    return mark


def internal(name: str, /, **reasons: str) -> Callable[[_Method], _Method]:
    """A C++ function that only the model calls. Its first argument is a handle or the machine."""
    return _traced(0, name, "", reasons)


def constructor(name: str, /, **reasons: str) -> Callable[[_Method], _Method]:
    """The same, for a classmethod, where that argument comes after the class."""
    return _traced(1, name, "", reasons)


def branch(name: str = "", /, **reasons: str) -> Callable[[_Method], _Method]:
    """One stretch of the calling function, which has reasons of its own."""
    return _traced(0, "", name, reasons)


def _traced(
    position: int, cpp: str, branch: str, reasons: dict[str, str]
) -> Callable[[_Method], _Method]:
    def mark(method: _Method) -> _Method:
        frame = Frame(method.__qualname__, "", "", cpp, branch, tuple(reasons.items()))

        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            observer = args[position].heap.observer
            if not observer:
                return method(*args, **kwargs)
            observer.enter(frame, args[0])
            try:
                return method(*args, **kwargs)
            finally:
                observer.leave()

        return cast(_Method, call)

    return mark
