"""Where a storage's data comes from, and the DataPtr that owns it."""

from __future__ import annotations

from typing import NamedTuple

from layout.abi.devices import Device
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import branch, internal
from layout.errors import CheckError, MemoryFault

FREE = "the deleter that frees"
DELETE_NOTHING = "the deleter that does nothing"


class Allocation(NamedTuple):
    """The value of a DataPtr that is not in a storage yet."""

    data: int
    context: int
    deleter: int
    device: Device


def allocator_of(machine: Machine, device: Device) -> int:
    return machine.static_address(f"the {device.type} allocator")


def holds_bytes(machine: Machine, device: Device) -> bool:
    """Only CPU data is real here. Other devices get an address with nothing behind it."""
    return device.type == "cpu" and machine.allocates_data


@internal("Allocator::allocate", malloc="Data gets its own block, aligned to a cache line.")
def allocate(machine: Machine, device: Device, nbytes: int) -> Allocation:
    data = 0  # For no bytes, and on the meta device.
    if nbytes >= 2**63 and device.type != "meta":
        raise CheckError(f"the allocator takes a size of {nbytes} for a negative number")
    if nbytes and device.type != "meta":
        real_bytes = nbytes if holds_bytes(machine, device) else 0
        data = machine.heap.malloc(real_bytes, "data", alignment=machine.release.runtime.alignment)
        if not data:
            raise CheckError(f"the {device.type} allocator has no memory for {nbytes} bytes")
    return Allocation(data, data, machine.static_address(FREE), device)


class DataPtr(Handle):
    """The deleter is given the context, not the data, so data may lie inside something larger."""

    __slots__ = ()
    STRUCT = "DataPtr"

    @internal("DataPtr::operator=(DataPtr&&)", write="The data comes with the deleter to free it.")
    def assign(self, new: Allocation) -> None:
        raw, owner = self.fields, self.fields.ptr_.ctx_
        if owner.pointer:
            self._run_deleter(owner.pointer)
        raw.ptr_.data_, owner.pointer, owner.deleter = new.data, new.context, new.deleter
        raw.device_.type_, raw.device_.index_ = new.device.number, new.device.index

    @internal("DataPtr::clear", write="The pointers are cleared. The deleter and the device stay.")
    def clear(self) -> None:
        pointers = self.fields.ptr_
        context, pointers.ctx_.pointer = pointers.ctx_.pointer, 0
        self._run_deleter(context)
        pointers.data_ = 0

    @internal("DataPtr::~DataPtr")
    def destruct(self) -> None:
        self._run_deleter(self.fields.ptr_.ctx_.pointer)

    @branch(free="The storage is done with its data, so the deleter runs.")
    def _run_deleter(self, context: int) -> None:
        machine, deleter = self.machine, self.fields.ptr_.ctx_.deleter
        if context and deleter == machine.static_address(FREE):
            machine.heap.free(context)
        elif context and deleter != machine.static_address(DELETE_NOTHING):
            raise MemoryFault(f"a call through {deleter:#x}, which is not a deleter", deleter)

    def device(self) -> Device:
        return stored_device(self.machine, self.fields.device_.type_, self.fields.device_.index_)


def stored_device(machine: Machine, type_: int, index: int) -> Device:
    device = machine.release.devices.numbered(type_, index)
    if device is None:
        raise CheckError(f"{type_} is not a device type")
    return device
