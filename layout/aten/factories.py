"""`empty` and `empty_strided`: a StorageImpl, its data, a TensorImpl and a version counter."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeVar

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10 import allocator
from layout.c10.machine import Machine
from layout.c10.marks import internal
from layout.c10.python_sym_int import SymbolicInt
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.sym_node import SymNode
from layout.c10.tensor_impl import TensorImpl
from layout.errors import CheckError
from layout.rules import arguments, contiguity, formats, geometry, key_set
from layout.rules.constants import CUSTOM_STRIDES
from layout.rules.geometry import Geometry
from layout.rules.symbolic import any_symbolic

_Tensor = TypeVar("_Tensor", bound=TensorImpl)

STORAGELESS = {
    "sparse_coo": (classes.SPARSE_TENSOR, "Sparse"),
    "sparse_csr": (classes.SPARSE_CSR_TENSOR, "SparseCsr"),
    "mkldnn": (classes.OPAQUE_TENSOR, "Mkldnn"),
}
"""The layouts that keep their values elsewhere, with the subclass and dispatch key of each."""


def empty(
    kind: type[_Tensor],
    machine: Machine,
    sizes: list[Any],
    dtype: DType,
    device: Device,
    memory_format: str,
    is_fake: bool = False,
) -> _Tensor:
    """A packed tensor. It has no data if `is_fake`, or if a size is symbolic."""
    _expect_sizes(machine, sizes)
    traits, is_symbolic = machine.traits, any_symbolic(sizes)
    if is_symbolic:
        nbytes = math.prod(sizes) * dtype.itemsize
    else:
        nbytes = geometry.contiguous_nbytes(sizes, dtype.itemsize)
    tensor = _over_new_storage(kind, machine, nbytes, dtype, device, is_fake or is_symbolic)
    if is_symbolic and (traits.symbolic_restride_is_broken or not traits.restrides_symbolic):
        strides = _strides_for(memory_format, sizes)
        tensor.set_sizes_and_strides(sym_ints(machine, sizes), sym_ints(machine, strides))
        return tensor
    tensor.set_sizes_contiguous(sym_ints(machine, sizes) if is_symbolic else sizes)
    if memory_format != formats.CONTIGUOUS:
        tensor.empty_tensor_restride(memory_format)
    return tensor


def empty_strided(
    kind: type[_Tensor],
    machine: Machine,
    sizes: list[Any],
    strides: list[Any],
    dtype: DType,
    device: Device,
    is_fake: bool = False,
) -> _Tensor:
    _expect_sizes(machine, sizes)
    arguments.same_rank(sizes, strides)
    view = Geometry(sizes, geometry.inline(strides), 0)
    if (is_symbolic := view.is_symbolic()) or device.type == "meta":
        nbytes = geometry.meta_nbytes(view, dtype.itemsize, machine.traits)
    else:
        nbytes = geometry.storage_nbytes(view, dtype.itemsize)
    tensor = _over_new_storage(kind, machine, nbytes, dtype, device, is_fake or is_symbolic)
    if is_symbolic:
        sizes, strides = sym_ints(machine, sizes), sym_ints(machine, strides)
    tensor.set_sizes_and_strides(sizes, strides)
    return tensor


def sym_ints(machine: Machine, numbers: Iterable[Any]) -> list[SymInt]:
    """The rules' numbers as C++'s SymInts, which is where a symbolic one gets its node."""
    return [SymInt.convert(machine, number) for number in numbers]


def fake_nbytes(machine: Machine, nbytes: Any) -> SymInt:
    """A storage's size as a node, even if it is plain. Such a storage is given no data."""
    if isinstance(nbytes, int):
        return SymInt.from_node(SymNode.make(machine, machine.symbols.constant(nbytes)))
    return SymInt.convert(machine, nbytes)


def empty_storageless(
    kind: type[_Tensor],
    machine: Machine,
    sizes: list[Any],
    dtype: DType,
    device: Device,
    layout: str,
) -> _Tensor:
    """The TensorImpl base of a sparse or mkldnn tensor. The subclass's own members are left out."""
    if any_symbolic(sizes):
        raise CheckError(f"a simulated {layout} tensor cannot have symbolic sizes")
    _expect_sizes(machine, sizes)
    if layout == "sparse_csr" and len(sizes) < 2:
        raise CheckError("a sparse_csr tensor needs at least two dimensions")
    if layout == "mkldnn" and device.type != "cpu":
        raise CheckError("an mkldnn tensor can only be on the cpu")
    dynamic_type, feature = STORAGELESS[layout]
    keys = key_set.for_tensor(machine.release, device, feature)
    tensor = kind.make(machine, None, keys, dtype, device, dynamic_type)
    _construct_subclass(tensor, sizes, layout)
    return tensor


@internal(
    "TensorImpl::TensorImpl",
    write="This subclass keeps its values elsewhere, so it has no storage to give.",
)
def _construct_subclass(tensor: TensorImpl, sizes: list[Any], layout: str) -> None:
    machine = tensor.machine
    tensor.fields.storage_access_should_throw_ = True
    if layout == "sparse_coo" and machine.traits.sparse_is_never_contiguous:
        tensor.set_sizes_and_strides(sizes, [0] * len(sizes))
    else:  # The strides and flags stay as the constructor left them.
        tensor.stored_shape().set_sizes(sizes)
        tensor.refresh_numel()
    tensor.set_custom_sizes_strides(CUSTOM_STRIDES)
    setattr(tensor.fields, contiguity.DENSE_FLAG, layout == "mkldnn")


def _over_new_storage(
    kind: type[_Tensor], machine: Machine, nbytes: Any, dtype: DType, device: Device, is_fake: bool
) -> _Tensor:
    keys = key_set.for_tensor(machine.release, device)
    if is_fake and (any_symbolic([nbytes]) or allocator.holds_bytes(machine, device)):
        nbytes = fake_nbytes(machine, nbytes)
    storage = Storage.create(machine, nbytes, device, resizable=True)
    return kind.make(machine, storage, keys, dtype, device)


def _strides_for(memory_format: str, sizes: list[Any]) -> list[Any]:
    if memory_format != formats.CONTIGUOUS:
        return formats.channels_last_strides(memory_format, sizes)
    return geometry.contiguous_strides(sizes)


def _expect_sizes(machine: Machine, sizes: list[Any]) -> None:
    for size in sizes:
        if machine.traits.has_expect_size and isinstance(size, SymbolicInt):
            machine.symbols.expect_size(size.term)
    geometry.expect_not_negative("a size", sizes)
