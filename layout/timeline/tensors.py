"""One tensor at one moment, in numbers: all that an account or a picture of it needs."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

KEPT_VALUES = 256
"""The most elements that a replay keeps of a tensor. Of a larger tensor, it keeps a corner."""
_CORNER = (8, 6, 4)
"""How many columns, rows and slices that corner has."""


class Name(NamedTuple):
    """A variable that holds a tensor, with its scope. No two live names are equal."""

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
        import numpy as np  # A traced script may set numpy up before it imports it.

        numbers, size = np.frombuffer(self.data, self.dtype).tolist(), len(self.unwritten)
        return [
            None if size and self.data.startswith(self.unwritten, i * size) else number
            for i, number in enumerate(numbers)
        ]


class Window(NamedTuple):
    """Some elements around the first one that a statement wrote."""

    start: tuple[int, ...]
    """The index of the first of `values`."""
    values: Values
    written: tuple[int, ...]
    """Which of `values` the statement wrote, counted in row-major order."""
    is_compared: bool = True
    """Whether those are known to differ from what they were."""


@dataclass(frozen=True, kw_only=True)
class TensorState:
    """One tensor after one step: its name, shape, storage and first values.

    `block`, `storage`, `data`, `grad` and `base` are the numbers of blocks.
    """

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


def centred(index: int, length: int, size: int) -> int:
    """Where a run of `length` starts, to have `index` in its middle and stay inside `size`."""
    return max(min(index - length // 2, size - length), 0)


def corner(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """How much of each dimension a replay keeps."""
    if math.prod(sizes) <= KEPT_VALUES:
        return sizes
    if len(sizes) == 1:
        return (KEPT_VALUES,)
    edges = chain(_CORNER, repeat(1))
    return tuple(map(min, reversed(sizes), edges))[::-1]
