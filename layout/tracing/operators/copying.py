"""Find the copies in an operation: of what, of which kind, and why."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from layout.rules import obstacles
from layout.rules.contiguity import is_packed
from layout.rules.formats import CONTIGUOUS
from layout.rules.geometry import Geometry
from layout.tracing.operators.operands import Operand
from layout.tracing.operators.operations import (
    ON_DEMAND,
    Lineage,
    Operation,
    Transfer,
    is_channels_last,
)
from layout.tracing.places import line_from

LAYOUT, CONVERSION, EXPLICIT = "layout", "conversion", "explicit"

_ASKED_FOR = frozenset(("clone", "copy_", "_foreach_copy_", "pin_memory"))
_GATHERING = frozenset(
    (
        *("cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"),
        *("index", "index_select", "gather", "take", "masked_select", "flip", "roll"),
        *("repeat", "repeat_interleave", "tile", "pad", "constant_pad_nd"),
    )
)
"""These make their result of their inputs' elements, often without running `copy_`."""
_FROM_A_NUMBER = frozenset(("lift_fresh", "scalar_tensor"))
_VERBS = {
    **dict.fromkeys(("t", "t_", "transpose", "transpose_", "numpy_T", "mT", "mH"), "transposed"),
    **dict.fromkeys(("permute", "movedim", "moveaxis", "swapaxes", "swapdims"), "permuted"),
    **dict.fromkeys(("slice", "select", "narrow"), "sliced"),
    **dict.fromkeys(("split", "split_with_sizes", "chunk", "unbind", "tensor_split"), "split"),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), "expanded"),
}


class Copying(NamedTuple):
    """One copy."""

    operation: Operation
    kind: str
    nbytes: int
    source: Lineage | None
    """The input that was copied. None for something that the kernel had computed."""
    target: Operand
    is_result: bool
    """Whether the operation's result is this copy, and nothing computed from it."""
    transfer: Transfer | None = None

    @property
    def operator(self) -> str:
        return self.operation.node or self.operation.name


def spoken(operator: str) -> str:
    """An operator's name, in a form that reads as one in a sentence."""
    return "to()" if operator == "to" else operator


def copies_in(operation: Operation) -> Iterator[Copying]:
    """The copies that an operation made.

    A number that is written into a tensor is no copy, and nor is a result's starting value.
    """
    name, inputs = operation.name, operation.inputs
    if name in _GATHERING and operation.results:
        target = operation.results[0].tensor
        if target.data and target.storage != inputs[0].tensor.storage:
            yield Copying(operation, EXPLICIT, target.nbytes, inputs[0], target, is_result=True)
    elif name == "index_put_" and operation.results:
        values, target = inputs[-1], operation.results[0].tensor
        if target.data and not _is_number(values):
            yield Copying(operation, EXPLICIT, values.tensor.nbytes, values, target, False)
    else:
        for transfer in operation.transfers:
            if transfer.target.data and transfer.target.nbytes:
                yield from _judged(operation, transfer)


def _judged(operation: Operation, transfer: Transfer) -> Iterator[Copying]:
    source, target = transfer.source, transfer.target
    if source._replace(address=0, counter=0) == target._replace(address=0, counter=0):
        return  # As at the end of `x[1:] += 1`. Torch sees that there is nothing to do.
    same = (each for each in operation.inputs if each.tensor == source)
    near = (each for each in operation.inputs if each.tensor.storage == source.storage)
    # Of several inputs over one storage, the one that starts at the same place comes first.
    ranked = sorted(near, key=lambda each: each.tensor.offset != source.offset)
    lineage = next(same, ranked[0] if ranked else None)
    is_copier = operation.name in ON_DEMAND or operation.name in _ASKED_FOR
    is_new = all(each.tensor.storage != target.storage for each in operation.inputs)
    results = () if transfer.is_superseded else operation.results
    is_returned = is_new and any(each.tensor.storage == target.storage for each in results)
    if is_copier:
        if lineage and operation.name == "copy_" and _is_number(lineage):
            return
    elif _is_one_value(source) or _is_starting_value(transfer, is_returned):
        return
    is_rearranged = source.strides != target.strides
    if (source.dtype, source.device) != (target.dtype, target.device):
        kind = CONVERSION
    elif operation.node:
        kind = LAYOUT if is_rearranged else EXPLICIT
    elif operation.name in _ASKED_FOR or (operation.name == "to" and not is_rearranged):
        kind = EXPLICIT
    else:
        kind = LAYOUT
    is_result = is_copier and is_returned
    yield Copying(operation, kind, target.nbytes, lineage, target, is_result, transfer)


