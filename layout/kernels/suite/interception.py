"""See each call of a custom operator, or of a named function, just before it is made.

A torch function mode would see the operators too, but it turns off fast paths, so tests could tell.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any

import torch

from layout.kernels import origins, schemas
from layout.kernels.watcher import is_compiling

__tracebackhide__ = True

# Given a name, a function and its arguments, it gives a context in which to make the call.
Observer = Callable[[str, Any, Sequence[Any], Mapping[str, Any]], AbstractContextManager[None]]


class _Depth(threading.local):
    is_in_operator = False  # What an operator calls is checked along with it.


@contextmanager
def operators(observe: Observer) -> Iterator[None]:
    depth = _Depth()

    def intercepting(call: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def __call__(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            if depth.is_in_operator or not origins.is_custom(operator):
                return call(operator, *args, **kwargs)
            overload = schemas.overload_of(operator, args, kwargs) or operator
            with observe(schemas.operator_name(overload), overload, args, kwargs):
                depth.is_in_operator = True
                try:
                    return call(operator, *args, **kwargs)
                finally:
                    depth.is_in_operator = False

        # An operator may be called between two compiled graphs, and this must not become a third.
        hidden: Callable[..., Any] = torch._dynamo.disable(__call__)
        return hidden

    originals = {
        each: each.__call__ for each in (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
    }
    try:
        for kind, call in originals.items():
            kind.__call__ = intercepting(call)
        yield
    finally:
        for kind, call in originals.items():
            kind.__call__ = call


@contextmanager
def function(
    name: str, original: Any, observe: Observer, namespaces: Iterable[dict[str, Any]]
) -> Iterator[None]:
    """Stand in for `original` in each module that has it by any name, and in `namespaces`."""

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def observed(*args: Any, **kwargs: Any) -> AbstractContextManager[None]:
        return observe(name, original, args, kwargs)

    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(*args, **kwargs)
        with observed(*args, **kwargs):
            return original(*args, **kwargs)

    vars(stand_in)["__prepare_scriptable__"] = lambda: original
    namespaces = list(namespaces)
    _replace(original, stand_in, namespaces)
    try:
        yield
    finally:
        _replace(stand_in, original, namespaces)


def _replace(old: Any, new: Any, namespaces: list[dict[str, Any]]) -> None:
    modules = [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]
    for namespace in [*(object.__getattribute__(m, "__dict__") for m in modules), *namespaces]:
        namespace.update({key: new for key, value in list(namespace.items()) if value is old})
