"""Keep the part of a large tensor where a write landed, when its corner shows none of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from layout.abi.rtti import Read
from layout.decode.snapshot import TensorSnapshot
from layout.decode.source import Source
from layout.rules.geometry import Geometry
from layout.rules.overlap import Index, Placed, element_at
from layout.sources.elements import Elements, NoValues
from layout.timeline.tensors import TensorState, Window, centred

_MOST_ELEMENTS_SEARCHED = 1 << 22
_LONGEST_ROW = 32


def with_window(
    tensor: TensorState,
    snapshot: TensorSnapshot,
    read: Read,
    differences: NDArray[np.bool_] | None,
    writes: Iterable[Placed] = (),
) -> TensorState:
    """Give a tensor its window, if it needs one.

    `differences` says which bytes of its data have just changed. Where it stops short of the
    tensor's end, `writes` tell instead: the elements that operators have filled.
    """
    corner = tensor.values
    if corner is None or corner.shape == tensor.sizes or not tensor.is_strided:
        return tensor
    fields: Any = tensor.sizes, tensor.strides, tensor.storage_offset
    view = Geometry(*fields)
    changed = _changed_bytes(view, tensor.itemsize, differences)
    filled = [write.view for write in writes if write.width == 8 * tensor.itemsize]

    def hits(start: Index, shape: Index) -> NDArray[np.intp]:
        """Which elements of a part the write reached, counted in row-major order."""
        if changed is not None:
            part = changed[tuple(slice(i, i + size) for i, size in zip(start, shape, strict=True))]
            return np.flatnonzero(part.any(axis=-1))
        places = element_at(view, start) + np.dot(list(np.ndindex(shape)), view.strides)
        return np.flatnonzero(np.any([_locate(each, places)[1] for each in filled], axis=0))

    first = _first_filled(view, filled) if changed is None else _first_changed(changed)
    if first is None or hits((0,) * len(first), corner.shape).size:
        return tensor
    shape = tuple(min(size, _LONGEST_ROW) for size in corner.shape)
    start = tuple(map(centred, first, shape, view.sizes))
    part = dataclasses.replace(snapshot, sizes=shape, storage_offset=element_at(view, start))
    try:
        data = Elements(Source(snapshot.release, read), part).all().tobytes()
    except NoValues:
        return tensor
    values, reached = corner._replace(shape=shape, data=data), tuple(hits(start, shape).tolist())
    return dataclasses.replace(tensor, window=Window(start, values, reached, changed is not None))


def _changed_bytes(
    view: Geometry, itemsize: int, differences: NDArray[np.bool_] | None
) -> NDArray[np.bool_] | None:
    """View `differences` as a tensor views its data, with one more dimension for the bytes."""
    if differences is None or math.prod(view.sizes) > _MOST_ELEMENTS_SEARCHED:
        return None
    steps = [stride * itemsize for stride in view.strides]
    try:
        return np.ndarray(
            (*view.sizes, itemsize), bool, differences, view.offset * itemsize, (*steps, 1)
        )
    except (ValueError, TypeError):  # The tensor reaches past the bytes that are compared.
        return None


def _first_changed(changed: NDArray[np.bool_]) -> Index | None:
    if not changed.any():
        return None
    return tuple(map(int, np.unravel_index(changed.argmax(), changed.shape)[:-1]))


def _first_filled(view: Geometry, filled: list[Geometry]) -> Index | None:
    """Find the first element of the first write that starts inside a view."""
    starts = [each.offset for each in filled if 0 not in each.sizes]
    if not starts:
        return None
    indices, is_inside = _locate(view, np.array(starts))
    return tuple(indices[is_inside][0].tolist()) if is_inside.any() else None


def _locate(
    view: Geometry, places: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Find the view's index for each place in its storage, and say for which that worked.

    It divides by each stride in turn, the largest first.
    """
    rest, indices = places - view.offset, np.zeros((len(places), len(view.sizes)), np.int64)
    for dim in sorted(range(len(view.sizes)), key=lambda dim: -view.strides[dim]):
        if view.strides[dim] > 0:
            indices[:, dim] = np.clip(rest // view.strides[dim], 0, view.sizes[dim] - 1)
            rest = rest - indices[:, dim] * view.strides[dim]
    return indices, (rest == 0) & (0 not in view.sizes)
