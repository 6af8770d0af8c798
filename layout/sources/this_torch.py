"""The torch that this process has imported, and snapshots of its tensors and storages."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from layout.abi.release import Release, release_of
from layout.decode.objects import decode, decode_tensor
from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.decode.source import Source
from layout.errors import UnsupportedRelease
from layout.sources import probes
from layout.sources.memory import ProcessMemory

_DIFFERENCES_LISTED = 5


def is_tensor(obj: object) -> bool:
    return _is_a(obj, "Tensor")


def is_storage(obj: object) -> bool:
    return _is_a(obj, "UntypedStorage") or _is_a(obj, "TypedStorage")


def source() -> Source:
    """This process's memory, once probe tensors have shown that the release's layout fits."""
    return _probed(str(sys.modules["torch"].__version__))


def addresses(tensors: Sequence[Any]) -> list[int]:
    """Where the TensorImpls are. No code of a subclass runs."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return list(map(torch.Tensor._cdata.__get__, tensors))


def storage_snapshot(storage: Any) -> Snapshot:
    return decode(source(), "StorageImpl", probes.untyped(storage)._cdata)


def tensor_snapshot(tensor: Any) -> TensorSnapshot:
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
    _refuse_unless(probes.shape_facts(snapshot, shape), snapshot.release)
    numbers = {
        **{f"sizes_[{d}]": size for d, size in enumerate(sizes)},
        **{f"strides_[{d}]": stride for d, stride in enumerate(strides)},
        "storage_offset_": offset,
    }
    members = {region.address: region.via.rpartition("->")[2] for region in snapshot.regions}
    return {address: str(numbers[name]) for address, name in members.items() if name in numbers}


@cache
def _probed(version: str) -> Source:
    torch, memory = sys.modules["torch"], ProcessMemory()
    library = Path(torch._C.__file__).with_name("lib") / "libc10.so"
    candidate = Source.of_process(release_of(version, library), memory.read)
    # Torch's modes belong to a thread, so in a new one the caller's neither see nor alter probes.
    with ThreadPoolExecutor(1) as pool:
        facts = pool.submit(list, probes.probe_facts(torch, candidate)).result()
    _refuse_unless(facts, candidate.release)
    return candidate


def _refuse_unless(facts: Iterable[probes.Fact], release: Release) -> None:
    wrong = {(fact.struct, fact.field): fact for fact in facts if not fact.holds}
    if wrong:
        lines = [
            f"\n  {struct}::{field} reads as {decoded}, but should be {real}"
            for struct, field, decoded, real in wrong.values()
        ]
        raise UnsupportedRelease(
            f"this build is not laid out as torch {release} is, so it will not be read. "
            f"`c10-layout verify` reports its real layout.{''.join(lines[:_DIFFERENCES_LISTED])}"
        )


def _is_a(obj: object, name: str) -> bool:
    """Torch is never imported for this: whoever holds one of its objects has done that."""
    return issubclass(type(obj), getattr(sys.modules.get("torch"), name, ()))
