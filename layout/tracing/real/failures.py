"""Say why torch refused a statement, from the tensors that the operator was given."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from layout.decode.snapshot import TensorSnapshot

_ABOUT_LAYOUT = re.compile(
    r"view|stride|contiguous|memory location|overlap|in-?place|is invalid for input of size"
    r"|resiz|out of bounds for storage|conjugate bit|negative bit",
    re.IGNORECASE,
)
MOST_TENSORS = 3


class Attempt(NamedTuple):
    """An operator that threw."""

    operator: str
    operands: Sequence[TensorSnapshot]
    """Its first few tensors."""
    shape: Sequence[int] | None
    """What it asked `view` for."""
    caller: int
    """The `id` of the frame that called it."""


def is_about_layout(error: BaseException) -> bool:
    return type(error) is RuntimeError and bool(_ABOUT_LAYOUT.search(str(error)))


def explanation(
    error: BaseException,
    named: Mapping[str, TensorSnapshot],
    attempt: Attempt | None,
    texts: Sequence[str],
) -> list[str]:
    """The lines that explain one of torch's errors.

    `named` are the tensors that the statement mentions. `texts` spell the attempt's operands.
    """
    from layout.explanation.compose import account

    names = {tensor.address: name for name, tensor in reversed(list(named.items()))}
    tensors = {}
    for index, tensor in enumerate(attempt.operands if attempt else ()):
        assert attempt
        text = texts[index] if index < len(texts) else f"input {index + 1} of {attempt.operator}"
        tensors[names.get(tensor.address, text)] = tensor
    if attempt and attempt.shape is not None and attempt.operator in ("view", "view_as"):
        return account(dict(islice(tensors.items(), 1)), attempt.shape, named).lines()
    tensors = tensors or dict(islice(named.items(), MOST_TENSORS))
    if not tensors:
        return []
    # That nothing is unusual, or that nothing is shared, explains no error.
    report = replace(account(tensors, None, named), answers=())
    return [*islice(_causes(str(error), tensors, names), 1), *report.lines()]


def _causes(
    message: str, tensors: Mapping[str, TensorSnapshot], names: Mapping[int, str]
) -> Iterator[str]:
    """The causes of an error that lie in autograd's rules, and not in the layout."""
    for name, tensor in tensors.items():
        record = tensor.autograd
        if "leaf Variable that requires grad" in message and record and record.requires_grad:
            cure = "so autograd lets it change in place only under torch.no_grad()."
            if "a view of" in message and record.base:
                leaf = f"{names[record.base]}, a leaf" if record.base in names else "a leaf"
                yield f"{name} is a view of {leaf} that requires grad, {cure}"
            elif "a view of" not in message and record.is_leaf:
                yield f"{name} is a leaf that requires grad, {cure}"
        elif "update to inference tensor" in message and tensor.version is None:
            cure = "Change it in that mode, or change a clone()."
            yield f"{name} was made under inference_mode, so it has no version counter. {cure}"
