"""`empty` and `empty_strided`: a StorageImpl, its data, a TensorImpl and a version counter."""

from __future__ import annotations

import math
from typing import Any, TypeVar

from layout.abi import classes
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.c10.machine import Machine
from layout.c10.marks import internal
from layout.c10.storage_impl import Storage
from layout.c10.sym_int import SymInt
from layout.c10.tensor_impl import TensorImpl
from layout.errors import CheckError
from layout.rules import arguments, contiguity, formats, geometry, key_set
from layout.rules.constants import CUSTOM_STRIDES
from layout.rules.geometry import Geometry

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
) -> _Tensor:
    _check_not_negative(sizes)
    if not _is_symbolic(sizes):
        nbytes: Any = geometry.contiguous_nbytes(sizes, dtype.itemsize)
    else:
        nbytes = math.prod(sizes) * dtype.itemsize
    tensor = _over_new_storage(kind, machine, nbytes, dtype, device)
    if _is_symbolic(sizes) and (
        machine.traits.symbolic_restride_is_broken or not machine.traits.restrides_symbolic
    ):
        tensor.set_sizes_and_strides(sizes, _strides_for(memory_format, sizes))
        return tensor
    tensor.set_sizes_contiguous(sizes)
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
) -> _Tensor:
    _check_not_negative(sizes)
    arguments.same_rank(sizes, strides)
    if not _is_symbolic([*sizes, *strides]):
        geometry.inline(strides)
        view = Geometry(sizes, strides, 0)
        if device.type == "meta":
            nbytes: Any = geometry.meta_nbytes(view, dtype.itemsize, machine.traits)
        else:
            nbytes = geometry.storage_nbytes(view, dtype.itemsize)
    elif any(_known(size) == 0 for size in sizes):
        nbytes = 0
    else:
        reach = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        nbytes = (reach + 1) * dtype.itemsize
    tensor = _over_new_storage(kind, machine, nbytes, dtype, device)
    tensor.set_sizes_and_strides(sizes, strides)
    return tensor


def empty_storageless(
    kind: type[_Tensor],
    machine: Machine,
    sizes: list[Any],
    dtype: DType,
    device: Device,
    layout: str,
) -> _Tensor:
    """The TensorImpl base of a sparse or mkldnn tensor. The subclass's own members are left out."""
    _check_not_negative(sizes)
    if _is_symbolic(sizes):
        raise CheckError(f"a simulated {layout} tensor cannot have symbolic sizes")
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
    kind: type[_Tensor], machine: Machine, nbytes: Any, dtype: DType, device: Device
) -> _Tensor:
    keys = key_set.for_tensor(machine.release, device)
    storage = Storage.create(machine, nbytes, device, resizable=True)
    return kind.make(machine, storage, keys, dtype, device)


def _strides_for(memory_format: str, sizes: list[Any]) -> list[Any]:
    if memory_format != formats.CONTIGUOUS:
        return formats.channels_last_strides(memory_format, sizes)
    return [math.prod(sizes[d + 1 :]) for d in range(len(sizes))]


def _is_symbolic(values: list[Any]) -> bool:
    return SymInt in map(type, values)


def _known(size: Any) -> Any:
    """A size's value or hint, without recording a guard. None if it has neither."""
    if not isinstance(size, SymInt):
        return size
    plain = size.maybe_as_int()
    return size.unowned_node().term().hint if plain is None else plain


def _check_not_negative(sizes: list[Any]) -> None:
    for size in sizes:
        if (_known(size) or 0) < 0:
            raise CheckError(f"a size cannot be negative, as {_known(size)} is")
