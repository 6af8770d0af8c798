"""A tensor's values, as text and as JSON."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.render.terminal import WIDTH

_SHORT = 6
"""The most characters, apart from the sign, that a value may have and never be rounded."""


class CellText(NamedTuple):
    brief: str
    """Short enough for a grid. It starts with ≈ if it is rounded."""
    exact: str
    """The fewest digits that tell the value from every other one of its dtype."""


def cell_text(value: complex | None, dtype: str) -> CellText:
    """Spell one element of a numpy `dtype`, in brief and exactly. None is an unwritten one."""
    if not isinstance(value, float | complex):
        text = "?" if value is None else str(value)
        return CellText(text, text)
    kind = type(np.dtype(dtype).type(0).real)
    brief, exact = _float_text(value.real, kind)
    if isinstance(value, complex):
        short, whole = _float_text(value.imag, kind)
        sign = "" if whole.startswith("-") else "+"
        brief, exact = f"{brief}{sign}{short}j", f"{exact}{sign}{whole}j"
    return CellText(exact if brief == exact else f"≈{brief}", exact)


def _float_text(value: float, kind: type) -> CellText:
    size = abs(value)
    # The fewest digits can end in zeros that a large whole number does not have.
    shortest = value if value.is_integer() and size < 1e15 else float(str(kind(value)))
    exact = repr(shortest).removesuffix(".0")
    if len(exact.lstrip("-")) <= _SHORT:
        return CellText(exact, exact)
    brief = format(shortest, ".2f" if 0.1 <= size < 1e15 else ".2g")
    return CellText(exact if float(brief) == shortest else brief, exact)


def values_text(corners: NDArray[Any], edge: int) -> str:
    """The values as numpy prints them, with `edge` elements at each end of a long dimension."""
    return np.array2string(corners, WIDTH, separator=", ", threshold=0, edgeitems=edge)


def json_values(values: NDArray[Any] | None) -> Any:
    """The values as nested lists. A complex number is a pair; `nan` and `inf` are strings."""
    if values is None:
        return None
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if values.dtype.kind != "f":
        return values.tolist()
    boxed, odd = values.astype(object), ~np.isfinite(values)
    boxed[odd] = [str(value) for value in values[odd].tolist()]
    return boxed.tolist()
