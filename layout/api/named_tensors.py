"""Collect the tensors of a module or a dict, nested ones too, under their names."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from layout.c10.handle import Handle
from layout.decode.snapshot import TensorSnapshot
from layout.sources import this_torch


@dataclass
class NamedTensors:
    tensors: dict[str, object] = field(default_factory=dict)
    unsaved: set[str] = field(default_factory=set)
    """The names of a module's tensors that a state_dict leaves out."""
    unopened: list[str] = field(default_factory=list)
    """The names of other objects, which may hold tensors too."""


def is_collection(obj: object) -> bool:
    return isinstance(obj, Mapping) or _is_module(obj)


def named_tensors(collection: object) -> NamedTensors:
    """Collect a module's or a dict's tensors, named as in a state_dict. No module's code runs."""
    found, ancestors = NamedTensors(), set()

    def visit(name: str, value: Any, is_saved: bool) -> None:
        if _is_tensor(value):
            while name in found.tensors:  # As for {"a.b": x, "a": {"b": y}}.
                name += "'"
            found.tensors[name] = value
            if not is_saved:
                found.unsaved.add(name)
        elif is_collection(value) or isinstance(value, list | tuple):
            if id(value) not in ancestors:
                ancestors.add(id(value))
                for key, member, is_persistent in _members(value):
                    visit(_path(name, key), member, is_persistent)
                ancestors.remove(id(value))
        elif _is_opaque(value) or hasattr(value, "__dict__") or isinstance(value, set | frozenset):
            found.unopened.append(name)

    visit("", collection, True)
    return found


def _members(container: Any) -> Iterator[tuple[object, object, bool]]:
    """Yield each key and value, and whether saving the container would save the value."""
    if _is_module(container):
        inside = vars(container)
        transient = inside.get("_non_persistent_buffers_set", ())
        for table in ("_parameters", "_buffers", "_modules"):
            yield from ((key, value, key not in transient) for key, value in inside[table].items())
        for key, value in inside.items():  # Such as a cache, or a quantized layer's packed weights.
            if _is_tensor(value) or _is_opaque(value):
                yield key, value, False
    else:
        items = container.items() if isinstance(container, Mapping) else enumerate(container)
        yield from ((key, value, True) for key, value in items)


def _path(parent: str, key: object) -> str:
    if isinstance(key, str) and key:
        return f"{parent}.{key}" if parent else key
    # An optimizer's own state has tensors for keys, and printing one would read its values.
    return f"{parent}[{'a tensor' if _is_tensor(key) else repr(key)}]"


def _is_tensor(obj: object) -> bool:
    is_simulated = isinstance(obj, Handle) and obj.STRUCT == "TensorImpl"
    return is_simulated or isinstance(obj, TensorSnapshot) or this_torch.is_tensor(obj)


def _is_opaque(obj: object) -> bool:
    """Whether `obj` is of a C++ class that was registered with torch, and hides its contents."""
    return type(obj) is getattr(sys.modules.get("torch"), "ScriptObject", None)


def _is_module(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch.nn"), "Module", ()))
