"""Copy a tensor from real torch into a simulator, and back. The whole storage goes with it."""

from __future__ import annotations

import sys
from typing import Any, cast

from layout.abi import classes
from layout.aten.tensor import Tensor
from layout.c10 import allocator
from layout.c10.machine import Machine
from layout.c10.storage_impl import Storage
from layout.decode.snapshot import TensorSnapshot
from layout.errors import LayoutError, UnsupportedRelease
from layout.rules import key_set
from layout.sources import this_torch


def from_torch(machine: Machine, real: object) -> Tensor:
    if not this_torch.is_tensor(real):
        raise TypeError(f"expected a torch.Tensor, not {type(real).__name__}")
    snapshot, release = this_torch.tensor_snapshot(real), machine.release
    if reason := _why_no_twin(snapshot):
        raise LayoutError(f"this tensor cannot be simulated: {reason}")
    assert snapshot.storage is not None
    dtype, device = release.dtypes.named(snapshot.dtype), release.devices.named(snapshot.device)
    keys, nbytes = key_set.for_tensor(release, device), cast(int, snapshot.storage.nbytes)
    storage = Storage.create(machine, nbytes, device, snapshot.storage.resizable)
    if nbytes and allocator.holds_bytes(machine, device):
        data = this_torch.source().read(snapshot.storage.data_ptr, nbytes)
        machine.heap.window(storage.data(), nbytes)[:] = _resolved(data, snapshot)
    twin = Tensor.make(machine, storage, keys, dtype, device)
    twin.set_sizes_and_strides(*cast(Any, (snapshot.sizes, snapshot.strides)))
    twin.set_storage_offset(cast(int, snapshot.storage_offset))
    twin.version_counter().fields.version_ = snapshot.version or 0
    return twin


def to_torch(tensor: Tensor) -> Any:
    view = tensor.concrete(tensor.geometry())
    storage, name = tensor.unsafe_storage(), tensor.dtype()
    tensor.check_strided(view)
    has_data = tensor.device() != "meta"
    if has_data:
        tensor.memory()  # Refuses a tensor whose values are not simulated.
    nbytes = storage.nbytes()
    data = tensor.machine.heap.read(storage.data(), nbytes) if has_data and nbytes else b""
    torch = _import_torch()
    if not hasattr(torch, name):
        raise UnsupportedRelease(f"torch {torch.__version__} has no dtype {name}")
    if name.startswith("q"):
        raise LayoutError(f"a real {name} tensor needs a scale, which a simulated one lacks")
    if data:
        copy = torch.UntypedStorage.from_buffer(data, dtype=torch.uint8)
    else:
        copy = torch.UntypedStorage(nbytes, device=tensor.device())
    real = torch.empty(0, dtype=getattr(torch, name), device=tensor.device())
    real.set_(copy, view.offset, view.sizes, view.strides)
    real = real.conj() if tensor.is_conj() else real
    return real._neg_view() if tensor.is_neg() else real


def _why_no_twin(snapshot: TensorSnapshot) -> str | None:
    storage = snapshot.storage
    if snapshot.type != classes.TENSOR or storage is None:
        return f"its class is {snapshot.type}, and only the plain dense class is copied"
    if snapshot.flags["sizes_strides_policy_"] or not isinstance(storage.nbytes, int):
        return "its sizes are symbolic, or a subclass answers for them"
    if storage.nbytes and not storage.data_ptr and snapshot.device != "meta":
        return "its storage holds no data, as in a wrapper subclass or a zero tensor"
    return None


def _resolved(data: bytes, snapshot: TensorSnapshot) -> bytes | bytearray:
    """The values that a twin stores: those that a conjugate or negative view shows."""
    keys, count = snapshot.dispatch_keys, len(data) // snapshot.itemsize
    if not count or not {key_set.CONJUGATE, key_set.NEGATIVE} & set(keys):
        return data
    torch, copy = sys.modules["torch"], bytearray(data)
    values = torch.frombuffer(copy, dtype=getattr(torch, str(snapshot.dtype)), count=count)
    if key_set.CONJUGATE in keys:
        torch.view_as_real(values)[:, 1].neg_()
    if key_set.NEGATIVE in keys:
        values.neg_()
    return copy


def _import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise LayoutError(f"to_torch needs torch ({error}); numpy() does not") from error
    return torch
