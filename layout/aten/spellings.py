"""The small values that torch's Python side hands out: `torch.Size`, `torch.float32` and the like.

In torch, `dtype` is an attribute, and in C++ a method. A simulated tensor answers to both, because
the attribute's value can be called, and then gives a plain string or integer.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from layout.rules.key_set import DEVICES


class Size(tuple[Any, ...]):
    def numel(self) -> Any:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Size(item) if isinstance(index, slice) else item

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"torch.Size([{', '.join(map(str, self))}])"


class Constant(str):
    """A dtype, a layout or a memory format. It equals its plain name, and torch's own object."""

    def __call__(self) -> str:
        return str.__str__(self)

    def __eq__(self, other: object) -> bool:
        return str(other) in (self(), str(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __repr__(self) -> str:
        return f"torch.{self()}"

    __str__ = __repr__


class DeviceName(Constant):
    @property
    def type(self) -> str:
        return self().partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        number = self().partition(":")[2]
        return int(number) if number else None

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    __str__ = Constant.__call__


class Count(int):
    def __call__(self) -> int:
        return int(self)


constant = cache(Constant)
"""One object for each name, so that `x.dtype is sim.float32`."""


def is_dtype(argument: object) -> bool:
    """Whether an argument that could be a size names a dtype instead."""
    if isinstance(argument, str):
        return argument.strip()[:1].isalpha()
    return isinstance(argument, type) or any(c.__name__ == "dtype" for c in type(argument).__mro__)


def is_device(argument: object) -> bool:
    name = str(argument).strip().lower().partition(":")[0]
    return name in DEVICES or type(argument).__name__ == "device"
