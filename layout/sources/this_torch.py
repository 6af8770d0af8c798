"""The torch that this process has imported, and snapshots of its tensors and storages."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.decode.source import Source
from layout.sources import probes
from layout.sources.fitting import Fit, fit, refuse_unless

_S = TypeVar("_S", bound=Snapshot)


def is_tensor(obj: object) -> bool:
    return _is_a(obj, "Tensor")


def is_storage(obj: object) -> bool:
    return _is_a(obj, "UntypedStorage") or _is_a(obj, "TypedStorage")


def source() -> Source:
    """This process's memory, once probe tensors have shown that the release's layout fits."""
    return _fit().source


def addresses(tensors: Sequence[Any]) -> list[int]:
    """Where the TensorImpls are. No code of a subclass runs."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return list(map(torch.Tensor._cdata.__get__, tensors))


def storage_snapshot(storage: Any) -> Snapshot:
    return _noted(decode(source(), "StorageImpl", probes.untyped(storage)._cdata))


def tensor_snapshot(tensor: Any) -> TensorSnapshot:
    return _noted(_decoded(tensor))


def _decoded(tensor: Any) -> TensorSnapshot:
    memory, (address,) = source(), addresses([tensor])
    snapshot = decode_tensor(memory, address)
    flags = snapshot.flags
    if not flags["has_symbolic_sizes_strides_"]:
        return snapshot
    # Asking torch would run a subclass's code in the one case, and might crash in the other.
    if flags["custom_sizes_strides_"] or flags["python_custom_sizes_strides_"] or snapshot.problems:
        return snapshot
    describe = _expressions(tensor, snapshot).get
    return decode_tensor(dataclasses.replace(memory, describe=describe), address)


def _expressions(tensor: Any, snapshot: TensorSnapshot) -> dict[int, str]:
    """The text of each node in a symbolic shape, by the node's address.

    Making a symbolic probe takes seconds, so this is also where that part of the layout is checked.
    """
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        sizes, strides, (offset,) = shape = probes.shape_of(torch, tensor)
    refuse_unless(probes.shape_facts(snapshot, shape), snapshot.release)
    numbers = {
        **{f"sizes_[{d}]": size for d, size in enumerate(sizes)},
        **{f"strides_[{d}]": stride for d, stride in enumerate(strides)},
        "storage_offset_": offset,
    }
    members = {region.address: region.via.rpartition("->")[2] for region in snapshot.regions}
    return {address: str(numbers[name]) for address, name in members.items() if name in numbers}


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
    """Torch is never imported for this: whoever holds one of its objects has done that."""
    return issubclass(type(obj), getattr(sys.modules.get("torch"), name, ()))
