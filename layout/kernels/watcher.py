"""Watch a kernel run: fill and guard the tensors that it makes, and note its custom operators."""

from __future__ import annotations

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from layout.kernels import fakes, origins, schemas
from layout.kernels.slots import GUARD, is_movable, is_vast, placement_of, viewed

_SPARE = 0xA5
_UNWRITTEN = {torch.empty, torch.empty_like, torch.empty_strided}
_UNWRITTEN |= {torch.Tensor.new_empty, torch.Tensor.new_empty_strided}
_WRITTEN = {torch.zeros, torch.zeros_like, torch.Tensor.new_zeros, torch.clone, torch.Tensor.clone}
_WRITTEN |= {torch.full, torch.full_like, torch.Tensor.new_full}
_FACTORIES = _UNWRITTEN | _WRITTEN


class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """It sees calls made from Python. A dispatch mode would see more, but changes what runs.

    With `adds_room`, a tensor that the kernel makes gets room to be written with the wrong strides.
    """

    def __init__(self, blank: int, adds_room: bool) -> None:
        super().__init__()
        self.operators: list[fakes.OperatorCall] = []
        self.mutated: set[int] = set()  # The storages that a schema says are written.
        self.overwritten: dict[tuple[str, str], int] = {}  # By operator and read-only argument.
        self._blank, self._adds_room = blank, adds_room
        self._asked_for: dict[Any, int] = {}  # The bytes of each storage that the kernel made.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_compiling():
            return func(*args, **kwargs)
        if func is torch.autograd.grad:
            return self._follow(func, types, args, kwargs)
        if origins.is_custom(func):
            return self._call_operator(func, types, args, kwargs)
        result = func(*args, **kwargs)
        is_new = func in _FACTORIES and kwargs.get("out") is None and not kwargs.get("pin_memory")
        if is_new and self._adds_room and is_movable(result):
            self._guard(result, is_written=func in _WRITTEN)
        return result

    def overrun(self, tensor: Any) -> int:
        """How many bytes past its end the kernel wrote, if this is a tensor that it made."""
        if not is_movable(tensor):
            return 0
        storage = tensor.untyped_storage()
        asked_for = self._asked_for.get(StorageWeakRef(storage), 0)
        if placement_of(tensor).end * tensor.element_size() > asked_for:
            return 0  # It was made out of our sight, or has been resized since.
        room = _bytes(storage)[asked_for : 2 * asked_for + GUARD]
        if room.amin() == _SPARE == room.amax():
            return 0
        return int((room != _SPARE).nonzero()[-1]) + 1

    def _call_operator(self, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
        inputs, promises = fakes.described((args, kwargs)), schemas.Promises(operator, args, kwargs)
        result = self._follow(operator, types, args, kwargs)
        call = fakes.OperatorCall(operator, inputs, fakes.described(result))
        self.operators.append(call)
        self.mutated |= promises.mutated
        for name, tensor in promises.broken():
            self.overwritten[call.name, name] = schemas.address_of(tensor)
        return result

    def _follow(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Go on watching inside `func`, where this torch can."""
        if not hasattr(torch.overrides, "redispatch_function"):
            return func(*args, **kwargs)
        with self:
            return torch.overrides.redispatch_function(func, types, args, kwargs)

    def _guard(self, tensor: Any, is_written: bool) -> None:
        """Move it to a larger storage. Not every device can resize one."""
        placement, nbytes = placement_of(tensor), tensor.untyped_storage().nbytes()
        if is_vast(placement, tensor.element_size()):
            return
        memory = torch.empty(2 * nbytes + GUARD, dtype=torch.uint8, device=tensor.device)
        memory[nbytes:].fill_(_SPARE)
        if is_written:
            memory[:nbytes].copy_(_bytes(tensor.untyped_storage()))
        else:
            memory[:nbytes].fill_(self._blank & 1 if tensor.dtype == torch.bool else self._blank)
        tensor.data = viewed(memory.untyped_storage(), tensor.dtype, placement)
        self._asked_for[StorageWeakRef(tensor.untyped_storage())] = nbytes


def _bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def is_compiling() -> bool:
    """torch.compile traces a mode along with the function, and must find nothing in this one."""
    return hasattr(torch, "compiler") and getattr(torch.compiler, "is_compiling", bool)()
