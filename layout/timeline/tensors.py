"""One tensor at one moment, in numbers: all that an account or a picture of it needs."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.abi.classes import DENSE_TENSORS
from layout.abi.rtti import Read
from layout.decode.snapshot import Number, TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import get
from layout.explanation.per_tensor import copies_on_write
from layout.memory.block import FRESH
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.sources.elements import Elements, NoValues

if TYPE_CHECKING:
    from layout.timeline.window import Window

KEPT_VALUES = 256
"""Of a tensor with more elements than this, a replay keeps a corner."""
_CORNER = (8, 6, 4)
"""How many columns, rows and slices that corner has."""
_CUSTOM_SIZES = 2
"""The policy under which a subclass answers for the sizes, and not only for the strides."""
_CONTEXT = "data_ptr_.ptr_.ctx_.pointer"


class Name(NamedTuple):
    """No two live names are equal."""

    depth: int
    """How many of the script's functions were running, down to the one that has the variable."""
    scope: str
    """That function. Empty at the top level."""
    path: str
    """The variable, or a way into it, such as `xs[0]`."""


class Values(NamedTuple):
    """Some elements, from index 0 of each dimension on."""

    shape: tuple[int, ...]
    dtype: str
    """numpy's, which is wider than the tensor's where numpy lacks that."""
    data: bytes
    unwritten: bytes = b""
    """An element with these bytes has not been written yet."""

    def tolist(self) -> list[Any]:
        """One flat list in row-major order, with None for what is unwritten."""
        numbers, size = np.frombuffer(self.data, self.dtype).tolist(), len(self.unwritten)
        return [
            None if size and self.data.startswith(self.unwritten, i * size) else number
            for i, number in enumerate(numbers)
        ]


@dataclass(frozen=True, kw_only=True)
class TensorState:
    """`block`, `storage`, `data`, `grad` and `base` are the numbers of blocks."""

    name: str = ""
    scope: str = ""
    depth: int = 0
    """These three are the parts of its Name."""
    effect: str = ""
    """`new`, `found`, `view`, `same`, `changed` or `freed`. Among a step's `redrawn`, it may also
    be `unnamed`, for a name that went while its tensor lives on, or empty."""
    block: int
    sizes: tuple[int | str, ...]
    """A symbolic number is the text of its expression."""
    has_sizes: bool = True
    """False where a subclass answers for them, as for a nested tensor. `sizes` is then empty."""
    strides: tuple[int | str, ...]
    storage_offset: int | str
    storage: int | None
    storage_nbytes: int | str
    data: int | None
    dtype: str
    itemsize: int
    device: str
    kind: str
    """Such as `sparse`, `meta` or `fake`. Empty for a dense tensor with data."""
    is_strided: bool
    """Whether the sizes, strides and offset are plain numbers that place the elements."""
    lazy: tuple[str, ...]
    """`Conjugate` and `Negative`, where those bits are set. The values have them applied."""
    is_borrowed: bool
    """Whether the data is not simply what torch's allocator gave to this storage."""
    is_copy_on_write: bool = False
    is_resizable: bool
    version: int | None
    requires_grad: bool = False
    grad_fn: str | None = None
    grad: int | None = None
    base: int | None = None
    values: Values | None = dataclasses.field(default=None, repr=False)
    storage_values: Values | None = dataclasses.field(default=None, repr=False)
    """The first elements of the storage, read as this tensor's dtype."""
    window: Window | None = dataclasses.field(default=None, repr=False, compare=False)
    """Where the latest write landed, if `values` has none of it."""
    note: str = ""
    """Why there are no values."""

    @property
    def key(self) -> Name:
        return Name(self.depth, self.scope, self.name)

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "scope", "effect", "block", "storage", "storage_offset", "dtype", "device")
        autograd = ("version", "requires_grad", "grad_fn", "grad", "base")
        shape = {
            "sizes": list(self.sizes) if self.has_sizes else None,
            "strides": list(self.strides),
        }
        return {name: getattr(self, name) for name in names + autograd} | shape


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
"""By how the name of a dispatch key starts. The first that a tensor has describes it best."""


def tensor_state(
    tensor: TensorSnapshot,
    read: Read | None,
    number_of: Callable[[int], int | None],
    marks_unwritten: bool = False,
) -> TensorState:
    """`number_of` gives the number of the block at an address, and `read` the tensor's data.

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
    has_sizes, has_strides = policy < _CUSTOM_SIZES, not policy and tensor.type in DENSE_TENSORS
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
    """Whether an element full of `cd` can be taken as unwritten. One byte may as well be 205."""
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


def corner(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """How much of each dimension a replay keeps."""
    if math.prod(sizes) <= KEPT_VALUES:
        return sizes
    if len(sizes) == 1:
        return (KEPT_VALUES,)
    edges = chain(_CORNER, repeat(1))
    return tuple(map(min, reversed(sizes), edges))[::-1]
