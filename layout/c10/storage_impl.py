"""c10::StorageImpl: a run of bytes that any number of tensors share.

Its size is a SymInt. To keep `nbytes()` to one test, a bool in what would be padding caches whether
that SymInt is a pointer. The setters do not all keep the cache right, and neither do these.
"""

from __future__ import annotations

from layout.abi import classes
from layout.abi.devices import Device
from layout.c10 import allocator
from layout.c10.allocator import Allocation, DataPtr
from layout.c10.intrusive_ptr import Counted
from layout.c10.machine import Machine
from layout.c10.sym_int import SymInt
from layout.errors import CheckError
from layout.rules import arguments, words


class Storage(Counted):
    """A strong reference to a StorageImpl."""

    __slots__ = ()
    STRUCT = "StorageImpl"

    @classmethod
    def _create(cls, machine: Machine, nbytes: SymInt, device: Device, resizable: bool) -> Storage:
        """The struct is allocated first, and then its data. A size on the heap gets no data."""
        self = cls._new(machine, classes.STORAGE)
        on_heap = nbytes.is_heap_allocated()
        wanted = 0 if on_heap else words.unsigned(nbytes.as_int_unchecked())
        self._data_ptr()._assign(allocator.allocate(machine, device, wanted))
        self._size().copy_from(nbytes)
        self._set_flag(on_heap)
        self.fields.resizable_ = resizable
        self.fields.allocator_ = allocator.allocator_of(machine, device)
        return self

    def nbytes(self) -> int:
        """Trusts the cached flag, and so returns a tagged pointer if that is wrongly false."""
        if getattr(self.fields, self.machine.traits.heap_size_flag):
            raise CheckError(
                "nbytes() needs a plain size, and this storage's flag says it has none"
            )
        return words.unsigned(self._size().as_int_unchecked())

    def sym_nbytes(self) -> SymInt:
        return self._size().copy()

    def set_nbytes(self, nbytes: int | SymInt) -> None:
        """Two overloads. Given an int it clears the flag; given a SymInt it leaves it as it was."""
        if isinstance(nbytes, SymInt):
            argument = self._peer(nbytes, SymInt).copy()
            if self.machine.traits.set_nbytes_moves:
                self._size().move_from(argument)
            else:
                self._size().copy_from(argument)
        else:
            # A size_t from 2^63 up turns negative here, and may be promoted behind the flag's back.
            self._size().copy_from(words.signed(arguments.size_t(nbytes)))
            self._set_flag(False)

    def reset(self) -> None:
        """Free the data, and become empty."""
        self._data_ptr()._clear()
        self.set_nbytes(0)

    def data(self) -> int:
        """The address of the data; 0 for none."""
        return int(self.fields.data_ptr_.ptr_.data_)

    def device(self) -> str:
        return str(self._data_ptr()._device())

    def resizable(self) -> bool:
        return bool(self.fields.resizable_)

    def set_resizable(self, resizable: bool) -> None:
        if resizable and not self.fields.allocator_:
            raise CheckError("a storage without an allocator cannot be resizable")
        self.fields.resizable_ = bool(resizable)

    def share_external_pointer(self, address: int, nbytes: int, *, owns: bool = False) -> None:
        """UniqueStorageShareExternalPointer: use memory from elsewhere, such as `heap.malloc`.

        With `owns`, the storage frees it in the end. Either way it can no longer be resized.
        """
        address, nbytes = arguments.size_t(address), arguments.size_t(nbytes)
        deleter = self.machine.static_address(allocator.FREE if owns else allocator.DELETE_NOTHING)
        data_ptr = self._data_ptr()
        data_ptr._assign(Allocation(address, address, deleter, data_ptr._device()))
        self.set_nbytes(nbytes)
        self.fields.allocator_ = 0
        self.fields.resizable_ = False

    def resize_(self, nbytes: int) -> None:
        """Move to new data of this size, keeping the bytes that fit, as torch's storages do."""
        nbytes = arguments.size_t(nbytes)
        if not self.fields.resizable_:
            raise CheckError("this storage cannot be resized")
        machine, data_ptr = self.machine, self._data_ptr()
        old, kept = self.data(), min(nbytes, self.nbytes())
        copies = old and kept and allocator.holds_bytes(machine, data_ptr._device())
        if copies:
            machine.heap.locate(old, kept, "resizing a storage reads")
        new = allocator.allocate(machine, data_ptr._device(), nbytes)
        if copies:
            machine.heap.memcpy(new.data, old, kept)
        data_ptr._assign(new)
        self.set_nbytes(nbytes)

    def _release_resources(self) -> None:
        """Only weak references are left, and they have no use for the data."""
        self._data_ptr()._clear()

    def _destruct_members(self) -> None:
        self._size()._destruct()
        self._data_ptr()._clear()

    def _size(self) -> SymInt:
        return self._member(SymInt, "size_bytes_")

    def _data_ptr(self) -> DataPtr:
        return self._member(DataPtr, "data_ptr_")

    def _set_flag(self, on_heap: bool) -> None:
        setattr(self.fields, self.machine.traits.heap_size_flag, on_heap)
