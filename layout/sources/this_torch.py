"""Take snapshots of the tensors, storages and SymInts of the torch that this process imported."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import MappingProxyType
from typing import Any, TypeVar

from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import Snapshot, TensorSnapshot, ValueSnapshot, with_hints
from layout.decode.source import Source
from layout.sources import probes, sym_nodes
from layout.sources.fitting import Fit, fit, refuse_unless

_S = TypeVar("_S", bound=Snapshot)


def is_tensor(obj: object) -> bool:
    return _is_a(obj, "Tensor")


def is_storage(obj: object) -> bool:
    return _is_a(obj, "UntypedStorage") or _is_a(obj, "TypedStorage")


def is_symbolic_number(obj: object) -> bool:
    return any(_is_a(obj, name) for name in ("SymInt", "SymFloat", "SymBool"))


def source() -> Source:
    """Give this process's memory, once probe tensors have shown that a release's layout fits."""
    return _fit().source


def addresses(tensors: Sequence[Any]) -> list[int]:
    """Find where the TensorImpls are. No code of a subclass runs."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return list(map(torch.Tensor._cdata.__get__, tensors))


def storage_snapshot(storage: Any) -> Snapshot:
    address = probes.untyped(storage)._cdata
    return _noted(_with_expressions(lambda memory: decode(memory, "StorageImpl", address)))


def tensor_snapshot(tensor: Any) -> TensorSnapshot:
    (address,) = addresses([tensor])
    snapshot = _with_expressions(lambda memory: decode_tensor(memory, address))
    if snapshot.flags["has_symbolic_sizes_strides_"]:
        _check_symbolic_shape(tensor, snapshot)
    return _noted(snapshot)


def number_snapshot(number: Any) -> ValueSnapshot:
    """Take a snapshot of a torch.SymInt, SymFloat or SymBool. It has no struct, so no regions."""
    node = number.node
    note = "this is a Python object; C++ wraps it in a node only when a call or a tensor takes it"
    return ValueSnapshot(
        release=source().release,
        address=id(number),
        type=f"torch.{type(number).__name__}",
        value=sym_nodes.symbolic(node),
        problems=(),
        notes=(*sym_nodes.origins(node), note),
        regions=(),
        labels=MappingProxyType({}),
    )


def _with_expressions(decoder: Callable[[Source], _S]) -> _S:
    """Decode an object that the caller holds, with the expression and the hint of each node."""
    memory = source()
    snapshot = decoder(memory)
    if snapshot.problems:  # A pointer may then lead to a node that has been freed.
        return snapshot
    wrappers = (region.address for region in snapshot.regions if region.kind == "SymNodeImpl")
    nodes = {address: sym_nodes.python_node(memory, address) for address in wrappers}
    values = {at: sym_nodes.symbolic(node) for at, node in nodes.items() if node is not None}
    if not values:
        return snapshot
    texts = {address: value.text for address, value in values.items()}
    snapshot = decoder(dataclasses.replace(memory, describe=texts.get))
    return with_hints(snapshot, {address: value.hint for address, value in values.items()})


def _check_symbolic_shape(tensor: Any, snapshot: TensorSnapshot) -> None:
    """Compare a symbolic shape with torch's, since making a symbolic probe would take seconds."""
    torch, flags = sys.modules["torch"], snapshot.flags
    # Asking torch would run a subclass's code in the one case, and might crash in the other.
    if flags["custom_sizes_strides_"] or flags["python_custom_sizes_strides_"] or snapshot.problems:
        return
    with torch._C.DisableTorchFunction():
        shape = probes.shape_of(torch, tensor)
    refuse_unless(probes.shape_facts(snapshot, shape), snapshot.release)


@cache
def _probed(version: str) -> Fit:
    # Torch's modes belong to a thread, so in a new one the caller's neither see nor alter probes.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(fit, sys.modules["torch"], version).result()


def _fit() -> Fit:
    return _probed(str(sys.modules["torch"].__version__))


def _noted(snapshot: _S) -> _S:
    notes = _fit().notes
    return dataclasses.replace(snapshot, notes=snapshot.notes + notes) if notes else snapshot


def _is_a(obj: object, name: str) -> bool:
    """Test for one of torch's classes. Whoever holds such an object has imported torch already."""
    return issubclass(type(obj), getattr(sys.modules.get("torch"), name, ()))
