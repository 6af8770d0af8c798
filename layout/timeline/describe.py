"""Describe a decoded tensor as a replay keeps it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from layout.abi.classes import DENSE_TENSORS
from layout.abi.rtti import Read
from layout.decode.snapshot import Number, TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import get
from layout.explanation.per_tensor import copies_on_write
from layout.memory.block import FRESH
from layout.rules.constants import CUSTOM_SIZES
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.sources.elements import Elements, NoValues
from layout.timeline.tensors import KEPT_VALUES, TensorState, Values, corner

_CONTEXT = "data_ptr_.ptr_.ctx_.pointer"
_KINDS = {
    "Sparse": "sparse",
    "Mkldnn": "mkldnn",
    "Nested": "nested",
    "Quantized": "quantized",
    "Fake": "fake",
    "FuncTorch": "functorch",
    "Python": "subclass",
    "Meta": "meta",
}
"""A tensor's kind, by how one of its dispatch keys starts. The first match describes it best."""


def tensor_state(
    tensor: TensorSnapshot,
    read: Read | None,
    number_of: Callable[[int], int | None],
    marks_unwritten: bool = False,
) -> TensorState:
    """Turn a tensor's snapshot into the TensorState that a replay keeps.

    `number_of` gives the number of the block at an address, and `read` the tensor's data.
    `marks_unwritten` says that an element whose bytes are all `cd` has not been written.
    """
    storage, keys = tensor.storage, tensor.dispatch_keys
    details: dict[str, Any] = {}
    if autograd := tensor.autograd:
        details |= {"requires_grad": autograd.requires_grad, "grad_fn": autograd.grad_fn}
        details["grad"] = autograd.grad and number_of(autograd.grad)
        details["base"] = autograd.base and number_of(autograd.base)
    if read:
        details |= _values(tensor, Source(tensor.release, read), marks_unwritten)
    policy = max(
        tensor.flags["custom_sizes_strides_"], tensor.flags["python_custom_sizes_strides_"]
    )
    has_sizes, has_strides = policy < CUSTOM_SIZES, not policy and tensor.type in DENSE_TENSORS
    is_borrowed = bool(storage and storage.data_ptr != get(storage.regions[0], _CONTEXT))
    return TensorState(
        block=number_of(tensor.address) or 0,
        sizes=tuple(map(_plain, tensor.sizes)) if has_sizes else (),
        has_sizes=has_sizes,
        strides=tuple(map(_plain, tensor.strides)) if has_strides else (),
        storage_offset=_plain(tensor.storage_offset),
        storage=number_of(storage.address) if storage else None,
        storage_nbytes=_plain(storage.nbytes) if storage else 0,
        data=number_of(storage.data_ptr) if storage and storage.data_ptr else None,
        dtype=tensor.dtype or "no dtype",
        itemsize=tensor.itemsize,
        device=tensor.device or "no device",
        kind=_kind(keys),
        is_strided=bool(storage and tensor.dtype and not tensor.flags["sizes_strides_policy_"]),
        lazy=tuple(key for key in keys if key in (CONJUGATE, NEGATIVE)),
        is_borrowed=is_borrowed,
        is_copy_on_write=bool(storage and is_borrowed and copies_on_write(storage)),
        is_resizable=bool(storage and storage.resizable),
        version=tensor.version,
        **details,
    )


def shows_unwritten(simulated: TensorSnapshot) -> bool:
    """Whether an element full of `cd` bytes can be taken as unwritten.

    A one-byte element cannot, since 0xcd is 205, which a script may well have stored.
    """
    return simulated.itemsize > 1


@cache
def _kind(keys: tuple[str, ...]) -> str:
    kinds = (kind for start, kind in _KINDS.items() for key in keys if key.startswith(start))
    return next(kinds, "")


def _plain(number: Number) -> int | str:
    return number if isinstance(number, int) else str(number)


def _values(tensor: TensorSnapshot, source: Any, marks_unwritten: bool) -> dict[str, Any]:
    def part(source: Any, **view: Any) -> NDArray[Any]:
        return Elements(source, dataclasses.replace(tensor, **view)).all()

    try:
        sizes = Elements(source, tensor).sizes
        nbytes = tensor.storage and tensor.storage.nbytes
        count = min(nbytes // tensor.itemsize, KEPT_VALUES) if isinstance(nbytes, int) else 0
        flat = {"strides": (1,), "storage_offset": 0}
        kept = part(source, sizes=corner(sizes))
        stored = part(source, sizes=(count,), dispatch_keys=(), **flat)
    except NoValues as reason:
        return {"note": str(reason)}
    fresh = b""
    if marks_unwritten:
        poison = Source(tensor.release, lambda _, size: bytes([FRESH]) * size)
        fresh = part(poison, sizes=(1,), **flat).tobytes()
    dtype, own, whole = sys.intern(kept.dtype.name), kept.tobytes(), stored.tobytes()
    return {
        "values": Values(kept.shape, dtype, whole if own == whole else own, fresh),
        "storage_values": Values(stored.shape, dtype, whole, fresh),
    }
