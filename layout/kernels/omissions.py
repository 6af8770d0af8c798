"""The notes of a report: what the check left out, so that "no problems" means what it says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from layout.kernels.blanks import can_fill_new_memory
from layout.kernels.calls import Call
from layout.kernels.layouts import HUGE_STRIDES, MOST_HUGE_ROWS
from layout.kernels.outcomes import Outcome
from layout.kernels.reachable import Reachable
from layout.kernels.slots import is_movable
from layout.kernels.state import LAZY
from layout.wording import joined

_MOST_NAMES = 4


def of_plain_run(call: Call, outcome: Outcome) -> Iterator[str]:
    wants_gradient = any(slot.example.requires_grad for slot in call.inputs)
    if wants_gradient and not outcome.error and not outcome.has_gradients:
        yield "no result requires grad, so no gradient is checked"
    for name in outcome.results:
        if isinstance(kind := outcome.values[name], type):
            yield f"{name} is not compared, as its class is {kind.__name__}"
    if call.slots and outcome.values.keys() <= set(call.slots) and not outcome.written:
        yield "the call returns nothing and changes nothing, so little can be compared"


def of_tensors(call: Call, reach: Reachable) -> Iterator[str]:
    """Those that were not varied. `reach` is what the kernel can get at."""
    example = call.example
    fixed = [name for name, tensor in call.fixed.items() if tensor.numel()]
    fixed += [
        each.name
        for each in example.members
        if isinstance(each.tensor, LAZY) or (each.tensor.numel() and not is_movable(each.tensor))
    ]
    yield from _kept(fixed, "is resized or is not plain and dense")
    yield from _kept([name for name in call.fixed if name not in fixed], "is empty")
    arrays = [name for _, name, leaf in example.leaves if isinstance(leaf, np.ndarray)]
    yield from _kept(arrays, "is a numpy array")
    given = set(map(id, example.tensors))
    hidden = [
        name.removeprefix("self.")
        for name, tensor in reach.of_type(torch.Tensor)
        if id(tensor) not in given and not name.endswith(".grad")
    ]
    yield from _kept(hidden, "is not an argument, nor a tensor of a module that is one")
    if not reach.is_complete:
        yield "the call can reach too many objects to search them all for tensors"


def of_guards(call: Call) -> Iterator[str]:
    allocator = call.runner.allocator
    if not allocator and not can_fill_new_memory():
        yield "memory that C++ allocates is not filled, as this torch has no switch for that"
    if not call.runner.is_isolated:
        return
    if not allocator:
        yield "memory that C++ allocates is not guarded, as our allocator does not work here"
    elif allocator.ran_out:
        yield "some memory that C++ allocates is not guarded, as it holds so many blocks at once"
    too_long = [
        slot.name
        for slot in call.slots
        if slot.plain.end > 1 and HUGE_STRIDES not in slot.fenced_placements().values()
    ]
    if too_long:
        why = f"that takes {MOST_HUGE_ROWS:,} rows or fewer"
        yield f"{HUGE_STRIDES!r} was not tried on {some_of(too_long)}, as {why}"


def some_of(names: Sequence[str]) -> str:
    shown = [f"`{name}`" for name in names]
    if len(shown) > _MOST_NAMES:
        shown[_MOST_NAMES - 1 :] = [f"{len(shown) - _MOST_NAMES + 1:,} more"]
    return joined(shown)


def _kept(names: Sequence[str], why: str) -> Iterator[str]:
    if len(names) == 1:
        yield f"{some_of(names)} keeps its layout, as it {why}"
    elif names:
        yield f"{some_of(names)} keep their layouts, as each {why}"
