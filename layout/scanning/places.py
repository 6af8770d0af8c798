"""Whose an address is: which tensors' data it lies in, or has most likely run off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

import numpy as np

from layout.decode.columns import Column
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.inventory import Inventory
from layout.scanning.rows import ScannedTensor

_NEAR = 64 * 2**20
_MOST_STEPS = 20_000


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
    """The likeliest first. Empty if no tensor is anywhere near."""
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
    numbers, itemsize = (*tensor.sizes, *tensor.strides), _itemsize(inventory, tensor)
    is_plain = all(isinstance(n, int) and n >= 0 for n in (*numbers, tensor.storage_offset))
    if not (is_plain and itemsize and tensor.nbytes) or tensor.overridden:
        return None
    sizes, strides = cast("tuple[int, ...]", tensor.sizes), cast("tuple[int, ...]", tensor.strides)
    dims = [d for d in range(len(sizes)) if sizes[d] > 1 and strides[d]]
    dims.sort(key=lambda d: -strides[d])
    start = byte // itemsize - cast(int, tensor.storage_offset)
    found = _steps([(sizes[d], strides[d]) for d in dims], start)
    if found is None:
        return None
    steps = dict(zip(dims, found, strict=True))
    return tuple(steps.get(d, 0) for d in range(len(sizes)))


def _steps(dims: list[tuple[int, int]], goal: int) -> tuple[int, ...] | None:
    """How many strides along each dimension add up to `goal`.

    With the longest stride first there is one choice at each turn, unless dimensions interleave.
    """
    reaches = [sum((size - 1) * stride for size, stride in dims[i:]) for i in range(len(dims) + 1)]
    waiting: list[tuple[tuple[int, ...], int]] = [((), goal)]
    work = 0
    while waiting and work < _MOST_STEPS:
        steps, rest = waiting.pop()
        if len(steps) < len(dims):
            size, stride = dims[len(steps)]
            least = max(-((reaches[len(steps) + 1] - rest) // stride), 0)
            choices = range(least, min(rest // stride + 1, size))[: _MOST_STEPS // 10]
            work += len(choices)
            waiting += [((*steps, n), rest - n * stride) for n in choices]
        elif rest == 0:
            return steps
    return None
