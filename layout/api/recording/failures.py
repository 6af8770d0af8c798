"""Say why torch refused a statement, from the tensors in it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from layout.decode.snapshot import TensorSnapshot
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


def is_about_layout(error: BaseException) -> bool:
    return type(error) is RuntimeError and bool(_ABOUT_LAYOUT.search(str(error)))


def explanation(
    error: BaseException, named: Mapping[str, TensorSnapshot], attempt: Attempt
) -> list[str]:
    """`named` are the tensors that the statement mentions."""
    from layout.explanation.account import account

    tensors = {**attempt.operands, **named}
    if _ABOUT_SHAPE.search(str(error)) and attempt.viewed in tensors:
        return list(account({attempt.viewed: tensors[attempt.viewed]}, attempt.shape).lines())
    chosen = dict(list(tensors.items())[:_MOST_TENSORS])
    return list(account(chosen).lines()) if chosen else []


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
