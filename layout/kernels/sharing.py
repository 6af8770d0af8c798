"""Arguments that are views of one storage: find them, and lay them out so again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from layout.kernels import storages
from layout.kernels.layouts import ALIGNMENT
from layout.kernels.slots import GUARD, Slot, has_addresses, placement_of, resolved
from layout.kernels.tolerance import are_equal
from layout.rules import overlap
from layout.rules.geometry import Geometry


def groups(slots: Sequence[Slot]) -> list[list[Slot]]:
    """Each set of tensors whose storages have memory in common."""
    found: list[list[Slot]] = []
    device, end = None, 0
    for slot in sorted(slots, key=lambda each: (str(each.example.device), _storage_span(each))):
        start, stop = _storage_span(slot)
        if slot.example.device != device or start >= end:
            found.append([])
            device, end = slot.example.device, 0
        found[-1].append(slot)
        end = max(end, stop if has_addresses(device) else start + 1)
    return [sorted(group, key=slots.index) for group in found if len(group) > 1]


def overlapping(group: Sequence[Slot]) -> list[tuple[Slot, Slot]]:
    """The pairs that have an element in common, or may have."""

    def meet(first: Slot, second: Slot) -> bool:
        try:
            return overlap.between(_placed(first), _placed(second)) is not None
        except overlap.TooHard:
            return True

    return [pair for pair in combinations(group, 2) if meet(*pair)]


def place(group: Sequence[Slot], values_of: Callable[[Slot], Any]) -> dict[Slot, Any]:
    """New tensors in one new storage, as far from each other as in the example."""
    starts, ends = zip(*map(_span, group), strict=True)
    base = min(starts) // ALIGNMENT * ALIGNMENT
    storage = storages.untouched(max(ends) - base + GUARD, group[0].example.device)
    tensors = {}
    for slot, start in zip(group, starts, strict=True):
        placement = replace(placement_of(slot.example), offset=(start - base) // slot.itemsize)
        tensors[slot] = slot.place_in(storage, placement, values_of(slot))
    return tensors


def own_values(group: Sequence[Slot]) -> dict[Slot, Any]:
    """The example's values, for those tensors that the check has given others."""
    values = {slot: resolved(slot.example) for slot in group}
    return {slot: each for slot, each in values.items() if not are_equal(each, slot.values)}


def _span(slot: Slot) -> tuple[int, int]:
    placement, start = placement_of(slot.example), _storage_span(slot)[0]
    return start + placement.offset * slot.itemsize, start + placement.end * slot.itemsize


def _storage_span(slot: Slot) -> tuple[int, int]:
    storage = slot.example.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()


def _placed(slot: Slot) -> overlap.Placed:
    placement = placement_of(slot.example)
    view = Geometry(placement.sizes, placement.strides, placement.offset)
    return overlap.Placed(view, 8 * _storage_span(slot)[0], 8 * slot.itemsize)
