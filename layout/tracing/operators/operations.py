"""What one call of an operator did, as data."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from layout.rules.contiguity import is_packed
from layout.rules.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS
from layout.timeline.copies import Place
from layout.tracing.operators.operands import Operand

ON_DEMAND = frozenset(
    (
        *("contiguous", "reshape", "reshape_as", "flatten", "ravel"),
        *("to", "_to_copy", "type_as", "resolve_conj", "resolve_neg"),
    )
)
"""These give their input's values, and copy only if they must."""
_FORMAT_OF_RANK = {4: CHANNELS_LAST, 5: CHANNELS_LAST_3D}


class Lineage(NamedTuple):
    """A tensor, and the operation that gave it its sizes and strides, if that was heard."""

    tensor: Operand
    operator: str = ""
    place: Place | None = None
    serial: int = 0
    parent: Lineage | None = None
    """What it is a view of."""
    depth: int = 0
    lost_channels_last: bool = False
    """Whether the operation had a channels-last input, and gave this instead."""

    def ancestry(self) -> Iterator[Lineage]:
        """This tensor, then what it is a view of, and so on."""
        each: Lineage | None = self
        while each:
            yield each
            each = each.parent


@dataclass(slots=True)
class Transfer:
    """One run of `copy_`, at any depth."""

    source: Operand
    target: Operand
    within: tuple[str, ...]
    """The operators that led to it, outermost first. Inner ones that never copy may be missing."""
    shape: tuple[int, ...] | None = None
    """What a `reshape` among those was asked for."""
    is_superseded: bool = False
    """Whether the target has been freed, and a later storage has its address."""


class Write(NamedTuple):
    tensor: Operand
    """As the operator left it."""
    versions: range
    """The versions that it took the tensor to. Empty if it left the counter alone."""
    is_selective: bool


@dataclass(slots=True, eq=False)
class Operation:
    """An operator that Python or the autograd engine called, with all that ran inside it."""

    name: str
    """Without `aten::`."""
    serial: int
    place: Place | None
    """The user's nearest line. In a backward pass, the forward line that it belongs to."""
    node: str
    """The node of the backward pass that called it, if one did."""
    caller: int
    """The `id` of the Python frame that was running."""
    in_backward: bool = False
    inputs: list[Lineage] = field(default_factory=list)
    results: list[Lineage] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    transfers_into: dict[int, deque[int]] = field(default_factory=lambda: defaultdict(deque))
    """By the address of a storage, the indices of those that may be filling the result."""
    new_tensors: list[int] = field(default_factory=list)
    new_storages: list[Operand] = field(default_factory=list)
    """Each with the first tensor over it. These two lists include the temporaries."""
    shape: list[int] | None = None
    """What `view` was asked for."""
    threw: bool = False


def is_channels_last(tensor: Operand) -> bool:
    """Whether a tensor is channels-last, and is not contiguous as well."""
    memory_format = _FORMAT_OF_RANK.get(len(tensor.sizes))
    return bool(
        memory_format
        and is_packed(memory_format, tensor.sizes, tensor.strides)
        and not is_packed(CONTIGUOUS, tensor.sizes, tensor.strides)
    )


def may_be_channels_last(tensor: Operand) -> bool:
    """Whether a tensor has channels, and they are its innermost dimension."""
    return len(tensor.sizes) in _FORMAT_OF_RANK and (
        tensor.strides[1] == 1 or tensor.sizes[1] == 1 or max(tensor.sizes[2:]) == 1
    )
