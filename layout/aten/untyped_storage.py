"""torch.UntypedStorage: the one Python object of a StorageImpl, however many tensors share it."""

from __future__ import annotations

from typing import Any

from layout.aten.spellings import int_if_plain
from layout.c10.marks import public
from layout.c10.storage_impl import Storage


class UntypedStorage(Storage):
    __slots__ = ()

    @classmethod
    def of(cls, storage: Storage) -> UntypedStorage:
        """The handle that Python still has, or else a new one."""
        machine = storage.machine
        handle: UntypedStorage | None = machine.python_objects.get(storage.this)
        if handle is None or handle.is_gone():
            handle = machine.python_objects[storage.this] = cls.own(machine, storage.retain())
        return handle

    @public("StorageImpl::sym_nbytes", "Gives the size. As in Python's torch, it may be a SymInt.")
    def nbytes(self) -> Any:
        return int_if_plain(self.sym_nbytes()) if self.is_fake() else super().nbytes()
