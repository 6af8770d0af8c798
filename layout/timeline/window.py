"""Keep the part of a large tensor where a write landed, when its corner shows none of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from layout.abi.rtti import Read
from layout.decode.snapshot import TensorSnapshot
from layout.decode.source import Source
from layout.sources.elements import Elements, NoValues
from layout.timeline.tensors import TensorState, Values

_MOST_ELEMENTS_SEARCHED = 1 << 22
_LONGEST_ROW = 32


class Window(NamedTuple):
    """Some elements around the first one that a statement changed."""

    start: tuple[int, ...]
    """The index of the first of `values`."""
    values: Values
    changed: tuple[int, ...]
    """Which of `values` the statement changed, counted in row-major order."""


def window_on_write(
    tensor: TensorState,
    snapshot: TensorSnapshot,
    read: Read,
    written: Mapping[int, NDArray[np.bool_]],
) -> Window | None:
    """Find the window. `written` says which bytes of each block of data have just changed."""
    corner, mask = tensor.values, written.get(tensor.data or 0)
    if mask is None or corner is None or corner.shape == tensor.sizes:
        return None
    changed = _changed_bytes(tensor, mask)
    if changed is None or changed[tuple(map(slice, corner.shape))].any() or not changed.any():
        return None
    *first, _ = np.unravel_index(changed.argmax(), changed.shape)
    shape = tuple(min(size, _LONGEST_ROW) for size in corner.shape)
    start = tuple(map(centred, map(int, first), shape, changed.shape))
    skipped = sum(i * cast(int, stride) for i, stride in zip(start, tensor.strides, strict=True))
    offset = cast(int, tensor.storage_offset) + skipped
    part = dataclasses.replace(snapshot, sizes=shape, storage_offset=offset)
    try:
        data = Elements(Source(snapshot.release, read), part).all().tobytes()
    except NoValues:
        return None
    inside = changed[tuple(slice(i, i + size) for i, size in zip(start, shape, strict=True))]
    places = np.flatnonzero(inside.any(axis=-1)).tolist()
    return Window(start, corner._replace(shape=shape, data=data), tuple(places))


def centred(index: int, length: int, size: int) -> int:
    """Where a run of `length` starts, to have `index` in its middle and stay inside `size`."""
    return max(min(index - length // 2, size - length), 0)


def _changed_bytes(tensor: TensorState, written: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """View `written` as the tensor views its storage, with one more dimension for the bytes."""
    sizes, strides = cast("tuple[tuple[int, ...], ...]", (tensor.sizes, tensor.strides))
    if math.prod(sizes) > _MOST_ELEMENTS_SEARCHED:
        return None
    start = cast(int, tensor.storage_offset) * tensor.itemsize
    steps = [stride * tensor.itemsize for stride in strides]
    try:
        return np.ndarray((*sizes, tensor.itemsize), bool, written, start, (*steps, 1))
    except (ValueError, TypeError):  # The tensor reaches past the bytes that are compared.
        return None
