"""How one run of a call is set up, and what came of it."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np
import torch

from layout.kernels.blanks import BLANK
from layout.kernels.fakes import OperatorCall
from layout.kernels.isolation.crashes import Crash
from layout.kernels.layouts import Placement
from layout.kernels.slots import Slot, resolved

GRADIENT_OF = "the gradient of "
Key = str | Slot  # The name of a result or a gradient, or an argument as the call left it.


@dataclass(frozen=True)
class Setup:
    """How a run differs from the plain one."""

    placements: Mapping[Slot, Placement] = field(default_factory=dict)
    values: Mapping[Slot, Any] = field(default_factory=dict)
    decoys: Collection[Slot] = ()
    blank: int = BLANK
    seed: int = 0
    sharing: Sequence[Sequence[Slot]] = ()  # Each group lies in one storage, as in the example.
    is_tight: bool = False  # What the kernel allocates ends at an inaccessible page.

    def placement_of(self, slot: Slot) -> Placement:
        return self.placements.get(slot, slot.home)

    def is_bare(self, slot: Slot) -> bool:
        """Whether the memory around the tensor goes unwatched."""
        return slot.is_bare(self.placement_of(slot)) or any(slot in each for each in self.sharing)

    def values_of(self, slot: Slot) -> Any:
        return self.values.get(slot, slot.values)


@dataclass(frozen=True)
class Trespass:
    """A write to a tensor that may only be read."""

    text: str
    slot: Slot | None


@dataclass
class Outcome:
    """The tensors in `values` may view a slot's memory, which the next run overwrites."""

    values: dict[Key, Any] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)  # The keys of what the call returned.
    changed: set[Slot] = field(default_factory=set)  # Their values changed.
    written: set[Slot] = field(default_factory=set)  # They were written, perhaps to no effect.
    mutated: set[Slot] = field(default_factory=set)  # A custom operator's schema says so.
    strays: dict[Key, str] = field(default_factory=dict)  # How it wrote outside each tensor.
    trespasses: dict[str, Trespass] = field(default_factory=dict)  # By what the writer calls it.
    operators: list[OperatorCall] = field(default_factory=list)
    error: Exception | None = None
    in_backward: bool = False  # Whether the error came after the forward pass had finished.

    @property
    def forward_error(self) -> Exception | None:
        return None if self.in_backward else self.error

    @property
    def crash(self) -> Crash | None:
        return self.error if isinstance(self.error, Crash) else None

    @property
    def culprit(self) -> str:
        """Who the error came from."""
        return "the backward pass" if self.in_backward else "the kernel"

    @property
    def has_gradients(self) -> bool:
        return any(map(is_gradient, self.values))

    def kept(self) -> Outcome:
        """A copy that later runs leave alone. A kernel may return one buffer every time."""
        values = {
            key: value.clone() if isinstance(key, str) and torch.is_tensor(value) else value
            for key, value in self.values.items()
        }
        return replace(self, values=values)


def comparable(value: Any) -> Any:
    """A dense tensor for anything that holds numbers, and the class of an unknown object."""
    if isinstance(value, np.ndarray | np.generic | numbers.Number):
        array = np.array(value)
        return torch.from_numpy(array) if array.dtype.kind in "biufc" else array.tolist()
    if not isinstance(value, torch.Tensor):
        is_plain = isinstance(value, str | bytes | Enum | torch.dtype | torch.device)
        return value if is_plain else type(value)
    value = value.detach()
    if value.is_meta:
        return f"a meta tensor of {value.dtype} and shape {tuple(value.shape)}"
    if value.is_nested:
        return torch.cat([comparable(part).reshape(-1) for part in value.unbind()])
    if value.is_quantized:
        return value.dequantize()
    return resolved(value if value.layout == torch.strided else value.to_dense())


def name_of(key: Key) -> str:
    return key if isinstance(key, str) else f"`{key.name}`"


def is_gradient(key: Key) -> bool:
    return name_of(key).startswith(GRADIENT_OF)


def error_text(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