def _is_starting_value(transfer: Transfer, is_returned: bool) -> bool:
    """Whether a kernel fills its result before it computes, or spreads a bias over some matrix."""
    is_spread = 0 in transfer.source.strides and "clone" not in transfer.within
    return (is_returned or is_spread) and ON_DEMAND.isdisjoint(transfer.within)


def reason(copy: Copying, dtype_name: Callable[[int], str]) -> str:
    """Why a copy was made, as a clause. Empty if it was asked for, and that is all."""
    clauses = []
    if copy.transfer and copy.kind == LAYOUT:
        clauses.append(_layout_reason(copy, copy.transfer))
    elif copy.transfer and copy.kind == CONVERSION:
        before, after = (dtype_name(each.dtype) for each in (copy.transfer.source, copy.target))
        clauses.append(f"from {before} to {after}" if before != after else "to another device")
    results = copy.operation.results
    is_first_input = copy.source is not None and copy.source is copy.operation.inputs[0]
    if is_first_input and results and results[0].lost_channels_last:
        clauses.append("channels-last is lost here")
    return "; ".join(filter(None, clauses))


def _layout_reason(copy: Copying, transfer: Transfer) -> str:
    source, target = transfer.source, transfer.target
    if transfer.shape and (pair := obstacles.unmergeable(source.view, transfer.shape)):
        gap = _gap(source.view, *pair)
        since = _since(copy, lambda tensor: gap in _gaps(tensor.view))
        return f"dimensions {pair[0]} and {pair[1]} cannot merge{since}"
    if is_channels_last(target) and not is_channels_last(source):
        root = copy.source and list(copy.source.ancestry())[-1]
        if root and root.lost_channels_last and root.place:
            line = line_from(root.place, copy.operation.place)
            return f"it is not channels-last, since {root.operator} on {line} lost that"
        return "it is not channels-last"
    if is_channels_last(source) and _is_contiguous(target):
        return "it is channels-last, and row-major order is needed"
    if _is_contiguous(target) and (obstacle := obstacles.to_contiguity(source.view)):
        return f"{obstacle}{_since(copy, lambda tensor: not _is_contiguous(tensor))}"
    if source.strides != target.strides and source.sizes == target.sizes:
        return f"it has strides {source.strides}, and the copy has {target.strides}"
    return ""


def _since(copy: Copying, is_so: Callable[[Operand], bool]) -> str:
    """Blame the earliest of an unbroken line of views that all have the obstacle."""
    blamed = None
    for each in copy.source.ancestry() if copy.source else ():
        if not is_so(each.tensor):
            break
        blamed = each
    if not (blamed and blamed.place):
        return ""
    line, verb = line_from(blamed.place, copy.operation.place), _VERBS.get(blamed.operator)
    return f", since {line} {verb} it" if verb else f", as {blamed.operator} on {line} left it"


def _gap(view: Geometry, outer: int, inner: int) -> tuple[int, int]:
    """The mismatch of two neighbouring dimensions, in a form that outlasts splitting one."""
    return view.strides[outer], view.sizes[inner] * view.strides[inner]


def _gaps(view: Geometry) -> set[tuple[int, int]]:
    moving = [d for d, size in enumerate(view.sizes) if size != 1]
    return {_gap(view, *pair) for pair in pairwise(moving)}


def _is_contiguous(tensor: Operand) -> bool:
    return is_packed(CONTIGUOUS, tensor.sizes, tensor.strides)


def _is_one_value(tensor: Operand) -> bool:
    return all(size == 1 for size in tensor.sizes)


def _is_number(lineage: Lineage) -> bool:
    root = list(lineage.ancestry())[-1]
    return root.operator in _FROM_A_NUMBER and not root.tensor.sizes
