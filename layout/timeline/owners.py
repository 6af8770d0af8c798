"""Whether a real tensor that has just come into sight may be older than its statement.

Nothing in a struct gives its age. But an older one had an owner all along, out of a replay's sight,
and that owner shows in the counts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import cast

from layout.abi import Field, Release
from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import get

_REFERENCES = 0xFFFFFFFF
"""The bits of a Python object's first word that count its references."""


def maybe_older(
    source: Source,
    fresh: Sequence[TensorSnapshot],
    changed: Sequence[TensorSnapshot],
    strays: Mapping[int, int],
) -> set[int]:
    """The addresses of those `fresh` tensors that something unseen holds, or holds a part of.

    `changed` are the known tensors that may have come to point at them. `strays` has, for each
    tensor that a variable holds, how many references to its Python object no name accounts for.
    """
    by_address = {tensor.address: tensor for tensor in fresh}
    seen = Counter(held for each in (*fresh, *changed) for held in _held_by(each, by_address))
    # A node of the graph may keep its own result, as another tensor over the same storage.
    seen.update({t.storage.address for t in fresh if t.storage and _grad_fn(t)})
    doubted = set()
    for tensor in fresh:
        address, storage = tensor.address, tensor.storage
        if address in strays:
            is_kept = _has_wrapper(tensor) and tensor.use_count > 1
            is_shared = strays[address] > is_kept or tensor.use_count > seen[address] + 1
        else:
            is_shared = _has_other_owner(source, tensor, seen[address])
        if is_shared or (storage and _has_other_owner(source, storage, seen[storage.address])):
            doubted.update(_family(tensor))
    return {t.address for t in fresh if not doubted.isdisjoint(_family(t))} if doubted else set()


def _held_by(tensor: TensorSnapshot, fresh: Mapping[int, TensorSnapshot]) -> Iterator[int]:
    """An address for each count that a tensor accounts for."""
    if tensor.storage:
        yield tensor.storage.address
    if record := tensor.autograd:
        if record.grad:
            yield record.grad
        if base := fresh.get(record.base or 0):
            yield base.address
            if (base.key_set, base.dtype) != (tensor.key_set, tensor.dtype):
                yield base.address  # Forward-mode autograd keeps its own record of such a view.
            if record.grad_fn and not _grad_fn(base):
                yield base.address  # The graph holds its leaves.


def _family(tensor: TensorSnapshot) -> list[int]:
    """What is likely to be as old as it is."""
    storage, record = tensor.storage, tensor.autograd
    parts = [tensor.address, storage.address if storage else None]
    return [part for part in parts + ([record.base, record.grad] if record else []) if part]


def _has_other_owner(source: Source, struct: Snapshot, seen: int) -> bool:
    """A Python object that only its struct keeps alive is no owner."""
    others = cast(TensorSnapshot, struct).use_count - seen
    if others == 1 and _has_wrapper(struct):
        return source.word(get(struct.regions[0], "pyobj_slot_.pyobj_")) & _REFERENCES > 1
    return others > 0


def _has_wrapper(struct: Snapshot) -> bool:
    """Whether it has a Python object that keeps a count on it even when no variable holds that."""
    bit = _wrapper_bit(struct.release)
    return bool(bit and bit.read(struct.regions[0].data))


@cache
def _wrapper_bit(release: Release) -> Field | None:
    spelling = release.traits.pyobject_bit
    return release.count_bits(spelling) if spelling else None


def _grad_fn(tensor: TensorSnapshot) -> str | None:
    return tensor.autograd.grad_fn if tensor.autograd else None
