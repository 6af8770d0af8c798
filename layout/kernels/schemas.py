"""What a custom operator's schema promises: the names of its arguments, and which it writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from layout.kernels import trees
from layout.kernels.slots import is_movable, placement_of, resolved, stored
from layout.kernels.tolerance import are_equal


def operator_name(operator: Any) -> str:
    return str(operator).removesuffix(".default").replace(".", "::", 1)


def overload_of(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The overload that this call reaches, or None if `operator` is none or the call fits none."""
    if not isinstance(operator, torch._ops.OpOverloadPacket):
        return operator if isinstance(operator, torch._ops.OpOverload) else None
    if len(names := operator.overloads()) == 1:
        return getattr(operator, names[0])
    try:
        name = torch._C._jit_resolve_packet(operator._qualified_op_name, *args, **kwargs)
    except (RuntimeError, AttributeError):
        return None
    return getattr(operator, name)


class Promises:
    """One call of a custom operator, from before it is made."""

    def __init__(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        tensors = list(_tensors(overload_of(operator, args, kwargs), args, kwargs))
        self.mutated = {address_of(tensor) for _, tensor, is_written in tensors if is_written}
        self._read_only = [
            (name, tensor, _contents(tensor).clone())
            for name, tensor, _ in tensors
            if address_of(tensor) not in self.mutated
        ]

    def broken(self) -> Iterator[tuple[str, Any]]:
        """After the call: each read-only tensor that has changed, with its name in the schema."""
        for name, tensor, before in self._read_only:
            if not are_equal(_contents(tensor), before):
                yield name, tensor


def address_of(tensor: Any) -> int:
    """Equal for the views of one storage."""
    return int(tensor.untyped_storage().data_ptr())


def _tensors(
    overload: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[tuple[str, Any, bool]]:
    """Each dense tensor of a call: its name, itself, and whether the schema lets it be written."""
    for index, parameter in enumerate(overload._schema.arguments if overload else ()):
        value = args[index] if index < len(args) else kwargs.get(parameter.name)
        is_written = bool(parameter.alias_info and parameter.alias_info.is_write)
        for name, leaf in trees.leaves(value, parameter.name):
            if is_movable(leaf):
                yield name, leaf, is_written


def _contents(tensor: Any) -> Any:
    return resolved(stored(tensor.detach(), placement_of(tensor)))
