"""Reach the tensors inside lists, tuples, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any


def leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Everything that is not a container, with the Python expression that reaches it."""
    children = _children(tree)
    if children is None:
        yield path, tree
    for step, child in children or ():
        yield from leaves(child, path + step)


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the containers, with `change` applied to each leaf."""
    children = _children(tree)
    if children is None:
        return change(tree)
    items = [mapped(child, change) for _, child in children]
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, Mapping):
        mapping = copy.copy(tree) if isinstance(tree, MutableMapping) else {}
        for key, item in zip(tree, items, strict=True):
            mapping[key] = item
        return mapping
    instance = copy.copy(tree)
    for field, item in zip(dataclasses.fields(tree), items, strict=True):
        object.__setattr__(instance, field.name, item)  # It may be frozen.
    return instance


def _children(tree: Any) -> list[tuple[str, Any]] | None:
    if isinstance(tree, list | tuple):
        return [(f"[{index}]", item) for index, item in enumerate(tree)]
    if isinstance(tree, Mapping):
        return [(f"[{key!r}]", item) for key, item in tree.items()]
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return [(f".{each.name}", getattr(tree, each.name)) for each in dataclasses.fields(tree)]
    return None
