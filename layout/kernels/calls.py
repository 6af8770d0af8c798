"""The example call, taken apart so that it can be run again on copies of its tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch

from layout.kernels import compiled, trees
from layout.kernels.blanks import blank_memory
from layout.kernels.examples import GRAD, Example
from layout.kernels.isolation.runners import Runner
from layout.kernels.layouts import Argument
from layout.kernels.outcomes import GRADIENT_OF, Outcome, Setup, comparable
from layout.kernels.runs import Run
from layout.kernels.slots import Slot, is_movable, is_vast, placement_of
from layout.kernels.state import LAZY, State

__tracebackhide__ = True


class Call:
    def __init__(self, example: Example, state: State, runner: Runner) -> None:
        self.example, self.state, self.runner = example, state, runner
        self.has_backward = True
        self.inputs: list[Slot] = []
        self.gradients: dict[str, Slot] = {}  # The incoming gradient of each output.
        self.fixed: dict[str, Any] = {}  # The arguments that have no other layout: sparse, empty...
        self._name_of: dict[Hashable, str] = {}
        self._blocks: set[tuple[int, Any]] = set()  # What the first results were allocated as.
        for argument, name, leaf in example.leaves:
            if isinstance(leaf, torch.Tensor):
                self._add(leaf, argument, name)
        given = len(self.inputs)
        for member in example.members:
            if is_movable(member.tensor) and (slot := self._add(member.tensor, *[member.name] * 2)):
                slot.expression = member.expression
        self.members = set(self.inputs[given:])  # The slots of modules' own tensors.

    @property
    def slots(self) -> list[Slot]:
        return [*self.inputs, *self.gradients.values()]

    def run(self, setup: Setup, reference: Callable[..., Any] | None = None) -> Outcome:
        """Run the kernel forward and backward, or else `reference` in its place."""
        run = Run(setup, self.runner, is_kernel=reference is None)
        run.place(self.inputs)
        self.runner.calls += reference is None
        with self.state.fresh(setup.seed), self._blank_memory(setup), compiled.without_limit():
            with self._standing_in(run) as (args, kwargs):
                function = self.example.fn if reference is None else reference
                result = run.attempt(function, *args, **kwargs)
                outputs = {} if run.outcome.error else self._record(run, result)
                if outputs and self.has_backward:
                    self._backward(run, outputs, is_kernel=reference is None)
            outcome = run.finish()
            is_lent = any(self.state.holds(outcome.values[key]) for key in outcome.results)
            return outcome.kept() if is_lent else outcome

    def run_on_clones(self) -> Run:
        """Run the kernel on ordinary copies of the example, and let its other effects stand."""
        run = Run(Setup(), self.runner)
        for slot in self.inputs:
            run.copy(slot.name, slot.example)
        with self.state.seeded(0), self._standing_in(run) as (args, kwargs):
            run.attempt(self.example.fn, *args, **kwargs)
        return run

    def with_decoys(self, setup: Setup) -> Setup:
        """The same run with finite numbers in place of the NaNs around its tensors."""
        return replace(setup, decoys=[slot for slot in self.slots if slot.is_inexact])

    def fix_resized(self) -> None:
        """Stop moving the arguments that the kernel grows, since a guarded storage cannot."""
        run = self.run_on_clones()
        self.state.restore()
        for slot in list(self.inputs):
            if run.tensors[slot.name].numel() > slot.example.numel():
                self.fixed[slot.name] = slot.example
                self.inputs.remove(slot)

    def _add(self, tensor: Any, argument: Argument, name: str) -> Slot | None:
        if self._name_of.setdefault(_identity(tensor), name) != name:
            return None  # A tensor that is passed twice stays one tensor.
        if not is_movable(tensor):
            self.fixed[name] = tensor
            return None
        self.inputs.append(Slot(tensor, argument, name, len(self.inputs), self.runner.is_isolated))
        return self.inputs[-1]

    def _blank_memory(self, setup: Setup) -> AbstractContextManager[None]:
        """A kernel may copy a tensor's strides, and the gaps of a vast one must not be filled."""
        if any(is_vast(setup.placement_of(slot), slot.itemsize) for slot in self.slots):
            return nullcontext()
        return blank_memory(setup.blank, self._blocks, is_guarded=bool(self.runner.allocator))

    @contextmanager
    def _standing_in(self, run: Run) -> Iterator[Any]:
        """Give the arguments of this run, and lend its tensors to the modules."""

        def stand_in(leaf: Any) -> Any:
            name = self._name_of.get(_identity(leaf)) if torch.is_tensor(leaf) else None
            return leaf if name is None else run.tensors[name]

        for name, tensor in self.fixed.items():
            run.copy(name, tensor)
        members = [each for each in self.example.members if is_movable(each.tensor)]
        try:
            for member in members:
                member.table[member.key] = stand_in(member.tensor)
            yield trees.mapped((self.example.args, self.example.kwargs), stand_in)
        finally:
            for member in members:
                member.table[member.key] = member.tensor

    def _record(self, run: Run, result: Any) -> dict[str, Any]:
        """Note what the forward pass gave. Returns the outputs that have a backward pass."""
        outputs = {path: leaf for path, leaf in trees.leaves(result, "") if leaf is not None}
        is_first = not self._blocks  # The first run may have raised.
        for path, leaf in outputs.items():
            run.outcome.results.append(f"`result{path}`")
            run.add(f"`result{path}`", leaf)
            if is_movable(leaf) and is_first:
                self._blocks.add((leaf.numel() * leaf.element_size(), leaf.device))
        run.outcome.values |= {f"`{name}`": comparable(run.tensors[name]) for name in self.fixed}
        for name, source in run.sources.items():
            if source.grad is not None:  # The call may run a backward pass of its own.
                run.add(f"`{name}.grad`", source.grad)
        if not outputs:  # It works in place.
            outputs = {f"[{name!r}]": each for name, each in run.tensors.items() if each.grad_fn}
        return {path: each for path, each in outputs.items() if getattr(each, "requires_grad", 0)}

    def _backward(self, run: Run, outputs: dict[str, Any], is_kernel: bool) -> None:
        sources = list(run.sources.items())
        # A closure or a list may still hold a module's own parameter, and add to its gradient.
        owned = {id(each.tensor): each for each in self.example.members}.values()
        sources += [
            (self._name_of.get(_identity(each.tensor), each.name), each.tensor)
            for each in owned
            if not isinstance(each.tensor, LAZY) and each.tensor.requires_grad
        ]
        if not sources:
            return
        incoming = []
        for path, output in outputs.items():
            if is_kernel and is_movable(output) and path not in self.gradients:
                self._add_gradient(path, output, "" if len(outputs) == 1 else path)
            slot = self.gradients.get(path)
            # A kernel such as `nonzero` may change its shape with the values.
            if slot and slot.example.shape == output.shape:
                run.place([slot])
                incoming.append(run.tensors[slot.name])
            else:
                incoming.append(output.detach().clone())
        run.outcome.in_backward = True
        ends, starts = list(outputs.values()), [source for _, source in sources]
        gradients = run.attempt(torch.autograd.grad, ends, starts, incoming, allow_unused=True)
        totals: dict[str, Any] = {}
        for (name, _), gradient in zip(sources, gradients or (), strict=False):
            if gradient is not None:
                totals[name] = totals[name] + gradient if name in totals else gradient
        for name, source in dict(sources).items() if gradients else ():
            total = totals[name] if name in totals else torch.zeros_like(source)
            run.add(f"{GRADIENT_OF}`{name}`", total)

    def _add_gradient(self, path: str, output: Any, suffix: str) -> None:
        """The gradient that arrives at an output has random values, the same in every run."""
        serial = len(self.slots)
        dtype = torch.complex64 if output.is_complex() else torch.float32
        generator = torch.Generator().manual_seed(1000 + serial)
        values = torch.randn(output.shape, dtype=dtype, device="cpu", generator=generator)
        name = GRAD + suffix
        while name in self._name_of.values():  # An optimizer's kernel has a `grad` of its own.
            name = f"incoming_{name}"
        self.gradients[path] = Slot(values.to(output), GRAD, name, serial, self.runner.is_isolated)
        self.gradients[path].is_gradient = True


def _identity(tensor: Any) -> Hashable:
    """Equal for two tensors that show the same memory in the same way."""
    if not is_movable(tensor) or tensor.requires_grad:
        return id(tensor)
    place = placement_of(tensor)
    view = place.sizes, place.strides, place.conjugate, place.negative
    return tensor.device, tensor.data_ptr(), tensor.dtype, view
