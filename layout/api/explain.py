"""`layout.explain`: give the short answer about some tensors, real or simulated."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from numbers import Integral
from typing import Any, NoReturn

from layout.abi.rtti import Read
from layout.api.inspect import inspect
from layout.api.named_tensors import is_collection, named_tensors
from layout.api.shapes import parse_shape
from layout.aten.spellings import is_dtype
from layout.c10.handle import Handle
from layout.decode.snapshot import TensorSnapshot, with_hints
from layout.explanation.compose import account, survey
from layout.explanation.report import Explanation, Survey
from layout.render import page
from layout.rules import arguments
from layout.sources import this_torch

MOST_DRAWN = 8
_MOST_LISTED = 4


def explain(tensor: object, /, *others: object, view: object = None) -> Explanation:
    """Tell what is unusual about tensors, and what they share. Print the result, or use `findings`.

    A tensor is real, simulated or a snapshot, and is left as it was. Several are called 1st, 2nd
    and so on. One module or dict may stand in their place: then the report uses its names, and has
    only what is remarkable. `view` asks whether they could be viewed as that shape, or that dtype.
    """
    if is_collection(tensor) and not others:
        return _explain_collection(tensor, view)
    names = map(_ordinal, count(1)) if others else [""]
    tensors = dict(zip(names, (tensor, *others), strict=False))
    snapshots = {name: _snapshot(each) for name, each in tensors.items()}
    return _illustrated(account(snapshots, _shape_or_dtype(view, snapshots)), tensors, tensors)


def _explain_collection(collection: object, view: object) -> Explanation:
    found = named_tensors(collection)
    snapshots = {name: _snapshot(each) for name, each in found.tensors.items()}
    remarks = []
    if unopened := found.unopened:
        more = f" and {len(unopened) - _MOST_LISTED:,} more" if len(unopened) > _MOST_LISTED else ""
        remarks.append(f"Not searched for tensors: {', '.join(unopened[:_MOST_LISTED])}{more}.")
    report = survey(snapshots, _shape_or_dtype(view, snapshots), found.unsaved, remarks)
    remarkable = [report.names[i] for finding in report.findings for i in finding.tensors]
    return _illustrated(report, found.tensors, remarkable or report.names)


def _illustrated(
    report: Explanation, tensors: Mapping[str, object], names: Iterable[str]
) -> Explanation:
    """Add the picture that a notebook draws, of the first few of `names`."""
    snapshots = dict(zip(report.names, report.tensors, strict=True))
    chosen = list(dict.fromkeys(names))[:MOST_DRAWN]
    if not chosen:
        return report
    drawn = {name: (snapshots[name], _memory_of(tensors[name])) for name in chosen}
    is_simulated = all(isinstance(each, Handle) for each in tensors.values())
    remarks = report.lines() if isinstance(report, Survey) else report.remarks()
    picture = page.capture(drawn, remarks, is_simulated=is_simulated)
    return dataclasses.replace(report, picture=picture)


def _ordinal(number: int) -> str:
    """Label an argument, such as `2nd`, so that it cannot be taken for a variable."""
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def _snapshot(tensor: object) -> TensorSnapshot:
    is_live = isinstance(tensor, Handle) or this_torch.is_tensor(tensor)
    snapshot = inspect(tensor) if is_live else tensor
    if not isinstance(snapshot, TensorSnapshot):
        kind = type(tensor).__name__
        raise TypeError(f"expected tensors, or one module or dict, not {kind}{_advice(tensor)}")
    if isinstance(tensor, Handle) and snapshot.flags["has_symbolic_sizes_strides_"]:
        terms = tensor.machine.symbols.terms
        return with_hints(snapshot, {at: terms[at].hint for at in snapshot.labels if at in terms})
    return snapshot


def _advice(wrong: object) -> str:
    """Suggest what to write, to someone who gave `explain` something that is not a tensor."""
    if isinstance(wrong, list | tuple):
        return "; write explain(*tensors) for several, or view=(2, 3) for a shape"
    if is_collection(wrong):
        return " among others; to compare them, write explain({'one': one, 'other': other})"
    if this_torch.is_symbolic_number(wrong):
        return "; inspect gives its expression and its hint"
    if isinstance(wrong, Iterator):
        return "; make a dict of it, as in explain(dict(model.named_parameters()))"
    return "; give its state_dict()" if hasattr(type(wrong), "state_dict") else ""


def _memory_of(tensor: object) -> Read | None:
    """Give the function that reads a tensor's memory, for the picture. A snapshot has none."""
    if isinstance(tensor, Handle):
        return tensor.machine.heap.read
    return this_torch.source().read if this_torch.is_tensor(tensor) else None


def _shape_or_dtype(view: Any, tensors: Mapping[str, TensorSnapshot]) -> list[int] | str | None:
    """Parse the `view` argument into a list of sizes, or the name of a dtype."""
    if view is None or not tensors:
        return None
    release = next(iter(tensors.values())).release
    # Text with a comma or a hint in it is a shape, even though it has letters.
    if is_dtype(view) and "," not in str(view) and "=" not in str(view):
        return release.dtypes.named(view).name
    if isinstance(view, str):
        view = parse_shape(view, _refuse_symbol)
    return arguments.int64s([view] if isinstance(view, Integral) else view)


def _refuse_symbol(name: str, hint: int | None) -> NoReturn:
    raise ValueError(f"the shape of a view is made of numbers, and {name!r} is not one")
