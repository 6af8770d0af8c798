"""Say why torch refused a statement, from the tensors in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from layout.decode.snapshot import Autograd, TensorSnapshot
from layout.timeline.steps import Step
from layout.timeline.tensors import TensorState

_ABOUT_LAYOUT = re.compile(
    r"view|stride|contiguous|memory location|overlap|in-?place|is invalid for input of size"
    r"|resiz|out of bounds for storage|conjugate bit|negative bit",
    re.IGNORECASE,
)
_ABOUT_SHAPE = re.compile(r"view size is not compatible|is invalid for input of size")
_STALE = re.compile(r"Tensor \[([\d, ]*)\]\].* is at version \d+; expected version (\d+)")
_MOST_TENSORS = 3


@dataclass
class Attempt:
    """What the running statement has handed to `view`, or to an in-place operation."""

    operands: dict[str, TensorSnapshot] = field(default_factory=dict)
    """By their text in the script, such as `x.t()`."""
    viewed: str = ""
    shape: Sequence[int] | None = None
    target: tuple[str, str, tuple[Any, ...]] | None = None
    """For a write to `x[1:]`: that text, the text `x`, and the parts of the index."""


def is_about_layout(error: BaseException) -> bool:
    return type(error) is RuntimeError and bool(_ABOUT_LAYOUT.search(str(error)))


def explanation(
    error: BaseException, named: Mapping[str, TensorSnapshot], attempt: Attempt
) -> list[str]:
    """`named` are the tensors that the statement mentions."""
    from layout.explanation.account import account

    tensors = {**attempt.operands, **named}
    if _ABOUT_SHAPE.search(str(error)) and attempt.viewed in tensors:
        return account({attempt.viewed: tensors[attempt.viewed]}, attempt.shape, named).lines()
    if attempt.target:
        text, whole, index = attempt.target
        if whole in tensors and (part := _part(tensors[whole], index)):
            others = {name: each for name, each in tensors.items() if name not in (whole, text)}
            tensors = {text: part, **(others or {whole: tensors[whole]})}
    chosen = dict(list(tensors.items())[:_MOST_TENSORS])
    if not chosen:
        return []
    # That nothing is unusual, or that nothing is shared, explains no error.
    report = replace(account(chosen, None, named), answers=())
    return [*islice(_causes(str(error), {**named, **tensors}), 1), *report.lines()]


def is_basic(index: object) -> bool:
    """Whether this part of an index gives a view, and holds nothing but plain numbers."""
    numbers = (index.start, index.stop, index.step) if type(index) is slice else (index,)
    return index is ... or all(each is None or type(each) is int for each in numbers)


def _part(tensor: TensorSnapshot, index: tuple[Any, ...]) -> TensorSnapshot | None:
    """What `tensor[index]` would be. numpy works it out on an array whose bytes are never read."""
    if tensor.flags["sizes_strides_policy_"]:
        return None
    fields: Any = tensor
    whole = as_strided(np.zeros(1, np.uint8), fields.sizes, fields.strides)
    try:
        part = whole[index if ... in index else (*index, ...)]
    except (IndexError, ValueError):
        return None
    record = tensor.autograd or Autograd(False, True, None, None, None)
    return replace(
        tensor,
        address=0,
        sizes=part.shape,
        strides=part.strides,
        numel=part.size,
        storage_offset=fields.storage_offset + part.ctypes.data - whole.ctypes.data,
        autograd=replace(record, grad_fn=None, grad=None, base=record.base or tensor.address),
    )


def _causes(message: str, tensors: Mapping[str, TensorSnapshot]) -> Iterator[str]:
    """Those that lie in autograd's rules, and not in the layout. The likeliest comes first."""
    if "leaf Variable that requires grad" in message:
        records = {name: each.autograd for name, each in tensors.items() if each.autograd}
        leaves = {
            tensors[name].address: name
            for name, record in records.items()
            if record.requires_grad and record.is_leaf and not record.base
        }
        cure = "so autograd lets it change in place only under torch.no_grad()."
        for name, record in records.items():
            if "a view of" in message and record.base and record.requires_grad:
                leaf = f"{leaves[record.base]}, a leaf" if record.base in leaves else "a leaf"
                yield f"{name} is a view of {leaf} that requires grad, {cure}"
        for name in leaves.values():
            yield f"{name} is a leaf that requires grad, {cure}"
    elif "update to inference tensor" in message:
        cure = "Change it in that mode, or change a clone()."
        for name, tensor in tensors.items():
            if tensor.version is None:
                yield f"{name} was made under inference_mode, so it has no version counter. {cure}"


def stale_write(error: BaseException, steps: Sequence[Step]) -> tuple[TensorState, str] | None:
    """The saved tensor that a backward pass found changed, and a sentence on what changed it.

    Torch's message has only its shape and its versions.
    """
    if found := _STALE.search(str(error)):
        sizes, version = tuple(map(int, re.findall(r"\d+", found[1]))), int(found[2])
        for step in reversed(steps):
            for each in step.tensors:
                if (each.effect, each.sizes, each.version) == ("changed", sizes, version + 1):
                    saved = f"Autograd saved {each.name} at version {version}"
                    return each, f"{saved}, and line {step.line} then changed it in place."
    return None
