"""`layout.table`: the main fields of many tensors at once, as numpy columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from layout import abi
from layout.aten.tensor import Tensor
from layout.c10.handle import checked
from layout.decode.columns import Column, TensorColumns, gather_with
from layout.errors import LimitExceeded
from layout.sources import this_torch
from layout.sources.memory import ProcessMemory

MAX_CELLS = 2**26
"""How many numbers `sizes` may hold. One tensor of a huge rank widens every row."""


def table(tensors: Iterable[Any]) -> dict[str, Column]:
    """A dict of columns with a row for each tensor, all real or all from one simulator.

    The values are the stored ones that `inspect` gives, and as there no tensor is changed. `sizes`
    and `strides` are 2-D, padded with -1. A symbolic number is -1 too, and a missing address 0.
    """
    if this_torch.is_tensor(tensors) or isinstance(tensors, Tensor | Mapping):
        raise TypeError("expected a list of tensors, such as [tensor] or mapping.values()")
    held = list(tensors)  # This keeps them alive while they are read.
    columns = _real(held) if held and this_torch.is_tensor(held[0]) else _simulated(held)
    if len(held) * (rank := columns.ndim.max(initial=0)) > MAX_CELLS:
        raise LimitExceeded(
            f"padding {len(held)} rows to rank {rank} takes too much memory; "
            "leave out the tensors of the highest rank"
        )
    sizes, strides, _ = columns.shapes()
    return {
        "address": columns.tensors.address,
        "ndim": columns.ndim,
        "numel": columns.numel,
        "storage_offset": columns.storage_offset,
        "dtype": columns.dtype,
        "is_contiguous": columns.is_contiguous,
        "data_ptr": columns.data_ptr,
        "storage": columns.storages.address,
        "nbytes": columns.nbytes,
        "sizes": sizes,
        "strides": strides,
    }


def _real(tensors: list[Any]) -> TensorColumns:
    try:
        addresses = this_torch.addresses(tensors)
    except TypeError:
        row, item = next(pair for pair in enumerate(tensors) if not this_torch.is_tensor(pair[1]))
        raise TypeError(f"item {row} is a {type(item).__name__}, not a torch.Tensor") from None
    columns = TensorColumns(this_torch.source().release, ProcessMemory().gather, addresses)
    if columns.is_symbolic.any():  # The probes have no symbolic shape, so check one now.
        this_torch.tensor_snapshot(tensors[columns.is_symbolic.argmax()])
    return columns


def _simulated(tensors: list[Any]) -> TensorColumns:
    if not tensors:
        return TensorColumns(abi.release(), gather_with(lambda address, size: b""), [])
    if not isinstance(tensors[0], Tensor):
        raise TypeError(f"item 0 is a {type(tensors[0]).__name__}, not a tensor")
    machine = tensors[0].machine
    addresses = [checked(machine, tensor, Tensor).address for tensor in tensors]
    return TensorColumns(machine.release, gather_with(machine.heap.read), addresses)
