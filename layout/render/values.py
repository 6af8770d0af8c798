"""A tensor's values, as text and as JSON."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from layout.render.terminal import WIDTH


def values_text(corners: NDArray[Any], edge: int) -> str:
    """numpy's own layout, with `edge` elements at each end of a long dimension."""
    return np.array2string(corners, WIDTH, separator=", ", threshold=0, edgeitems=edge)


def json_values(values: NDArray[Any] | None) -> Any:
    """Nested lists. A complex number is a pair; `nan`, `inf` and `-inf` are strings."""
    if values is None:
        return None
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if values.dtype.kind != "f":
        return values.tolist()
    boxed, odd = values.astype(object), ~np.isfinite(values)
    boxed[odd] = [str(value) for value in values[odd].tolist()]
    return boxed.tolist()
