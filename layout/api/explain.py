"""`layout.explain`: the short answer about some tensors, real or simulated."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from itertools import count, product
from numbers import Integral
from string import ascii_lowercase
from typing import Any, NoReturn

from layout.abi import Release
from layout.abi.rtti import Read
from layout.api.inspect import inspect
from layout.api.shapes import parse_shape
from layout.aten.spellings import is_dtype
from layout.c10.handle import Handle
from layout.decode.snapshot import TensorSnapshot
from layout.explanation.account import account
from layout.explanation.report import Explanation
from layout.render import page
from layout.rules import arguments
from layout.sources import this_torch

MOST_DRAWN = 8


def explain(tensor: object, /, *others: object, view: object = None) -> Explanation:
    """What is unusual about each tensor, and what they share. Print the result, or use `findings`.

    A tensor is real, simulated or a snapshot, and is left as it was. Several are called a, b, c and
    so on. `view` asks whether they could be viewed as that shape, or as that dtype.
    """
    tensors = dict(zip(_names() if others else [""], (tensor, *others), strict=False))
    snapshots = {name: _snapshot(each) for name, each in tensors.items()}
    release = next(iter(snapshots.values())).release
    report = account(snapshots, None if view is None else _shape_or_dtype(view, release))
    drawn = {name: (snapshots[name], _memory_of(tensors[name])) for name in [*tensors][:MOST_DRAWN]}
    is_simulated = all(isinstance(each, Handle) for each in tensors.values())
    picture = page.capture(drawn, report.remarks(), is_simulated=is_simulated)
    return dataclasses.replace(report, picture=picture)


def _names() -> Iterable[str]:
    """a to z, and then aa, ab and so on."""
    return ("".join(name) for n in count(1) for name in product(ascii_lowercase, repeat=n))


def _snapshot(tensor: object) -> TensorSnapshot:
    is_live = isinstance(tensor, Handle) or this_torch.is_tensor(tensor)
    snapshot = inspect(tensor) if is_live else tensor
    if isinstance(snapshot, TensorSnapshot):
        return snapshot
    is_list = isinstance(tensor, list | tuple)
    advice = "; write explain(*tensors) for several, or view=(2, 3) for a shape" * is_list
    raise TypeError(f"expected a tensor or its snapshot, not {type(tensor).__name__}{advice}")


def _memory_of(tensor: object) -> Read | None:
    """Where the picture gets its values. A snapshot has none."""
    if isinstance(tensor, Handle):
        return tensor.machine.heap.read
    return this_torch.source().read if this_torch.is_tensor(tensor) else None


def _shape_or_dtype(view: Any, release: Release) -> list[int] | str:
    if is_dtype(view) and not {",", "="} & set(str(view)):  # As a shape with a symbol has.
        return release.dtypes.named(view).name
    if isinstance(view, str):
        view = parse_shape(view, _refuse_symbol)
    return arguments.int64s([view] if isinstance(view, Integral) else view)


def _refuse_symbol(name: str, hint: int | None) -> NoReturn:
    raise ValueError(f"the shape of a view is made of numbers, and {name!r} is not one")
