"""The line that `read --brief` and gdb print for a tensor."""

from __future__ import annotations

from layout.abi import classes
from layout.decode.snapshot import TensorSnapshot
from layout.decode.tensor_summary import tensor_summary
from layout.rules.key_set import CONJUGATE, NEGATIVE

_LAZY_BITS = {CONJUGATE: "conjugate bit", NEGATIVE: "negative bit"}


def one_line(tensor: TensorSnapshot) -> str:
    """The tensor's summary, then its lazy bits, its subclass and what autograd knows of it."""
    if tensor.type == classes.UNDEFINED_TENSOR:
        return "the undefined tensor"
    subclass = "" if tensor.type in (classes.TENSOR, "TensorImpl") else tensor.type
    bits = [name for key, name in _LAZY_BITS.items() if key in tensor.dispatch_keys]
    facts = (tensor_summary(tensor), *bits, subclass, str(tensor.autograd or ""))
    return ", ".join(filter(None, facts))
