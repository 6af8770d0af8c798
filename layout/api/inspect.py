"""`layout.inspect`: one function from any object, simulated or real, to its snapshot."""

from __future__ import annotations

from typing import Any

from layout.api.simulated import snapshot_of
from layout.c10.handle import Handle


def inspect(obj: object) -> Any:
    """Take a frozen Snapshot of a simulated object, or of a real tensor, storage or SymInt.

    It changes nothing, and never reads a tensor's data. The snapshot's class follows the object's:
    a tensor gives a TensorSnapshot, a storage a StorageSnapshot, and so on. Raises
    UnsupportedRelease for a real object if probe tensors show that its torch's layout is not known.
    """
    if isinstance(obj, Handle):
        return snapshot_of(obj)
    from layout.sources import this_torch

    if this_torch.is_tensor(obj):
        return this_torch.tensor_snapshot(obj)
    if this_torch.is_storage(obj):
        return this_torch.storage_snapshot(obj)
    if this_torch.is_symbolic_number(obj):
        return this_torch.number_snapshot(obj)
    kind = type(obj).__name__
    raise TypeError(
        f"expected a torch tensor or storage, a SymInt, or a simulated object, not {kind}"
    )
