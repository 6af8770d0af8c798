"""Results that are indices, such as those of `sort`, may name any of several equal values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from layout.kernels.outcomes import Key, Outcome
from layout.kernels.slots import Slot
from layout.kernels.tolerance import are_equal, as_numbers


@dataclass(frozen=True)
class Selection:
    """The output `key` was seen to hold indices into `slot`, along `dim`."""

    key: Key
    slot: Slot
    dim: int

    def is_tie(self, values: Any, actual: Any, expected: Any) -> bool:
        """Whether both sets of indices pick the same of these values."""
        first, second = (_picked(values, self.dim, each) for each in (actual, expected))
        return first is not None and second is not None and are_equal(first, second)


def selections(plain: Outcome, inputs: list[Slot]) -> Iterator[Selection]:
    """The outputs that pick an input's values in order, or pick what another output holds."""
    outputs: Mapping[Key, Any] = {
        key: value
        for key, value in plain.values.items()
        if torch.is_tensor(value) and (key in plain.results or key in plain.written)
    }
    for key, indices in outputs.items():
        others = [as_numbers(each) for other, each in outputs.items() if other != key]
        for slot in inputs:
            for dim in range(slot.values.dim()) if slot is not key else ():
                picked = _picked(slot.values, dim, indices)
                if picked is None:
                    continue
                is_returned = any(are_equal(picked.flatten(), each.flatten()) for each in others)
                if is_returned or _is_top(picked, as_numbers(slot.values), dim):
                    yield Selection(key, slot, dim)


def _picked(values: Any, dim: int, indices: Any) -> Any:
    """The values at `indices`, or None unless those are distinct and in range."""
    if not torch.is_tensor(indices) or indices.dtype not in (torch.int32, torch.int64):
        return None
    indices = indices.unsqueeze(dim) if indices.dim() == values.dim() - 1 else indices
    rest = [(*each.shape[:dim], *each.shape[dim + 1 :]) for each in (values, indices)]
    if indices.dim() != values.dim() or rest[0] != rest[1] or not indices.numel():
        return None
    ordered = indices.long().sort(dim).values
    if ordered.min() < 0 or ordered.max() >= values.shape[dim] or not ordered.diff(dim=dim).all():
        return None
    return as_numbers(values).gather(dim, indices.long())


def _is_top(picked: Any, values: Any, dim: int) -> bool:
    """Whether these are the smallest or the largest values, in order, of some that differ."""
    if values.is_complex() or are_equal(values.amin(dim), values.amax(dim)):
        return False
    orders = (values.sort(dim, descending=each).values for each in (False, True))
    return any(are_equal(picked, each.narrow(dim, 0, picked.shape[dim])) for each in orders)
