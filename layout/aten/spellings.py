"""The small values that torch's Python side hands out: `torch.Size`, `torch.float32` and the like.

In torch, `dtype` is an attribute, and in C++ a method. A simulated tensor answers to both, because
the attribute's value can be called, and then gives a plain string or integer.
"""

from __future__ import annotations

import math
from functools import cache
from importlib import import_module
from typing import Any

from layout.c10.sym_int import SymInt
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


class Name(str):
    """What a C++ accessor gives for a dtype or the like: a string that equals its Constant."""

    __slots__ = ()


class Constant:
    """A dtype, a layout or a memory format. It equals and hashes as torch's own object does."""

    def __init__(self, name: str) -> None:
        self._name = Name(name)

    def __call__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Name):
            return other == self._name
        is_constant = isinstance(other, Constant) or type(other).__module__ == "torch"
        return is_constant and repr(other) == repr(self)

    def __hash__(self) -> int:
        """A set of torch's objects finds this only by their hash, so this imports torch."""
        torch = _torch()
        try:
            return hash(self._in_torch(torch))
        except AttributeError:  # There is no torch, or it is too old to have this.
            return hash(self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        return constant, (str(self._name),)

    def _in_torch(self, torch: Any) -> object:
        return getattr(torch, repr(self).removeprefix("torch."))

    def __repr__(self) -> str:
        return "torch._mkldnn" if self._name == "mkldnn" else f"torch.{self._name}"


class DeviceName(Constant):
    @property
    def type(self) -> str:
        return self._name.partition(":")[0]

    @property
    def index(self) -> int | None:
        number = self._name.partition(":")[2]
        return int(number) if number else None

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceName, (str(self._name),)

    def _in_torch(self, torch: Any) -> object:
        return torch.device(self._name)

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __str__(self) -> str:
        return str(self._name)


@cache
def _torch() -> Any:
    try:
        return import_module("torch")
    except ImportError:
        return None


class Count(int):
    def __call__(self) -> int:
        return int(self)


@cache
def constant(name: str) -> Constant:
    """The one object for a name, so that `x.dtype is sim.float32`."""
    return Constant(name)


def int_if_plain(number: SymInt) -> SymInt | int:
    """A SymInt as torch's Python side hands it out: a plain one becomes an int."""
    plain = number.plain()
    return number if plain is None else plain


def is_dtype(argument: object) -> bool:
    """Whether an argument that could be a size names a dtype instead."""
    if isinstance(argument, str | Constant):
        return str(argument).strip()[:1].isalpha()
    return isinstance(argument, type) or any(c.__name__ == "dtype" for c in type(argument).__mro__)


def is_device(argument: object) -> bool:
    name = str(argument).strip().lower().partition(":")[0]
    return name in DEVICES or type(argument).__name__ == "device"
