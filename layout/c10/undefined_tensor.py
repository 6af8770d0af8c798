"""c10::UndefinedTensorImpl: the one static object that every undefined tensor points at.

It stands in for a null pointer, so that calling a method on an undefined tensor throws instead of
crashing. References to it are never counted.
"""

from __future__ import annotations

from typing import TypeVar

from layout.abi import Struct, classes
from layout.c10.machine import Machine
from layout.c10.tensor_impl import TensorImpl
from layout.c10.version_counter import VersionCounter
from layout.rules import key_set
from layout.rules.constants import CUSTOM_STRIDES

_Tensor = TypeVar("_Tensor", bound=TensorImpl)
_SINGLETON = "the undefined tensor"


def undefined(kind: type[_Tensor], machine: Machine) -> _Tensor:
    if _SINGLETON not in machine.statics:
        machine.statics[_SINGLETON] = _construct(machine)
    return kind.own(machine, machine.statics[_SINGLETON])


def _construct(machine: Machine) -> int:
    release = machine.release
    counter = VersionCounter.borrow(machine, _static(machine, release.struct("VersionCounter")))
    counter.construct()
    counter.set_counts(1)

    tensor = TensorImpl.borrow(machine, _static(machine, release.struct("TensorImpl")))
    keys = key_set.for_tensor(release, None, "Undefined")
    tensor.construct_fields(keys, release.dtypes.undefined, None, classes.UNDEFINED_TENSOR)
    tensor.fields.version_counter_ = counter.this
    tensor.fields.storage_access_should_throw_ = True
    tensor.set_custom_sizes_strides(CUSTOM_STRIDES)
    return tensor.this


def _static(machine: Machine, struct: Struct) -> int:
    block = machine.heap.static(struct.size, struct.name, struct)
    machine.heap.window(block.address, struct.size)[:] = bytes(struct.size)
    return block.address
