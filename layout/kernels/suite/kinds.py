"""Tell calls apart by what may send them down another path of a kernel, and not by their data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import torch

from layout.kernels import trees
from layout.kernels.schemas import address_of
from layout.kernels.slots import is_movable


def kind_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Equal for two calls that one check covers. None if the call has no real tensor to vary."""
    arguments = [*enumerate(args), *sorted(kwargs.items())]
    leaves = [(name, leaf) for name, tree in arguments for _, leaf in trees.leaves(tree, "")]
    tensors = [leaf for _, leaf in leaves if isinstance(leaf, torch.Tensor)]
    dense = list(filter(is_movable, tensors))
    if not dense or any(map(torch._C._functorch.is_functorch_wrapped_tensor, tensors)):
        return None
    rank = max(each.dim() for each in dense)
    # A list counts by the kinds of its items, and not by its length.
    parts = dict.fromkeys(f"{name}: {_kind(leaf, rank)}" for name, leaf in leaves)
    is_shared = len(set(map(address_of, dense))) < len(dense)
    return f"{', '.join(parts)}; shared: {is_shared}"


def _kind(value: Any, rank: int) -> object:
    if is_movable(value):
        has_gradient = value.requires_grad and torch.is_grad_enabled()
        stepped = sum(size > 1 for size in value.shape)
        return value.device.type, value.dtype, value.dim(), stepped, has_gradient
    if type(value) is int and -rank <= value < rank:  # It may name a dimension.
        return value
    if value is None or isinstance(value, bool | str | Enum | torch.dtype):
        return value
    return type(value).__name__
