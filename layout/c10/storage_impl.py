"""c10::StorageImpl: a run of bytes that any number of tensors share.

Its size is a SymInt. To keep `nbytes()` to one test, a bool in what would be padding caches whether
that SymInt is a pointer. The setters do not all keep the cache right, and neither do these.
"""

from __future__ import annotations

from typing import NoReturn

from layout.abi import classes
from layout.abi.devices import Device
from layout.c10 import allocator
from layout.c10.allocator import Allocation, DataPtr
from layout.c10.intrusive_ptr import Counted
from layout.c10.machine import Machine
from layout.c10.marks import internal, public
from layout.c10.sym_int import SymInt
from layout.errors import CheckError
from layout.rules import arguments, words


class Storage(Counted):
    """A strong reference to a StorageImpl."""

    __slots__ = ()
    STRUCT = "StorageImpl"

    @classmethod
    def create(
        cls, machine: Machine, nbytes: SymInt | int, device: Device, resizable: bool
    ) -> Storage:
        if isinstance(nbytes, SymInt) or words.is_pointer(nbytes := arguments.int64(nbytes)):
            nbytes = SymInt.convert(machine, nbytes)
        return cls.make(machine, nbytes, device, resizable)

    @internal("StorageImpl::StorageImpl", write="A storage knows its size and its allocator.")
    def construct(self, nbytes: SymInt | int, device: Device, resizable: bool) -> None:
        """The struct was allocated first, and now its data is. A size on the heap gets no data."""
        machine, raw = self.machine, self.fields
        super().construct(classes.STORAGE)
        raw.resizable_, raw.allocator_ = resizable, allocator.allocator_of(machine, device)
        if isinstance(nbytes, SymInt):
            self._size().construct_copy(nbytes)
        else:
            raw.size_bytes_.data_ = nbytes
        on_heap = words.is_pointer(raw.size_bytes_.data_)
        self._set_flag(on_heap)
        wanted = 0 if on_heap else words.unsigned(raw.size_bytes_.data_)
        self._data_ptr().assign(allocator.allocate(machine, device, wanted))

    @public("StorageImpl::nbytes", "Tests only the cached flag, and trusts it.")
    def nbytes(self) -> int:
        return self.plain_nbytes()

    def plain_nbytes(self) -> int:
        if getattr(self.fields, self.machine.traits.heap_size_flag):
            raise CheckError(
                "nbytes() needs a plain size, and this storage's flag says it has none"
            )
        return words.unsigned(self.fields.size_bytes_.data_)

    @public("StorageImpl::sym_nbytes", "Copies the size, as a SymInt.")
    def sym_nbytes(self) -> SymInt:
        return self._size().copy()

    @public("StorageImpl::set_nbytes", write="Only the overload for an int clears the cached flag.")
    def set_nbytes(self, nbytes: int | SymInt) -> None:
        if isinstance(nbytes, SymInt):
            argument = self.peer(nbytes, SymInt).copy()
            if self.machine.traits.set_nbytes_moves:
                self._size().move_from(argument)
            else:
                self._size().copy_from(argument)
        else:
            # A size_t from 2^63 up turns negative here, and may be promoted behind the flag's back.
            self._size().copy_from(words.signed(arguments.size_t(nbytes)))
            self._set_flag(False)

    @public("StorageImpl::reset", "Frees the data, and becomes empty.")
    def reset(self) -> None:
        self._data_ptr().clear()
        self.set_nbytes(0)

    @public("StorageImpl::data", "Reads the address of the data, which is 0 for none.")
    def data(self) -> int:
        return int(self.fields.data_ptr_.ptr_.data_)

    data_ptr = data  # As Python spells it.

    def refuse_elements(self, *index: object) -> NoReturn:
        raise TypeError(
            "a simulated storage has bytes, not elements. Use .nbytes(), and read the first n "
            "elements with tensor.as_strided([n], [1], 0)"
        )

    size = tolist = __getitem__ = refuse_elements

    @public("StorageImpl::device")
    def device(self) -> str:
        return str(self._data_ptr().device())

    @public("StorageImpl::resizable")
    def resizable(self) -> bool:
        return bool(self.fields.resizable_)

    @public("StorageImpl::set_resizable", write="resize_ asks this flag before it moves the data.")
    def set_resizable(self, resizable: bool) -> None:
        if resizable and not self.fields.allocator_:
            raise CheckError("a storage without an allocator cannot be resizable")
        self.fields.resizable_ = bool(resizable)

    @public("StorageImpl::UniqueStorageShareExternalPointer", write="No allocator can resize it.")
    def share_external_pointer(self, address: int, nbytes: int, *, owns: bool = False) -> None:
        """Use memory from elsewhere. With `owns`, the storage frees it in the end."""
        address, nbytes = arguments.size_t(address), arguments.size_t(nbytes)
        deleter = self.machine.static_address(allocator.FREE if owns else allocator.DELETE_NOTHING)
        data_ptr = self._data_ptr()
        data_ptr.assign(Allocation(address, address, deleter, data_ptr.device()))
        self.set_nbytes(nbytes)
        self.fields.allocator_ = 0
        self.fields.resizable_ = False

    @public("Storage::resize_", "Moves to new data.", memcpy="The bytes that fit are kept.")
    def resize_(self, nbytes: int) -> None:
        nbytes = arguments.size_t(nbytes)
        if not self.fields.resizable_:
            raise CheckError("this storage cannot be resized")
        machine, data_ptr = self.machine, self._data_ptr()
        old, kept = self.data(), min(nbytes, self.nbytes())
        copies = old and kept and allocator.holds_bytes(machine, data_ptr.device())
        if copies:
            machine.heap.locate(old, kept, "resizing a storage reads")
        new = allocator.allocate(machine, data_ptr.device(), nbytes)
        if copies:
            machine.heap.memcpy(new.data, old, kept)
        data_ptr.assign(new)
        self.set_nbytes(nbytes)

    @internal("StorageImpl::release_resources")
    def release_resources(self) -> None:
        """Only weak references are left, and they have no use for the data."""
        self._data_ptr().clear()

    @internal("StorageImpl::~StorageImpl")
    def destruct_target(self) -> None:
        if words.is_pointer(self.fields.size_bytes_.data_):
            self._size().destruct()
        self._data_ptr().destruct()

    def is_fake(self) -> bool:
        """Whether its size is a node, and so no data was allocated."""
        raw = self.fields
        return words.is_pointer(raw.size_bytes_.data_) and not raw.data_ptr_.ptr_.data_

    def _size(self) -> SymInt:
        return self.member(SymInt, "size_bytes_")

    def _data_ptr(self) -> DataPtr:
        return self.member(DataPtr, "data_ptr_")

    def _set_flag(self, on_heap: bool) -> None:
        setattr(self.fields, self.machine.traits.heap_size_flag, on_heap)
