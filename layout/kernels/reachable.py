"""Find what a call can change besides its arguments: through closures, globals and attributes."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch

_MOST_OBJECTS = 100_000
_ATOMS = {type(None), bool, int, float, complex, str, bytes}
# These have state of their own, which leads to the whole interpreter and to no tensor of the call.
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "layout", "pytest", "_pytest"}
_ENTERED = (torch.nn.Module, torch.optim.Optimizer, SimpleNamespace, functools.partial)

Named = tuple[str, Any]


class Reachable:
    """All that can be reached from `roots`, nearest first, each with an expression for it."""

    def __init__(self, roots: Iterable[Named]) -> None:
        self.found: list[Named] = []
        queue = deque(roots)
        seen: set[int] = set()
        while queue and len(seen) < _MOST_OBJECTS:
            name, value = queue.popleft()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen.add(id(value))
                self.found.append((name, value))
                queue.extend(_parts(name, value))
        self.is_complete = not queue

    def of_type(self, *kinds: type) -> list[Named]:
        return [(name, value) for name, value in self.found if is_a(value, *kinds)]


def is_a(value: Any, *kinds: type) -> bool:
    """Unlike `isinstance`, this runs no code of a proxy or a mock."""
    return issubclass(type(value), kinds)


def attributes(value: Any) -> dict[str, Any] | None:
    """The `__dict__` of an object that belongs to the user's program."""
    is_library = _is_library(type(value).__module__) and not is_a(value, *_ENTERED)
    if is_library or is_a(value, type, ModuleType, torch.Tensor, np.ndarray):
        return None
    try:
        found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return found


def variables(function: FunctionType) -> dict[str, Any]:
    """The variables of its closure, and the globals that its code names."""
    found = {}
    if not _is_library(function.__globals__.get("__name__")):
        known = function.__globals__
        found = {name: known[name] for name in _names_in(function.__code__) if name in known}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            found[name] = cell.cell_contents
    return found


def _parts(name: str, value: Any) -> Iterator[Named]:
    if is_a(value, torch.Tensor):
        with torch._C.DisableTorchFunction():
            gradient = value.grad if value.is_leaf else None
        yield f"{name}.grad", gradient
    elif is_a(value, dict):
        for key, item in list(dict.items(value)):
            if type(item) not in _ATOMS:
                yield f"{name}[{repr(key) if type(key) in _ATOMS else '...'}]", item
    elif is_a(value, list, tuple, deque):
        yield from ((f"{name}[{i}]", x) for i, x in enumerate(value) if type(x) not in _ATOMS)
    elif is_a(value, FunctionType):
        yield from _parts_of_function(value)
    elif is_a(value, MethodType):
        yield from (("self", value.__self__), (name, value.__func__))
    elif is_a(value, staticmethod, classmethod):
        yield name, value.__func__
    elif is_a(value, functools.partial):
        yield from ((name, value.func), (f"{name}.args", value.args), *value.keywords.items())
    elif is_a(value, type) and not _is_library(value.__module__):
        yield from ((f"{value.__name__}.{key}", item) for key, item in vars(value).items())
        yield from ((name, base) for base in value.__bases__)
    elif type(value).__name__ == "CustomOpDef":
        yield name, value._init_fn
    elif type(value).__name__ == "builtin_function_or_method":
        yield "self", value.__self__
    yield from _parts_of_instance(name, value)


def _parts_of_function(function: FunctionType) -> Iterator[Named]:
    for name, value in variables(function).items():
        yield name, value
        if is_a(value, ModuleType) and not _is_library(vars(value).get("__name__")):
            used = [key for key in _names_in(function.__code__) if key in vars(value)]
            yield from ((f"{name}.{key}", vars(value)[key]) for key in used)
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    yield from zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _parts_of_instance(name: str, value: Any) -> Iterator[Named]:
    own = attributes(value) or {}
    if is_a(value, torch.nn.Module):
        for table in ("_parameters", "_buffers", "_modules"):
            yield from ((f"{name}.{key}", item) for key, item in own.get(table, {}).items())
    yield from ((f"{name}.{key}", item) for key, item in list(own.items()))
    if not _is_library(type(value).__module__):
        yield name, type(value)
        for key, member in vars(type(value)).items():
            if is_a(member, MemberDescriptorType):  # One of its `__slots__`.
                with suppress(AttributeError):
                    yield f"{name}.{key}", member.__get__(value)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
