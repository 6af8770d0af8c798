"""Put back what a call changes besides its arguments: tensors, their holders, and generators."""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import torch

from layout.kernels import reachable
from layout.kernels.reachable import Reachable, is_a
from layout.kernels.schemas import address_of
from layout.kernels.slots import is_movable, placement_of, stored
from layout.kernels.tolerance import are_equal

_SEED = 0x5EED  # Not 0, from which the example's own values may have been drawn.

LAZY = torch.nn.parameter.UninitializedTensorMixin

Undo = Callable[[], object]


class State:
    """What `reach` holds now. `devices` are those whose generators the call may draw from."""

    def __init__(self, reach: Reachable, devices: Iterable[Any]) -> None:
        self.lost: set[str] = set()  # The tensors that were changed, and could not be put back.
        self.has_lazy_tensors = bool(reach.of_type(LAZY))
        self._accelerators = [each for each in devices if each.type not in ("cpu", "meta")]
        self._generators = [each for _, each in reach.of_type(torch.Generator)]
        self._tensors = [(name, _saved_tensor(each)) for name, each in reach.of_type(torch.Tensor)]
        self._addresses = {
            address_of(each) for _, each in reach.of_type(torch.Tensor) if is_movable(each)
        }
        self._others = [undo for _, each in reach.found for undo in _saved(each)]

    @contextmanager
    def fresh(self, seed: int) -> Iterator[None]:
        """Seed every generator, and afterwards put everything back."""
        with self.seeded(seed):
            try:
                yield
            finally:
                self.restore()

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            for get, put, reseed in self._random_sources():
                stack.callback(put, get())
                reseed(_SEED + seed)
            yield

    def holds(self, value: Any) -> bool:
        """Whether this is a view of memory that `restore` will overwrite."""
        return is_movable(value) and address_of(value) in self._addresses

    def restore(self) -> None:
        for undo in self._others:
            undo()
        for name, undo in self._tensors:
            try:
                undo()
            except (RuntimeError, TypeError):
                self.lost.add(name)

    def _random_sources(self) -> Iterator[tuple[Callable[..., Any], ...]]:
        """For each generator: how to get its state, how to set that, and how to seed it."""
        yield random.getstate, random.setstate, random.seed
        yield np.random.get_state, np.random.set_state, np.random.seed
        for generator in [torch.default_generator, *self._generators]:
            yield generator.get_state, generator.set_state, generator.manual_seed
        for device in self._accelerators:
            yield _accelerator_source(device)


def _accelerator_source(device: Any) -> tuple[Callable[..., Any], ...]:
    backend = getattr(torch, device.type)

    def put(state: Any) -> None:
        backend.set_rng_state(state, device)

    def reseed(seed: int) -> None:
        put(torch.Generator(device).manual_seed(seed).get_state())

    return lambda: backend.get_rng_state(device), put, reseed


def _saved_tensor(tensor: Any) -> Undo:
    if is_a(tensor, LAZY):
        return _saved_lazy_tensor(tensor)
    view, is_dense, version = tensor.detach(), is_movable(tensor), _version(tensor)
    placement = placement_of(view) if is_dense else None
    values = (stored(view, placement) if placement else view).clone()
    gradient, requires_grad = tensor.grad if tensor.is_leaf else None, tensor.requires_grad

    def undo() -> None:
        # Writes go through `data`, which autograd does not watch.
        with torch.inference_mode(tensor.is_inference()):
            if placement:
                if placement_of(tensor) != placement or tensor.data_ptr() != view.data_ptr():
                    tensor.data = view
                if not are_equal(target := stored(view.data, placement), values):
                    target.copy_(values)
            elif tensor.is_nested or tensor.shape == values.shape:
                if _version(tensor) != version:
                    tensor.data.copy_(values)
            else:
                tensor.data = values.clone()
        if tensor.is_leaf and (
            tensor.grad is not gradient or tensor.requires_grad != requires_grad
        ):
            tensor.requires_grad_(requires_grad).grad = gradient
        if _version(tensor) != version:  # A graph of the caller's may have saved this tensor.
            old_version.__exit__(None, None, None)

    keeps_version = getattr(torch.autograd, "_unsafe_preserve_version_counter", nullcontext)
    old_version = nullcontext() if tensor.is_inference() else keeps_version(tensor)
    return undo


def _saved_lazy_tensor(tensor: Any) -> Undo:
    kind, data = type(tensor), tensor.data

    def undo() -> None:
        if type(tensor) is not kind:
            tensor.grad, tensor.data, tensor.__class__ = None, data, kind

    return undo


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _saved(value: Any) -> Iterator[Undo]:
    """A holder of tensors is put back whole, since its other entries may describe them."""
    if is_a(value, np.ndarray):
        if value.flags.writeable and not value.dtype.hasobject:
            yield partial(np.copyto, value, value.copy())
    elif is_a(value, np.random.Generator):
        yield partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    elif is_a(value, FunctionType):
        if _has_tensor((before := reachable.variables(value)).values()) or _has_none(before):
            yield partial(_reset_variables, value, before)
    elif is_a(value, torch.nn.Module):
        yield partial(object.__setattr__, value, "__class__", type(value))  # A lazy one's changes.
        for holder in (vars(value), *vars(value).values()):
            if is_a(holder, dict, list):
                yield partial(_reset, holder, holder.copy())
    elif is_a(value, dict, list):
        if _has_tensor(_items(value)):
            yield partial(_reset, value, dict(value) if is_a(value, dict) else list(value))
    elif (own := reachable.attributes(value)) is not None:
        yield partial(_reset_attributes, own, dict(own))


def _reset(holder: Any, before: Any) -> None:
    if len(holder) == len(before) and all(map(operator.is_, _items(holder), _items(before))):
        return
    holder.clear()
    if is_a(holder, dict):
        holder.update(before)
    else:
        holder.extend(before)


def _reset_attributes(own: dict[str, Any], before: dict[str, Any]) -> None:
    if _has_tensor(own.values()) or _has_tensor(before.values()):
        _reset(own, before)


def _reset_variables(function: FunctionType, before: dict[str, Any]) -> None:
    now = reachable.variables(function)
    if not _has_tensor(now.values()) and not _has_tensor(before.values()):
        return
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for name in [name for name, value in before.items() if now.get(name) is not value]:
        if name in cells:
            cells[name].cell_contents = before[name]
        else:
            function.__globals__[name] = before[name]


def _items(holder: Any) -> Iterable[Any]:
    items: Iterable[Any] = dict.values(holder) if is_a(holder, dict) else holder
    return items


def _has_tensor(values: Iterable[Any]) -> bool:
    return any(is_a(each, torch.Tensor) for each in values)


def _has_none(variables: dict[str, Any]) -> bool:
    """Such a variable may come to hold a tensor."""
    return any(each is None for each in variables.values())
