"""Give torch a TensorImpl that the simulator built, and have it work on those very bytes.

Only the addresses of code are replaced: the vtables, the allocator and the deleter. Torch then
frees blocks that the simulator still lists, so this is for a process that never cleans up.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from typing import Any

from layout.api.simulated import source_of
from layout.api.simulator import Simulator
from layout.aten.tensor import Tensor
from layout.c10.machine import Machine
from layout.decode.objects import decode_tensor
from layout.decode.snapshot import TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import field_of, get
from layout.sources import probes
from layout.sources.probes import Fact

_CODE_POINTERS = {
    "TensorImpl": ("vptr",),
    "VersionCounter": ("vptr",),
    "StorageImpl": ("vptr", "allocator_"),
}
_DELETER = "data_ptr_.ptr_.ctx_.deleter"
_SHAPES = {(2, 3, 4): (3, 2, 1, 2, 1, 2, 2), (1, 2, 1, 3, 2, 2): (4, 5)}
"""A shape, and what it is resized to: out of line with more data, and back inline with less."""

_COMPARED = ("sizes", "strides", "numel", "flags", "key_set", "version")

_HANDED_OVER: list[object] = []
"""The objects whose memory torch may share, which are kept until the process exits."""

_deleted: list[int] = []
_delete = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_deleted.append)
"""A deleter that only notes its argument. Torch's own may expect a block from mimalloc."""


def steps(torch: Any, real: Source) -> Iterator[tuple[str, Iterator[Fact]]]:
    """Yield each hand-over: a description for the log, and the facts that come of doing it."""
    sim = Simulator(real.release)
    _HANDED_OVER.append(sim)
    for sizes, resized in _SHAPES.items():
        doing = f"handing torch a simulated tensor of shape {sizes}, to print, sum and resize"
        yield doing, _hand_over(torch, real, sim, sizes, resized)


def _hand_over(
    torch: Any, real: Source, sim: Simulator, sizes: Sequence[int], resized: Sequence[int]
) -> Iterator[Fact]:
    given, kept = _counting(sim, sizes), _counting(sim, sizes)
    machine = given.machine
    native = torch.arange(given.numel(), dtype=torch.float32).view(sizes).clone()
    _borrow_code(machine, given, decode_tensor(real, native._cdata))
    tensor = torch._C._wrap_tensor_impl(_capsule(given.address))
    _HANDED_OVER.append(tensor)
    yield Fact("TensorImpl", "address", hex(given.address), hex(tensor._cdata))
    yield Fact("TensorImpl", "printed", repr(tensor), repr(native))
    yield Fact("TensorImpl", "sum", tensor.sum().item(), native.sum().item())

    old_data, grows = tensor.data_ptr(), math.prod(resized) > math.prod(sizes)
    _deleted.clear()
    tensor.resize_(resized)
    freed = [old_data] if grows else []
    yield Fact("StorageImpl", "what the deleter is given", list(_deleted), freed)
    kept.resize_(resized)
    by_torch = decode_tensor(real, given.address)
    by_model = decode_tensor(source_of(machine), kept.address)
    for name in _COMPARED:
        values = (getattr(snapshot, name) for snapshot in (by_model, by_torch))
        yield Fact("TensorImpl", f"{name} after resize_", *values)
    count = min(native.numel(), tensor.numel())
    values = (each.flatten()[:count].tolist() for each in (tensor, native))
    yield Fact("StorageImpl", "data after resize_", *values)
    yield from probes.facts(torch, tensor, by_torch)


def _counting(sim: Simulator, sizes: Sequence[int]) -> Tensor:
    """A simulated float32 tensor that holds 0, 1, 2 and so on."""
    tensor = sim.empty(sizes)
    floats = memoryview(tensor.memory()).cast("f")
    for i in range(len(floats)):
        floats[i] = i
    _HANDED_OVER.append(tensor)
    return tensor


def _borrow_code(machine: Machine, tensor: Tensor, donor: TensorSnapshot) -> None:
    """Point a simulated tensor at the vtables and allocator of a real one, and at our deleter."""
    donors = {region.kind: region for region in donor.regions}
    for region in decode_tensor(source_of(machine), tensor.address).regions:
        memory = machine.heap.window(region.address, len(region.data))
        for path in _CODE_POINTERS.get(region.kind, ()):
            field_of(region, path).write(memory, get(donors[region.kind], path))
        if region.kind == "StorageImpl":
            deleter = ctypes.cast(_delete, ctypes.c_void_p).value
            field_of(region, _DELETER).write(memory, deleter or 0)


def _capsule(address: int) -> object:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return signature(("PyCapsule_New", ctypes.pythonapi))(address, None, None)
