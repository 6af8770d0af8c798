"""A tensor in one line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from layout.abi import classes
from layout.decode.snapshot import TensorSnapshot
from layout.rules.key_set import CONJUGATE, NEGATIVE
from layout.wording import listed

if TYPE_CHECKING:
    from layout.scanning.rows import ScannedTensor

_LAZY_BITS = {CONJUGATE: "conjugate bit", NEGATIVE: "negative bit"}


def one_line(tensor: TensorSnapshot) -> str:
    """The dtype, sizes, strides, offset and device, and then whatever else is true of it."""
    if tensor.type == classes.UNDEFINED_TENSOR:
        return "the undefined tensor"
    subclass = "" if tensor.type in (classes.TENSOR, "TensorImpl") else tensor.type
    bits = [name for key, name in _LAZY_BITS.items() if key in tensor.dispatch_keys]
    facts = (shape_line(tensor), *bits, subclass, str(tensor.autograd or ""))
    return ", ".join(filter(None, facts))


def shape_line(tensor: TensorSnapshot | ScannedTensor) -> str:
    return (
        f"{tensor.dtype or 'no dtype'}, sizes {listed(tensor.sizes)}, strides "
        f"{listed(tensor.strides)}, offset {tensor.storage_offset}, {tensor.device or 'no device'}"
    )
