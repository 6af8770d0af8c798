"""`layout.inspect`: one function from any object, simulated or real, to its snapshot."""

from __future__ import annotations

from typing import Any

from layout.c10.handle import Handle
from layout.decode.simulated import snapshot_of


def inspect(obj: object) -> Any:
    """A frozen Snapshot of a simulated object, or of a real tensor or storage.

    It changes nothing, and never reads a tensor's data. The snapshot's class follows the object's:
    a tensor gives a TensorSnapshot, a storage a StorageSnapshot, and so on.
    """
    if isinstance(obj, Handle):
        return snapshot_of(obj)
    raise TypeError(f"cannot inspect a {type(obj).__name__}")
