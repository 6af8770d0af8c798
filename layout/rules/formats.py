"""Memory formats, and the strides that each gives a shape. Sizes may be ints or SymInts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from layout.errors import CheckError, unknown_name
from layout.rules import words

CONTIGUOUS = "contiguous_format"
CHANNELS_LAST = "channels_last"
CHANNELS_LAST_3D = "channels_last_3d"
PRESERVE = "preserve_format"

DIM_ORDER = {CHANNELS_LAST: (1, 3, 2, 0), CHANNELS_LAST_3D: (1, 4, 3, 2, 0)}
"""The dimensions of each channels-last format, from the smallest stride to the largest."""


def named(spelling: object) -> str:
    """A format's name, from `channels_last`, `channels-last`, `contiguous` or torch's object."""
    formats = (CONTIGUOUS, CHANNELS_LAST, CHANNELS_LAST_3D, PRESERVE)
    name = str(spelling).strip().lower().removeprefix("torch.").replace("-", "_")
    for each in formats:
        if name in (each, each.removesuffix("_format")):
            return each
    raise unknown_name("memory format", str(spelling), formats)


def times(a: Any, b: Any) -> Any:
    """A product that wraps as an int64_t does. SymInts do that themselves."""
    product = a * b
    return words.signed(product) if isinstance(product, int) else product


def channels_last_strides(memory_format: str, sizes: Sequence[Any]) -> list[Any]:
    """A format's strides. Unlike contiguous ones, they do not count 0 as 1, and may overflow."""
    if memory_format not in DIM_ORDER:
        raise CheckError(f"{memory_format} says nothing about strides")
    order = DIM_ORDER[memory_format]
    if len(sizes) != len(order):
        raise CheckError(f"{memory_format} needs rank {len(order)}, not {len(sizes)}")
    strides: list[Any] = [1] * len(order)
    strides[order[1]] = sizes[order[0]]
    for inner, outer in pairwise(order[1:]):
        strides[outer] = times(strides[inner], sizes[inner])
    return strides
