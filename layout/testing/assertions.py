"""Assertions on what a tensor holds. They read snapshots, so simulated and real ones are alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from layout.api.inspect import inspect
from layout.c10.handle import Handle
from layout.decode.snapshot import Snapshot, StorageSnapshot, Symbolic, TensorSnapshot
from layout.errors import unknown_name
from layout.rules.constants import CUSTOM_SIZES
from layout.rules.contiguity import FLAGS
from layout.rules.strides import significant_strides
from layout.testing.failure import columns, failure
from layout.wording import counted

__tracebackhide__ = True

_SHAPE = ("type", "dtype", "sizes", "strides", "storage_offset")
_CACHED = ("numel", *FLAGS)
_STRIDES = ("all", "significant")


def assert_same_layout(
    actual: object, expected: object, *, ignore: Iterable[str] = (), strides: str = "all"
) -> None:
    """Two tensors agree on class, dtype, sizes, strides, offset, numel and the contiguity flags.

    Either may be simulated, real or a snapshot. Devices, addresses and values are not compared.
    `strides="significant"` leaves out the strides that no index can observe, as torch.compile does.
    """
    if strides not in _STRIDES:
        raise unknown_name("choice of strides", strides, _STRIDES)
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    for name in ignored:
        if name not in _SHAPE + _CACHED:
            raise unknown_name("field", name, _SHAPE + _CACHED)
    left, right = _layout_of(actual), _layout_of(expected)
    if strides == "significant":
        ignored += FLAGS  # They follow from the strides, and some from those that lead nowhere.
        seen = [significant_strides(each["sizes"], each["strides"]) for each in (left, right)]
        ignored += ["strides"] * (seen[0] == seen[1])
    rows = [
        (name, left[name], right[name])
        for name in left
        if name in right and name not in ignored and left[name] != right[name]
    ]
    if rows:
        headline = f"the layouts differ in {counted(len(rows), 'field')}"
        raise failure(headline, columns([("", "actual", "expected"), *rows]))


def assert_shared_storage(first: object, second: object) -> None:
    """Two tensors or storages have one StorageImpl, as a view and its base do."""
    left, right = _storage_of(first), _storage_of(second)
    if left and right and left.address == right.address:
        return
    headline = "the storages are not shared"
    if left and right and left.data_ptr and left.data_ptr == right.data_ptr:
        headline += ": they are two StorageImpls over the same data"
    labels = ("StorageImpl", "data_ptr", "nbytes", "device")
    rows = zip(labels, _storage_column(left), _storage_column(right), strict=True)
    raise failure(headline, columns([("", "first", "second"), *rows]))


def assert_no_problems(obj: object) -> None:
    """Nothing in `obj`, or in what it points to, breaks an invariant."""
    snapshot = _snapshot(obj)
    if snapshot.problems:
        headline = (
            f"the {snapshot.type} at {snapshot.address:#x} has "
            f"{counted(len(snapshot.problems), 'broken invariant')}"
        )
        where = [f"in {obj.block}"] if isinstance(obj, Handle) else []
        raise failure(headline, [*snapshot.problems, *where])


def _snapshot(obj: object) -> Snapshot:
    return obj if isinstance(obj, Snapshot) else inspect(obj)


def _layout_of(obj: object) -> dict[str, Any]:
    tensor = _snapshot(obj)
    if not isinstance(tensor, TensorSnapshot):
        raise TypeError(f"only tensors have a layout to compare, and this is a {tensor.type}")
    is_symbolic = tensor.flags["has_symbolic_sizes_strides_"]
    unread = Symbolic() in (*tensor.sizes, *tensor.strides, tensor.storage_offset)
    if unread or (tensor.flags["sizes_strides_policy_"] == CUSTOM_SIZES and not is_symbolic):
        # Its fields hold placeholders, which would equal those of any other such tensor.
        raise ValueError("this tensor's shape is not in its fields, so it cannot be compared")
    fields = {name: getattr(tensor, name) for name in _SHAPE}
    if is_symbolic:  # Its numel and flags are worked out on demand.
        return fields
    return {**fields, "numel": tensor.numel, **{name: tensor.flags[name] for name in FLAGS}}


def _storage_of(obj: object) -> StorageSnapshot | None:
    snapshot = _snapshot(obj)
    if isinstance(snapshot, TensorSnapshot):
        return snapshot.storage
    if isinstance(snapshot, StorageSnapshot):
        return snapshot
    raise TypeError(f"expected a tensor or a storage, not a {snapshot.type}")


def _storage_column(storage: StorageSnapshot | None) -> tuple[object, ...]:
    if storage is None:
        return "none", "", "", ""
    return hex(storage.address), hex(storage.data_ptr), storage.nbytes, storage.device
