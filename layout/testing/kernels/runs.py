"""The tensors of one run: how they are made from the example's, and what the kernel did to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from layout.testing.kernels.outcomes import Outcome, Setup, comparable
from layout.testing.kernels.slots import Slot, placement_of
from layout.testing.kernels.tolerance import are_equal
from layout.testing.kernels.watcher import Watcher

__tracebackhide__ = True


class Run:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.outcome, self.watcher = setup, Outcome(), Watcher(setup.blank)
        self.tensors: dict[str, Any] = {}  # By name.
        self.sources: dict[str, Any] = {}  # What to take the gradient of, for each that has one.
        self._versions: dict[Slot, int] = {}

    def place(self, slot: Slot) -> Any:
        """Make the tensor of `slot`."""
        placement, values = self.setup.placement_of(slot), self.setup.values_of(slot)
        tensor = slot.place(placement, values, with_decoys=slot in self.setup.decoys)
        self._adopt(slot.name, tensor, slot.example, is_writable=not placement.overlaps)
        self._versions[slot] = _version(self.tensors[slot.name])
        return self.tensors[slot.name]

    def copy(self, name: str, example: Any) -> None:
        """Make a tensor that has no slot."""
        is_dense = example.layout == torch.strided and not example.is_nested
        self._adopt(name, example.detach().clone(), example, is_writable=is_dense)

    def attempt(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `fn` under the watcher. If it raises, the outcome has the error."""
        try:
            with self.watcher:
                return fn(*args, **kwargs)
        except Exception as error:
            self.outcome.error = error
            return None

    def add(self, name: str, value: Any) -> None:
        """Record something that the call gave."""
        self.outcome.values[name] = comparable(value)
        if self.watcher.overran(value):
            self.outcome.strays[name] = "past its end"

    def finish(self) -> Outcome:
        self.outcome.operators = self.watcher.operators
        for slot, version in self._versions.items():
            tensor = self.tensors[slot.name]
            self.outcome.values[slot] = self.setup.values_of(slot)
            if _version(tensor) != version:
                self.outcome.written.add(slot)
            self._look_for_changes(slot, tensor)
        self.outcome.written |= self.outcome.changed
        return self.outcome

    def _adopt(self, name: str, tensor: Any, example: Any, is_writable: bool) -> None:
        """Give `tensor` the example's class, attributes and place in autograd."""
        if type(example) is torch.nn.Parameter:
            tensor = torch.nn.Parameter(tensor, example.requires_grad)
        if type(example) in (torch.Tensor, torch.nn.Parameter):
            vars(tensor).update(vars(example))
        if example.requires_grad and not example.is_leaf and is_writable:
            # The kernel may change it in place, which autograd forbids on a leaf.
            self.sources[name] = tensor.detach().clone().requires_grad_()
            tensor.copy_(self.sources[name])
        elif example.requires_grad:
            self.sources[name] = tensor.requires_grad_()
        if example.is_leaf and example.grad is not None:  # An optimizer's step reads it.
            tensor.grad = example.grad.detach().clone()
        self.tensors[name] = tensor

    def _look_for_changes(self, slot: Slot, tensor: Any) -> None:
        before, after = self.setup.placement_of(slot), placement_of(tensor)
        views = [before, after] if slot.holds(tensor) else [before]  # `resize_` moves the view.
        if not slot.is_intact():
            if stray := slot.stray_write(*views):
                self.outcome.strays[slot] = stray
        elif views == [before, before]:
            return
        if not are_equal(values := comparable(tensor), self.outcome.values[slot]):
            self.outcome.values[slot] = values.clone()
            self.outcome.changed.add(slot)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
