"""`layout.explain`: the short answer about some tensors, real or simulated."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count, product
from numbers import Integral
from string import ascii_lowercase
from typing import Any, NoReturn

from layout.api.inspect import inspect
from layout.api.shapes import parse_shape
from layout.c10.handle import Handle
from layout.decode.snapshot import TensorSnapshot
from layout.explanation.account import account
from layout.explanation.report import Explanation
from layout.rules import arguments
from layout.sources import this_torch


def explain(
    tensor: object, /, *others: object, view: Iterable[int] | int | str | None = None
) -> Explanation:
    """What is unusual about each tensor, and what they share. Print the result, or use `findings`.

    A tensor is real, simulated or a snapshot, and is left as it was. Several are called a, b, c and
    so on. `view` asks whether they could be viewed as that shape.
    """
    names = _names() if others else [""]
    snapshots = {
        name: _snapshot(each) for each, name in zip((tensor, *others), names, strict=False)
    }
    return account(snapshots, None if view is None else _shape(view))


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


def _shape(view: Any) -> list[int]:
    if isinstance(view, str):
        view = parse_shape(view, _refuse_symbol)
    return arguments.int64s([view] if isinstance(view, Integral) else view)


def _refuse_symbol(name: str, hint: int | None) -> NoReturn:
    raise ValueError(f"the shape of a view is made of numbers, and {name!r} is not one")
