"""`layout.read`: one tensor in a core file or another process, with its values."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from layout.abi import ReleaseLike, classes
from layout.abi.folders import PathLike
from layout.api.targets import opened
from layout.decode.objects import decode_tensor
from layout.decode.snapshot import TensorSnapshot
from layout.errors import LayoutError, MemoryFault
from layout.render.places import sentences
from layout.render.values import json_values
from layout.scanning.contents import HeapContents
from layout.scanning.inventory import Inventory
from layout.scanning.places import Place, places
from layout.scanning.vtables import TargetSource
from layout.sources.elements import Elements, NoValues


class Owner(NamedTuple):
    """A tensor whose storage has the address that was read."""

    address: int
    element: tuple[int, ...] | None
    """The index of its element that is there, if any is."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reading(TensorSnapshot):
    """A tensor's snapshot, and a copy of its values."""

    values: NDArray[Any] | None
    """The elements. None if they were not asked for, or if a note says why they can't be read."""
    owners: tuple[Owner, ...] = ()
    """The tensors over the address, this one first, if it was inside a storage's data."""

    def to_dict(self) -> dict[str, Any]:
        owners = [
            {"address": address, "element": None if element is None else list(element)}
            for address, element in self.owners
        ]
        return super().to_dict() | {"values": json_values(self.values), "owners": owners}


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

    Given an address inside a storage's data, it finds the tensors over that, and reads the first.
    The other arguments are as for `scan`. `values=False` leaves the data unread.
    """
    with opened(core, pid, release, library) as source:
        reading = tensor_at(source, operator.index(address))
        if not values:
            return reading
        try:
            elements = Elements(source.target, reading)
            return noted(replace(reading, values=elements.all()), elements.note)
        except NoValues as reason:
            return noted(reading, str(reason))


def tensor_at(source: TargetSource, address: int) -> Reading:
    """The tensor that an address stands for, without its values."""
    found: list[Place] = []
    if _is_a(source, address, classes.TENSOR) or _is_damaged_tensor(source, address):
        notes = []
    elif _is_a(source, held := _word(source, address), classes.TENSOR):
        # An `at::Tensor` is one word, the address of its TensorImpl.
        notes, address = [f"{address:#x} is an at::Tensor that holds this TensorImpl"], held
    else:
        found = _owners(source, address)
        notes, address = sentences(address, found), found[0].tensor.address
    owners = tuple(Owner(place.tensor.address, place.element) for place in found)
    reading = Reading(**vars(decode_tensor(source, address)), values=None, owners=owners)
    return noted(reading, *notes, *source.target.notes)


def noted(reading: Reading, *notes: str | None) -> Reading:
    return replace(reading, notes=(*reading.notes, *filter(None, notes)))


def _owners(source: TargetSource, address: int) -> list[Place]:
    """Find the tensors whose storage holds `address`, or raise an error that says what is there."""
    for kind in (classes.STORAGE, classes.VERSION_COUNTER):
        if source.dynamic_type(_word(source, address)) == kind:
            raise LayoutError(
                f"{address:#x} is a {kind}; give the address of a tensor that uses it"
            )
    found = places(Inventory(HeapContents(source)), address)
    if found and found[0].where == "storage":
        return found
    said = sentences(address, found)
    try:
        source.read(address, 1)
    except MemoryFault as fault:
        raise MemoryFault("\n".join([str(fault), *(said if found else ())]), address) from None
    advice = "`scan` lists the addresses of tensors, and Python has them as `tensor._cdata`"
    raise LayoutError("\n".join([f"no live tensor starts at {address:#x}", *said, advice]))


def _is_damaged_tensor(source: TargetSource, address: int) -> bool:
    """Whether all that a TensorImpl points at is in place, although its vptr is not."""
    struct = source.release.struct("TensorImpl")
    links = {"storage_": classes.STORAGE, "version_counter_": classes.VERSION_COUNTER}
    return all(
        _is_a(source, _word(source, address + struct[name].offset), root)
        for name, root in links.items()
    )


def _is_a(source: TargetSource, address: int, root: str) -> bool:
    return source.is_a(_word(source, address), root)


def _word(source: TargetSource, address: int) -> int:
    """Read the 64-bit word at `address`, or give 0 if that memory is unreadable."""
    with suppress(MemoryFault):
        return source.word(address)
    return 0
