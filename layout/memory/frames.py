"""Which methods of the model are running, read off the Python stack."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FrameType
from typing import NamedTuple

from layout.memory.events import Frame

_MODEL = ("layout.c10.", "layout.aten.")
_SCAFFOLDING = ("layout.c10.handle", "layout.c10.machine")

_STORES = {dis.opmap["STORE_ATTR"], dis.opmap["STORE_SUBSCR"]}
_WRITERS = {"setattr", "write", "pack_into"}


class Method(NamedTuple):
    frame: Frame
    is_watched: bool
    """Whether it is public, documented, or may write. Looking around the rest would be a waste."""


def model_stack(
    frame: FrameType | None, leaving: Callable[..., object] | None = None, *, of_write: bool = False
) -> tuple[Frame, ...]:
    """The methods from the outermost down to `frame`, and then one that has only just returned.

    A write's stack ends at a watched method: any that is deeper may have started after the write.
    """
    stack: list[Frame] = []
    while frame:
        method = method_of(frame)
        if leaving and frame.f_globals.get("__name__") in _SCAFFOLDING:
            # The wrapper of a public method is still running, and knows the object.
            method, leaving = _methods(leaving.__module__).get(leaving.__code__), None
        if method and (stack or method.is_watched or not of_write):
            stack.append(method.frame._replace(struct=struct_of(frame)))
        frame = frame.f_back
    return tuple(reversed(stack))


def method_of(frame: FrameType) -> Method | None:
    return _methods(frame.f_globals.get("__name__")).get(frame.f_code)


def struct_of(frame: FrameType) -> str:
    return getattr(frame.f_locals.get("self", frame.f_locals.get("cls")), "STRUCT", "")


def is_public(method: str) -> bool:
    name = method.rpartition(".")[2]
    return not name.startswith("_") or name.endswith("__")


@cache
def _methods(module: str | None) -> dict[CodeType, Method]:
    """Every named function of a module of the model. Other modules have none."""
    if not (module and module.startswith(_MODEL)) or module in _SCAFFOLDING:
        return {}
    members = list(vars(sys.modules[module]).values())
    members += [each for kind in members if inspect.isclass(kind) for each in vars(kind).values()]
    functions = (inspect.unwrap(each) for each in members if inspect.isroutine(each))
    return {
        function.__code__: _method(function)
        for function in functions
        if inspect.isfunction(function) and function.__module__ == module
    }


def _method(function: Callable[..., object]) -> Method:
    frame = Frame(function.__qualname__, inspect.cleandoc(function.__doc__ or ""))
    code = function.__code__
    may_write = _STORES.intersection(code.co_code[::2]) or _WRITERS.intersection(code.co_names)
    return Method(frame, bool(frame.doc or may_write or is_public(frame.method)))
