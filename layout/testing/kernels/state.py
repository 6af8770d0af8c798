"""What a call changes besides its arguments: random generators, and a module's own tensors."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

_SEED = 0x5EED  # Not 0, from which the example's own values may have been drawn.


class State:
    """`objects` are the function and everything that it is given."""

    def __init__(self, objects: Iterable[Any]) -> None:
        objects = list(objects)
        tensors = [each for each in objects if isinstance(each, torch.Tensor)]
        modules = [each for each in objects if isinstance(each, torch.nn.Module)]
        self._modules = list(dict.fromkeys(part for each in modules for part in each.modules()))
        self._parameters: dict[str, Any] = {}
        for module in modules:
            for name, parameter in module.named_parameters():
                taken = self._parameters.get(name, parameter) is not parameter
                self._parameters[f"{name} ({len(self._parameters)})" if taken else name] = parameter
        self._saved = [
            (module, name, tensor, tensor.detach().clone())
            for module in self._modules
            for own in (module.named_parameters, module.named_buffers)
            for name, tensor in own(recurse=False)
        ]
        devices = {each.device for each in [*tensors, *self._parameters.values()]}
        self._accelerators = [each for each in devices if each.type not in ("cpu", "meta")]
        self._generators = [each for each in objects if isinstance(each, torch.Generator)]

    def trained(self) -> dict[str, Any]:
        """The modules' parameters that get a gradient."""
        return {name: each for name, each in self._parameters.items() if each.requires_grad}

    @contextmanager
    def fresh(self, seed: int) -> Iterator[None]:
        """Seed every generator, and afterwards put everything back."""
        with ExitStack() as stack:
            stack.callback(self._restore_modules)
            for get, put, reseed in self._random_sources():
                stack.callback(put, get())
                reseed(_SEED + seed)
            yield

    def _random_sources(self) -> Iterator[tuple[Callable[..., Any], ...]]:
        """For each generator: how to get its state, how to set that, and how to seed it."""
        yield random.getstate, random.setstate, random.seed
        yield np.random.get_state, np.random.set_state, np.random.seed
        for generator in [torch.default_generator, *self._generators]:
            yield generator.get_state, generator.set_state, generator.manual_seed
        for device in self._accelerators:
            yield _accelerator_source(device)

    def _restore_modules(self) -> None:
        for module, name, tensor, values in self._saved:
            if getattr(module, name) is not tensor:
                setattr(module, name, tensor)
            if tensor.shape != values.shape:
                tensor.data = values.clone()
            with torch.inference_mode(tensor.is_inference()):
                tensor.data.copy_(values)  # Through `data`, which autograd does not watch.


def _accelerator_source(device: Any) -> tuple[Callable[..., Any], ...]:
    backend = getattr(torch, device.type)

    def put(state: Any) -> None:
        backend.set_rng_state(state, device)

    def reseed(seed: int) -> None:
        put(torch.Generator(device).manual_seed(seed).get_state())

    return lambda: backend.get_rng_state(device), put, reseed
