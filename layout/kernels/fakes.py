"""Compare a custom operator's fake kernel, which torch.compile believes, with its real one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from layout.kernels import trees
from layout.kernels.schemas import operator_name
from layout.kernels.slots import placement_of
from layout.rules.strides import significant_strides


class _Described:
    """All that a fake kernel knows of a tensor."""

    def __init__(self, tensor: Any) -> None:
        self.placement, self.dtype, self.device = placement_of(tensor), tensor.dtype, tensor.device

    def empty(self) -> Any:
        place = self.placement
        memory = torch.empty(place.end, dtype=self.dtype, device=self.device)
        return memory.as_strided(place.sizes, place.strides, place.offset)


@dataclass(frozen=True)
class OperatorCall:
    """A call of a real kernel, with its inputs and outputs `described`."""

    operator: Any
    inputs: Any
    outputs: Any

    @property
    def name(self) -> str:
        return operator_name(self.operator)

    def mismatch(self) -> str | None:
        """How the fake kernel's outputs differ. Raises whatever the fake kernel raises."""
        real = dict(trees.leaves(self.outputs, "result"))
        fake = dict(trees.leaves(self._fake_outputs(), "result"))
        if real.keys() != fake.keys():
            return f"it returns {', '.join(fake)}, and the real kernel {', '.join(real)}"
        for path, tensor in real.items():
            if isinstance(tensor, _Described) and (field := _differing(fake[path], tensor)):
                return "`{}` has {} {}, and the real kernel gives {}".format(path, *field)
        return None

    def _fake_outputs(self) -> Any:
        if not _has_fake(self.operator):  # The real kernel might run, on tensors with no data.
            raise NotImplementedError("it has none")
        from torch._subclasses.fake_tensor import FakeTensorMode  # These take a second to import.
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        mode = FakeTensorMode(
            shape_env=ShapeEnv(), allow_fallback_kernels=False, allow_non_fake_inputs=True
        )
        with mode:
            args, kwargs = trees.mapped(
                self.inputs, lambda leaf: leaf.empty() if isinstance(leaf, _Described) else leaf
            )
            return self.operator(*args, **kwargs)


def described(tree: Any) -> Any:
    """`tree` without the data of its dense tensors."""

    def describe(leaf: Any) -> Any:
        is_dense = isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
        return _Described(leaf) if is_dense and not leaf.is_nested else leaf

    return trees.mapped(tree, describe)


def _has_fake(operator: Any) -> bool:
    """Registering a fake kernel registers a meta kernel too."""
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return all(_has_fake(getattr(operator, name)) for name in operator.overloads())
    return bool(operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.Meta))


def _differing(fake: Any, real: _Described) -> tuple[str, object, object] | None:
    """The first field that differs, and its two values."""
    if not isinstance(fake, torch.Tensor):
        return "type", type(fake).__name__, "Tensor"
    sizes, strides = real.placement.sizes, real.placement.strides
    if fake.dtype != real.dtype:
        return "dtype", fake.dtype, real.dtype
    if fake.dim() != len(sizes) or _contradicts(fake.shape, sizes):
        return "shape", tuple(fake.shape), sizes
    if _contradicts(fake.stride(), significant_strides(sizes, strides)):
        return "strides", fake.stride(), strides
    return None


def _contradicts(fake: Any, real: Any) -> bool:
    """A size that depends on the data is a symbol in the fake, and contradicts nothing."""
    pairs = zip(fake, real, strict=True)
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
