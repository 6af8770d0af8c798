"""When two results count as the same, and how to say where they differ."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

# Well above one rounding, and far below what reading a wrong element does.
_RTOL = {
    torch.float64: 1e-9,
    torch.float32: 2e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
    torch.complex128: 1e-9,
    torch.complex64: 2e-5,
    torch.complex32: 2e-3,
}
_SAMPLE = 4096


@dataclass(frozen=True)
class Tolerance:
    """The caller's `rtol` and `atol`. Where both are None, they follow the dtype and the data."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not isinstance(value, numbers.Real):
                raise TypeError(f"{name} must be a number, not {value!r}")
            if value is not None and not float(value) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value!r}")

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def difference(
        self, actual: Any, expected: Any, rounding: float = 0, slack: Any = 0
    ) -> str | None:
        """None if they agree, or else the end of a sentence about `actual`.

        `rounding` is the least relative error to allow, and `slack` more room for each element.
        """
        if not torch.is_tensor(actual) or not torch.is_tensor(expected):
            is_same = type(actual) is type(expected) and actual == expected
            return None if is_same else f"is {_shown(actual)}, not {_shown(expected)}"
        for field in ("shape", "dtype", "device"):
            left, right = getattr(actual, field), getattr(expected, field)
            if left != right:
                return f"has {field} {_shown(left)}, not {_shown(right)}"
        if are_equal(actual, expected):
            return None
        dtype, actual, expected = actual.dtype, as_numbers(actual), as_numbers(expected)
        if dtype.is_floating_point or dtype.is_complex:
            rtol = max(_rtol(dtype), rounding) if self.rtol is None else self.rtol
            # A sum can come out near 0 from large terms, so the whole result sets the scale.
            atol = rtol * typical(expected) if self.atol is None else self.atol
        elif self.is_given or torch.is_tensor(slack):
            rtol, atol = self.rtol or 0, self.atol or 0
        else:
            return _first_wrong(actual != expected, actual, expected)
        error = distance(actual, expected)
        if error.amax() <= atol:
            return None
        wrong = error.nan_to_num(math.inf, math.inf) > atol + rtol * magnitudes(expected) + slack
        return _first_wrong(wrong & ~_equal(actual, expected), actual, expected)


def are_equal(actual: Any, expected: Any) -> bool:
    """Exactly, but that one NaN equals another."""
    if actual is expected:
        return True
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    actual, expected = as_numbers(actual), as_numbers(expected)
    if torch.equal(actual, expected):
        return True
    return bool(actual.sum().isnan() and _equal(actual, expected).all())


def as_numbers(tensor: Any) -> Any:
    """In a dtype that has arithmetic on every device. Packed and opaque ones give their bytes."""
    dtype = tensor.dtype
    if dtype in (torch.float64, torch.complex128, torch.int64):
        return tensor
    if str(dtype).startswith("torch.bits") or str(dtype).endswith("_x2"):
        return tensor.contiguous().view(torch.int16 if tensor.element_size() == 2 else torch.uint8)
    if dtype.is_complex:
        return tensor.to(torch.complex64)
    return tensor.float() if dtype.is_floating_point else tensor.long()


def distance(first: Any, second: Any) -> Any:
    difference = as_numbers(first) - as_numbers(second)
    is_integer = not (difference.is_floating_point() or difference.is_complex())
    return (difference.float() if is_integer else difference).abs()


def magnitudes(tensor: Any) -> Any:
    """Absolute values, with 0 for any that is not finite."""
    return as_numbers(tensor).abs().nan_to_num(0, 0)


def typical(tensor: Any) -> float:
    """The median size of the nonzero elements, which a mask of -1e9 does not drag along."""
    flat = tensor.reshape(-1)
    sample = magnitudes(flat[:: len(flat) // _SAMPLE | 1])
    sample = sample[sample > 0]
    return float(sample.median()) if len(sample) else 0.0


def _rtol(dtype: Any) -> float:
    if str(dtype).endswith("_x2"):
        return 0
    return float(_RTOL.get(dtype) or torch.finfo(dtype).eps / 2)


def _equal(actual: Any, expected: Any) -> Any:
    return (actual == expected) | (actual.isnan() & expected.isnan())


def _first_wrong(wrong: Any, actual: Any, expected: Any) -> str | None:
    count = int(wrong.sum())
    if not count:
        return None
    index = [int(i) for i in np.unravel_index(int(wrong.reshape(-1).byte().argmax()), wrong.shape)]
    text = f"is {_shown(actual[tuple(index)].item())}"
    right = _shown(expected[tuple(index)].item())
    if not index:
        return f"{text}, not {right}"
    return f"{text} at {index}, not {right}; {count:,} of {wrong.numel():,} elements differ"


def _shown(value: Any) -> str:
    if isinstance(value, float | complex):
        return f"{value:.7g}"
    if isinstance(value, torch.Size):
        return str(tuple(value))
    return "a tensor" if torch.is_tensor(value) else str(value)
