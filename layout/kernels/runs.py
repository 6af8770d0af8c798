"""The tensors of one run: how they are made from the example's, and what the kernel did to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from layout.kernels import sharing
from layout.kernels.isolation.allocator import Policy
from layout.kernels.isolation.crashes import Crash
from layout.kernels.isolation.runners import Runner
from layout.kernels.layouts import HUGE_STRIDES, Placement
from layout.kernels.outcomes import Outcome, Setup, Trespass, comparable, name_of
from layout.kernels.schemas import address_of
from layout.kernels.slots import Slot, is_movable, placement_of
from layout.kernels.tolerance import are_equal
from layout.kernels.watcher import Watcher
from layout.wording import in_bytes

__tracebackhide__ = True

_ALLOCATED = "a block that it allocated"


class Run:
    """Only a run of the kernel has its allocations guarded. The reference is trusted."""

    def __init__(self, setup: Setup, runner: Runner, is_kernel: bool = True) -> None:
        self.setup, self.outcome, self._runner = setup, Outcome(), runner
        self.tensors: dict[str, Any] = {}  # By name.
        self.sources: dict[str, Any] = {}  # What to take the gradient of, for each that has one.
        self._watcher = Watcher(setup.blank, adds_room=not setup.is_tight)
        is_huge = any(each.fence == HUGE_STRIDES for each in setup.placements.values())
        self._policy = Policy(setup.blank, setup.is_tight, is_huge) if is_kernel else None
        self._placed: dict[Slot, tuple[Placement, int, int]] = {}  # With its storage and version.
        self._names: dict[int, str] = {}  # Of what the call gave, by the address of its storage.

    def place(self, slots: Sequence[Slot]) -> None:
        """Make the tensors of these slots."""
        shared: dict[Slot, Any] = {}
        for group in self.setup.sharing:
            if group[0] in slots:
                shared |= sharing.place(group, self.setup.values_of)
        for slot in slots:
            if (tensor := shared.get(slot)) is None:
                placement, values = self.setup.placement_of(slot), self.setup.values_of(slot)
                tensor = slot.place(placement, values, with_decoys=slot in self.setup.decoys)
            else:
                placement = placement_of(tensor)
            self._adopt(slot.name, tensor, slot.example, is_writable=not placement.overlaps)
            self._placed[slot] = placement, address_of(tensor), _version(self.tensors[slot.name])

    def copy(self, name: str, example: Any) -> None:
        """Make a tensor that has no slot."""
        is_dense = example.layout == torch.strided and not example.is_nested
        self._adopt(name, example.detach().clone(), example, is_writable=is_dense)

    def attempt(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `fn` under the watcher. If it raises or crashes, the outcome has the error."""

        def watched() -> Any:
            with self._watcher:
                return fn(*args, **kwargs)

        try:
            return self._runner.attempt(watched, self._policy)
        except Exception as error:
            self.outcome.error = error
        except SystemExit as error:
            self.outcome.error = Crash("ends the process", f"it raises {error!r}")
        return None

    def add(self, name: str, value: Any) -> None:
        """Record something that the call gave."""
        self.outcome.values[name] = comparable(value)
        if is_movable(value):
            self._names.setdefault(address_of(value), name)
        if nbytes := self._watcher.overrun(value):
            self.outcome.strays[name] = f"it writes up to {in_bytes(nbytes)} past the end of {name}"

    def finish(self) -> Outcome:
        outcome = self.outcome
        outcome.operators = self._watcher.operators
        for slot, (placement, address, version) in self._placed.items():
            tensor = self.tensors[slot.name]
            outcome.values[slot] = self.setup.values_of(slot)
            if _version(tensor) != version:
                outcome.written.add(slot)
            if address in self._watcher.mutated:
                outcome.mutated.add(slot)
            self._look_for_changes(slot, tensor, placement)
        outcome.written |= outcome.changed
        self._look_for_trespasses()
        self._look_for_overruns()
        return outcome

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

    def _look_for_changes(self, slot: Slot, tensor: Any, before: Placement) -> None:
        after = placement_of(tensor)
        if after.end * tensor.element_size() > tensor.untyped_storage().nbytes():
            return  # A `resize_` that fails leaves the new shape over the old storage.
        if not self.setup.is_bare(slot):
            views = [before, after] if slot.holds(tensor) else [before]  # `resize_` moves the view.
            if not slot.is_intact():
                if stray := slot.stray_write(*views):
                    self.outcome.strays[slot] = f"a write outside {name_of(slot)}: {stray}"
            elif views == [before, before]:
                return
        if not are_equal(values := comparable(tensor), self.outcome.values[slot]):
            self.outcome.values[slot] = values.clone()
            self.outcome.changed.add(slot)

    def _look_for_trespasses(self) -> None:
        """Such a write is a finding of its own, so the changed values are not compared as well."""
        outcome = self.outcome
        slots = {address: slot for slot, (_, address, _) in self._placed.items()}
        for (operator, name), address in self._watcher.overwritten.items():
            text = f"{operator} writes to `{name}`, which its schema calls read-only"
            outcome.trespasses[f"{operator} {name}"] = Trespass(text, slots.get(address))
        blamed = {each.slot for each in outcome.trespasses.values()}
        for slot in outcome.changed - blamed:
            if slot.is_gradient:
                text = (
                    f"the backward pass writes to the incoming gradient {name_of(slot)}, "
                    "which autograd may also hand to others"
                )
                outcome.trespasses[slot.name] = Trespass(text, slot)
        for slot in filter(None, (each.slot for each in outcome.trespasses.values())):
            outcome.values[slot] = self.setup.values_of(slot)
            outcome.changed.discard(slot)

    def _look_for_overruns(self) -> None:
        for overrun in self._runner.overruns():
            name = self._names.get(overrun.address)
            block = name or f"a block of {in_bytes(overrun.nbytes)}"
            text = f"it writes up to {overrun.where} {block}"
            self.outcome.strays.setdefault(name or _ALLOCATED, text)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
