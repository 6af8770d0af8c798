"""What fills the memory around a tensor. Each filler is a pattern, to be repeated.

Poison makes a stray read or write show. Decoys are a second filler, to learn whether a result
depends on the first, and where a kernel has read from.
"""

from __future__ import annotations

import math
from typing import Any

import torch

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PERIOD = 4099  # A prime, so that no two rows of a usual length get the same filler.


def is_inexact(dtype: Any) -> bool:
    """Floating-point or complex, with arithmetic. The 8-bit floats only store values."""
    return bool(dtype.is_complex or (dtype.is_floating_point and itemsize(dtype) > 1))


def itemsize(dtype: Any) -> int:
    return int(torch.empty(0, dtype=dtype).element_size())


def poison(values: Any, serial: int) -> Any:
    """NaN, where the dtype has arithmetic on it. Otherwise other values of the same tensor."""
    if not is_inexact(values.dtype):
        return _other_words(values)
    # The bits of infinity, plus a little, are a signalling NaN. Arithmetic turns that into a quiet
    # one, so even `x *= 2` leaves a mark. Each tensor has its own, so a copy leaves one too.
    infinity = torch.full(
        (2 * _PERIOD,), math.inf, dtype=_parts(values).dtype, device=values.device
    )
    return (_words(infinity) + 1 + serial % 63).view(values.dtype)


def poison_expression(name: str, values: Any, length: int, restart: int) -> str:
    """Plain torch for `length` elements of the poison of `name`, begun again at `restart`."""
    if is_inexact(values.dtype):
        nan = 'complex("nan+nanj")' if values.is_complex() else 'float("nan")'
        return f"{name}.new_full(({length},), {nan})"
    pattern, back = _other_words(values), ""
    first = f"{name}.flatten()" + f"[:{_PERIOD}]" * (values.numel() > _PERIOD)
    if values.dtype not in (torch.bool, *_WORDS.values()):  # It may lack `unique`, or indexing.
        pattern, back = _words(pattern), f".view({values.dtype})"
        name, first = (f"{each}.view({pattern.dtype})" for each in (name, first))
    if (pattern == pattern[0]).all():
        return f"{name}.new_full(({length},), {pattern[0].item()}){back}"
    swapped = f"(lambda v, i: v.roll(len(v) // 2)[i])(*{first}.unique(return_inverse=True))"
    steps = f"torch.arange({length - restart})"
    steps = f"torch.cat([torch.arange({restart}), {steps}])" if restart else steps
    text = f"(~{first})" if values.dtype == torch.bool else swapped
    return f"{text}[{steps} % {min(values.numel(), _PERIOD)}]{back}"


def decoys(values: Any, serial: int) -> Any:
    """Finite numbers that are unlike each other, and unlike the poison."""
    if not is_inexact(values.dtype):
        return _sample(values)
    parts = _parts(_sample(values))
    largest = min(parts.float().nan_to_num(0, 0, 0).abs().max().item(), 1000)
    spread = torch.rand(2 * _PERIOD, generator=torch.Generator().manual_seed(serial), device="cpu")
    return (largest + spread * (largest + 1)).to(parts).view(values.dtype)


def fill(target: Any, pattern: Any) -> None:
    """Repeat `pattern` along `target`, bit for bit."""
    target, pattern = _words(target), _words(pattern)
    repeats, rest = divmod(target.numel(), pattern.numel())
    whole, last = target.split([target.numel() - rest, rest])
    whole.view(repeats, pattern.numel()).copy_(pattern)
    last.copy_(pattern[:rest])


def _other_words(values: Any) -> Any:
    """Each value swapped for another that occurs, so that it is still a valid index or length."""
    if values.dtype == torch.bool:
        return ~_sample(values)
    words = _words(_sample(values))
    distinct, ranks = words.unique(return_inverse=True)
    if len(distinct) > 1:
        return distinct.roll(len(distinct) // 2)[ranks].view(values.dtype)
    only = int(distinct)  # Step towards 0, but not onto it: the kernel may divide.
    step = 1 if only in (0, 1) or only < -1 else -1
    return (words + step).view(values.dtype)


def _sample(values: Any) -> Any:
    """The first values, repeated if they are few: a long pattern is laid faster."""
    while values.dim() and values[0].numel() >= _PERIOD:  # `reshape` may copy all that it is given.
        values = values[0]
    first = values.reshape(-1)[:_PERIOD]
    return first.repeat(_PERIOD // first.numel())


def _parts(values: Any) -> Any:
    return torch.view_as_real(values) if values.is_complex() else values


def _words(flat: Any) -> Any:
    return flat.view(_WORDS[min(flat.element_size(), 8)])
