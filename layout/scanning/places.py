"""Whose an address is: which tensors' data it lies in, or has most likely run off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from layout.decode.columns import Column
from layout.rules.geometry import Geometry
from layout.rules.overlap import Placed, TooHard, between
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.inventory import Inventory
from layout.scanning.scanned import ScannedTensor

_NEAR = 64 * 2**20


class Place(NamedTuple):
    """Where an address is, as seen from one tensor."""

    tensor: ScannedTensor
    where: Literal["storage", "TensorImpl", "past", "before"]
    distance: int
    """Bytes into the storage or the struct, or else between the address and the storage."""
    element: tuple[int, ...] | None = None
    """The index of an element that is at the address, if one was found."""
    is_overrun: bool = False
    """Code that took the tensor for a contiguous one would come to this address."""


def places(inventory: Inventory, address: int) -> list[Place]:
    """The tensors that an address is in or near, the likeliest first."""
    rows, templates = inventory.rows, inventory.contents.templates
    if not len(rows) or not 0 < address < ADDRESS_SPACE:
        return []
    into_struct = address - rows["address"].astype(np.int64)
    size = inventory.contents.source.release.struct("TensorImpl").size
    if len(inside := np.flatnonzero((into_struct >= 0) & (into_struct < size))):
        return [Place(inventory.tensors(inside)[0], "TensorImpl", int(into_struct[inside[0]]))]

    members = inventory.members[rows["data_ptr"][inventory.members] != 0]
    into = address - rows["data_ptr"][members].astype(np.int64)
    past = into - rows["storage_nbytes"][members]

    def chosen(which: Column, distances: Column) -> Iterator[tuple[ScannedTensor, int]]:
        order = np.flatnonzero(which)[distances[which].argsort(kind="stable")]
        return zip(inventory.tensors(members[order]), distances[order].tolist(), strict=True)

    owners = [
        Place(tensor, "storage", byte, _element(inventory, tensor, byte))
        for tensor, byte in chosen((into >= 0) & (past < 0), into)
    ]
    if owners:
        return sorted(owners, key=lambda place: place.element is None)
    # A kernel that ignores strides goes on for as many bytes as the tensor has elements.
    nbytes = np.array([each.nbytes or 0 for each in templates], float)[rows["template"][members]]
    sizes = np.array([_itemsize(inventory, each) for each in templates])[rows["template"][members]]
    is_overrun = (past >= 0) & (into < rows["storage_offset"][members] * 1.0 * sizes + nbytes)
    if is_overrun.any():
        return [Place(t, "past", gap, is_overrun=True) for t, gap in chosen(is_overrun, past)]
    gaps = np.where(past >= 0, past, -into)
    nearest = gaps == gaps.min(initial=_NEAR)
    return [
        *(Place(tensor, "past", gap) for tensor, gap in chosen(nearest & (past >= 0), gaps)),
        *(Place(tensor, "before", gap) for tensor, gap in chosen(nearest & (past < 0), gaps)),
    ]


def _itemsize(inventory: Inventory, tensor: ScannedTensor) -> int:
    dtypes = inventory.contents.source.release.dtypes
    return 0 if tensor.dtype in (None, "undefined") else dtypes.named(tensor.dtype).itemsize


def _element(inventory: Inventory, tensor: ScannedTensor, byte: int) -> tuple[int, ...] | None:
    numbers: tuple[Any, ...] = (tensor.storage_offset, *tensor.sizes, *tensor.strides)
    width, rank = 8 * _itemsize(inventory, tensor), len(tensor.sizes)
    is_plain = all(isinstance(number, int) for number in numbers) and not tensor.overridden
    if not (is_plain and width and tensor.nbytes) or tensor.problems:
        return None
    view = Geometry([*numbers[1 : rank + 1]], [*numbers[rank + 1 :]], numbers[0])
    try:
        pair = between(Placed(view, 0, width), Placed(Geometry([], [], 0), 8 * byte, 8))
    except TooHard:
        return None
    return pair[0] if pair else None
