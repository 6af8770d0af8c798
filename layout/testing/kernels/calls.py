"""The example call, taken apart so that it can be run again on copies of its tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from layout.errors import UnsupportedRelease
from layout.testing.kernels import trees
from layout.testing.kernels.blanks import blank_memory
from layout.testing.kernels.layouts import Argument
from layout.testing.kernels.outcomes import GRADIENT_OF, Outcome, Setup, comparable
from layout.testing.kernels.runs import Run
from layout.testing.kernels.slots import Slot, is_movable, placement_of
from layout.testing.kernels.state import State
from layout.testing.signatures import parameters_of

__tracebackhide__ = True

GRAD = "grad"


class Call:
    def __init__(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if not hasattr(torch.Tensor, "untyped_storage"):
            raise UnsupportedRelease(f"check_kernel needs torch 2, not {torch.__version__}")
        self._fn, self._arguments = fn, (tuple(args), dict(kwargs))
        self.names: dict[Argument, str] = dict(enumerate(_positional_names(fn, len(args))))
        self.names |= {keyword: keyword for keyword in [*kwargs, GRAD]}
        self.count = 0  # The kernel's runs so far.
        self.has_backward = True
        self.inputs: list[Slot] = []
        self.gradients: dict[str, Slot] = {}  # The incoming gradient of each output.
        self.fixed: dict[str, Any] = {}  # The tensors that have no other layout: sparse, empty...
        self._name_of: dict[Hashable, str] = {}
        self._blocks: set[tuple[int, Any]] = set()  # What the first results were allocated as.
        objects = [fn, getattr(fn, "__self__", None)]
        given: list[tuple[Argument, Any]] = [*enumerate(args), *kwargs.items()]
        for argument, tree in given:
            for name, leaf in trees.leaves(tree, self.names[argument]):
                objects.append(leaf)
                if isinstance(leaf, torch.Tensor):
                    self._add(leaf, argument, name)
        if not self._name_of:
            raise ValueError("the call has no tensor among its arguments, so no layout to try")
        self._state = State(objects)

    @property
    def slots(self) -> list[Slot]:
        return [*self.inputs, *self.gradients.values()]

    def run(self, setup: Setup, reference: Callable[..., Any] | None = None) -> Outcome:
        """Run the kernel forward and backward, or else `reference` in its place."""
        run = Run(setup)
        for slot in self.inputs:
            run.place(slot)
        args, kwargs = self._arguments_of(run)
        self.count += reference is None
        with self._state.fresh(setup.seed), blank_memory(setup.blank, self._blocks):
            result = run.attempt(self._fn if reference is None else reference, *args, **kwargs)
            if not run.outcome.error:
                outputs = self._record(run, result)
                if outputs and self.has_backward:
                    self._backward(run, outputs, is_kernel=reference is None)
        return run.finish()

    def with_decoys(self, setup: Setup) -> Setup:
        """The same run with finite numbers in place of the NaNs around its tensors."""
        return replace(setup, decoys=[slot for slot in self.slots if slot.is_inexact])

    def fix_resized(self) -> None:
        """Stop moving the arguments that the kernel grows, since a guarded storage cannot."""
        run = Run(Setup())
        for slot in self.inputs:
            run.copy(slot.name, slot.example)
        args, kwargs = self._arguments_of(run)
        with self._state.fresh(0):
            self._fn(*args, **kwargs)
        for slot in list(self.inputs):
            if run.tensors[slot.name].numel() > slot.example.numel():
                self.fixed[slot.name] = slot.example
                self.inputs.remove(slot)

    def _add(self, tensor: Any, argument: Argument, name: str) -> None:
        if self._name_of.setdefault(_identity(tensor), name) != name:
            return  # A tensor that is passed twice stays one tensor.
        if is_movable(tensor):
            self.inputs.append(Slot(tensor, argument, name, serial=len(self.slots)))
        else:
            self.fixed[name] = tensor

    def _arguments_of(self, run: Run) -> Any:
        def stand_in(leaf: Any) -> Any:
            return run.tensors[self._name_of[_identity(leaf)]] if torch.is_tensor(leaf) else leaf

        for name, tensor in self.fixed.items():
            run.copy(name, tensor)
        return trees.mapped(self._arguments, stand_in)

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
        sources = self._state.trained() | run.sources
        if not sources:
            return
        incoming = []
        for path, output in outputs.items():
            if is_kernel and is_movable(output) and path not in self.gradients:
                self._add_gradient(path, output, "" if len(outputs) == 1 else path)
            slot = self.gradients.get(path)
            # A kernel such as `nonzero` may change its shape with the values.
            fits = slot is not None and slot.example.shape == output.shape
            incoming.append(run.place(slot) if slot and fits else output.detach().clone())
        run.outcome.in_backward = True
        ends, starts = list(outputs.values()), list(sources.values())
        gradients = run.attempt(torch.autograd.grad, ends, starts, incoming, allow_unused=True)
        for (name, source), gradient in zip(sources.items(), gradients or (), strict=False):
            gradient = torch.zeros_like(source) if gradient is None else gradient
            run.add(f"{GRADIENT_OF}`{name}`", gradient)

    def _add_gradient(self, path: str, output: Any, suffix: str) -> None:
        """The gradient that arrives at an output has random values, the same in every run."""
        serial = len(self.slots)
        dtype = torch.complex64 if output.is_complex() else torch.float32
        generator = torch.Generator().manual_seed(1000 + serial)
        values = torch.randn(output.shape, dtype=dtype, device="cpu", generator=generator)
        name = GRAD + suffix
        while name in self._name_of.values():  # An optimizer's kernel has a `grad` of its own.
            name = f"incoming_{name}"
        self.gradients[path] = Slot(values.to(output), GRAD, name, serial)
        self.gradients[path].is_gradient = True


def _identity(tensor: Any) -> Hashable:
    """Equal for two tensors that show the same memory in the same way."""
    if tensor.requires_grad or not is_movable(tensor):
        return id(tensor)
    place = placement_of(tensor)
    view = place.sizes, place.strides, place.conjugate, place.negative
    return tensor.device, tensor.data_ptr(), tensor.dtype, view


def _positional_names(fn: Any, count: int) -> list[str]:
    """The names of the parameters, as far as they can be learnt, and then `args[2]` and so on."""
    operator = getattr(fn, "_opoverload", fn)  # That of a `torch.library.custom_op`.
    if isinstance(operator, torch._ops.OpOverloadPacket) and len(operator.overloads()) == 1:
        operator = getattr(operator, operator.overloads()[0])
    if isinstance(operator, torch._ops.OpOverload):
        names = [each.name for each in operator._schema.arguments]
    elif isinstance(owner := getattr(fn, "__self__", None), torch.autograd.function.FunctionMeta):
        has_context = owner.setup_context is torch.autograd.Function.setup_context
        names = _parameters(owner.forward)[has_context:]
    else:
        names = _parameters(fn.forward if isinstance(fn, torch.nn.Module) else fn)
    return [*names[:count], *(f"args[{index}]" for index in range(len(names), count))]


def _parameters(fn: Any) -> list[str]:
    try:
        parameters = parameters_of(fn).values()
    except (TypeError, ValueError):  # A function written in C.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
