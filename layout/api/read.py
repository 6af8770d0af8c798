"""`layout.read`: one tensor in a core file or another process, with its values."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from layout.abi import ReleaseLike, classes
from layout.abi.folders import PathLike
from layout.api.targets import opened
from layout.decode.snapshot import TensorSnapshot
from layout.errors import LayoutError, MemoryFault
from layout.render.values import json_values
from layout.scanning.vtables import TargetSource
from layout.sources.elements import Elements, NoValues


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reading(TensorSnapshot):
    """A tensor's snapshot, and a copy of its values."""

    values: NDArray[Any] | None
    """None if they were not asked for, or cannot be read; then a note says why."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"values": json_values(self.values)}


def read(
    address: int,
    *,
    core: PathLike | None = None,
    pid: int | None = None,
    release: ReleaseLike = None,
    library: PathLike | None = None,
    values: bool = True,
) -> Reading:
    """The tensor at `address`, which is that of a TensorImpl or of an `at::Tensor` that holds one.

    The other arguments are as for `scan`. `values=False` leaves the data unread.
    """
    with opened(core, pid, release, library) as source:
        snapshot, array = tensor_at(source, operator.index(address)), None
        if values:
            try:
                elements = Elements(source.target, snapshot)
                array, snapshot = elements.all(), noted(snapshot, elements.note)
            except NoValues as reason:
                snapshot = noted(snapshot, str(reason))
        return Reading(**vars(snapshot), values=array)


def tensor_at(source: TargetSource, address: int) -> TensorSnapshot:
    """An `at::Tensor` is one word, the address of its TensorImpl, so either address will do."""
    word, note = int.from_bytes(source.read(address, 8), "little"), None
    found = source.dynamic_type(word)
    if found in (classes.STORAGE, classes.VERSION_COUNTER):
        raise LayoutError(f"{address:#x} is a {found}; give the address of a tensor that uses it")
    if found is None:
        with suppress(MemoryFault):
            if source.is_a(source.word(word), classes.TENSOR):
                address, note = word, f"{address:#x} is an at::Tensor that holds this TensorImpl"
    return noted(source.tensor(address), note, *source.target.notes)


def noted(snapshot: TensorSnapshot, *notes: str | None) -> TensorSnapshot:
    return replace(snapshot, notes=(*snapshot.notes, *filter(None, notes)))
