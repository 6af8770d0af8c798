"""A tensor as torch prints it, with its default options."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from layout.aten.base import TensorBase

_OPENING = "tensor("
_WIDTH = 80
_MOST_IN_FULL = 1000
_EDGE = 3
"""A larger tensor shows this many indices at each end of a long dimension."""
_MOST_SHOWN = 100_000
_UNSTATED_DTYPES = ("float32", "complex64", "int64", "bool")

_Writer = Callable[[Any], str]


def text(tensor: TensorBase, sizes: Sequence[int]) -> str:
    """A tensor whose values cannot be had shows `...`, as one on the meta device does."""
    dtype, device = tensor.data_type().name, tensor.device_default()
    body = _values(tensor, sizes)
    is_bare = body in ("...", "[]")  # Then the values tell neither the shape nor the dtype.
    remarks = [] if device.type == "cpu" else [f"device='{device}'"]
    if is_bare and (body, len(sizes)) != ("[]", 1):
        remarks.append(f"size={tuple(sizes)}")
    if dtype not in _UNSTATED_DTYPES[: 1 if is_bare else None]:
        remarks.append(f"dtype=torch.{dtype}")
    result = _OPENING + body
    column = len(result) - result.rfind("\n") + 1
    for remark in remarks:
        fits = column + len(remark) + 2 <= _WIDTH
        result += f", {remark}" if fits else f",\n{' ' * len(_OPENING)}{remark}"
        column = (column + 2 if fits else len(_OPENING)) + len(remark)
    return f"{result})"


def _values(tensor: TensorBase, sizes: Sequence[int]) -> str:
    if not tensor.has_values():
        return "..."
    if 0 in sizes:
        return "[]"
    is_large = math.prod(sizes) > _MOST_IN_FULL
    cuts = [is_large and size > 2 * _EDGE for size in sizes]
    kept = [range(-_EDGE, _EDGE) if cut else range(n) for n, cut in zip(sizes, cuts, strict=True)]
    if math.prod(map(len, kept)) > _MOST_SHOWN:
        return "..."
    import numpy as np

    with suppress(TypeError, ValueError, IndexError):  # numpy lacks the dtype, or the rank.
        ends = np.ix_(*(sorted(each, key=lambda i: i < 0) for each in kept))
        values = np.asarray(tensor.stored(tensor.stored_geometry()).read(ends))
        return _nested(values.tolist(), cuts, len(_OPENING), *_style(values.ravel().tolist()))
    return "..."


def _nested(items: Any, cuts: list[bool], indent: int, write: _Writer, width: int) -> str:
    if not cuts:
        return write(items)
    parts = [_nested(item, cuts[1:], indent + 1, write, width) for item in items]
    if cuts[0]:
        parts.insert(_EDGE, "..." if cuts[1:] else " ...")
    if not cuts[1:]:
        count = max((_WIDTH - indent) // (width + 2), 1)
        parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
    between = "," + "\n" * max(len(cuts) - 1, 1) + " " * (indent + 1)
    return f"[{between.join(parts)}]"


def _style(numbers: list[Any]) -> tuple[_Writer, int]:
    """How to write each of these numbers so that they line up, and how wide that makes them."""
    if isinstance(numbers[0], complex):
        real, real_width = _style([number.real for number in numbers])
        imag, imag_width = _style([number.imag for number in numbers])

        def both(number: complex) -> str:
            second = imag(number.imag).lstrip()
            return f"{real(number.real)}{'' if second.startswith('-') else '+'}{second}j"

        return both, real_width + imag_width + 1
    write: _Writer = str
    if isinstance(numbers[0], float):
        numbers = [number for number in numbers if number and math.isfinite(number)]
        write = _notation(numbers)
    width = max(map(len, map(write, numbers)), default=1)
    return lambda number: write(number).rjust(width), width


def _notation(telling: list[float]) -> _Writer:
    """Zeros, infinities and NaNs have no say in this, nor in the width."""
    least, most = (pick(map(abs, telling), default=1) for pick in (min, max))
    if most / least > 1000 or most > 1e8 or least < 1e-4:
        return "{:.4e}".format
    if all(number.is_integer() for number in telling):
        return "{:#.0f}".format
    return "{:.4f}".format
