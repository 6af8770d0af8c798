"""Watch a kernel run: fill and guard the tensors that it makes, and note its custom operators."""

from __future__ import annotations

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from layout.testing.kernels import fakes
from layout.testing.kernels.slots import GUARD, is_movable, placement_of

_SPARE = 0xA5
_UNWRITTEN = {torch.empty, torch.empty_like, torch.empty_strided}
_UNWRITTEN |= {torch.Tensor.new_empty, torch.Tensor.new_empty_strided}
_WRITTEN = {torch.zeros, torch.zeros_like, torch.Tensor.new_zeros, torch.clone, torch.Tensor.clone}
_WRITTEN |= {torch.full, torch.full_like, torch.Tensor.new_full}
_FACTORIES = _UNWRITTEN | _WRITTEN


class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """It sees calls made from Python. A dispatch mode would see more, but changes what runs."""

    def __init__(self, blank: int) -> None:
        super().__init__()
        self.operators: list[fakes.OperatorCall] = []
        self._blank = blank
        self._asked_for: dict[Any, int] = {}  # The bytes of each storage that the kernel made.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_compiling():
            return func(*args, **kwargs)
        if func is torch.autograd.grad:
            return self._follow(func, types, args, kwargs)
        if fakes.is_custom(func):
            inputs = fakes.described((args, kwargs))
            result = self._follow(func, types, args, kwargs)
            self.operators.append(fakes.OperatorCall(func, inputs, fakes.described(result)))
            return result
        result = func(*args, **kwargs)
        if func in _FACTORIES and kwargs.get("out") is None and is_movable(result):
            self._guard(result, is_written=func in _WRITTEN)
        return result

    def overran(self, tensor: Any) -> bool:
        """Whether the kernel wrote past the end of a tensor that it made."""
        if not is_movable(tensor):
            return False
        storage = tensor.untyped_storage()
        asked_for = self._asked_for.get(StorageWeakRef(storage), 0)
        if placement_of(tensor).end * tensor.element_size() > asked_for:
            return False  # It was made out of our sight, or has been resized since.
        lowest, highest = _bytes(storage)[asked_for : 2 * asked_for + GUARD].aminmax()
        return bool(lowest != _SPARE or highest != _SPARE)

    def _follow(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Go on watching inside `func`, where this torch can."""
        if not hasattr(torch.overrides, "redispatch_function"):
            return func(*args, **kwargs)
        with self:
            return torch.overrides.redispatch_function(func, types, args, kwargs)

    def _guard(self, tensor: Any, is_written: bool) -> None:
        storage = tensor.untyped_storage()
        nbytes = storage.nbytes()
        storage.resize_(2 * nbytes + GUARD)  # Enough to be written with an argument's strides.
        self._asked_for[StorageWeakRef(storage)] = nbytes
        memory = _bytes(storage)
        memory[nbytes:].fill_(_SPARE)
        if not is_written:
            memory[:nbytes].fill_(self._blank & 1 if tensor.dtype == torch.bool else self._blank)


def _bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _is_compiling() -> bool:
    """torch.compile traces a mode along with the function, and must find nothing in this one."""
    return hasattr(torch, "compiler") and getattr(torch.compiler, "is_compiling", bool)()
