"""Which of a tensor's strides matter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

_Stride = TypeVar("_Stride")


def significant_strides(
    sizes: Sequence[object], strides: Sequence[_Stride]
) -> tuple[_Stride | None, ...]:
    """The strides, with None for each that no index can observe.

    Nothing steps along a dimension of size 1, or along any dimension of an empty tensor.
    """
    is_empty = 0 in sizes
    pairs = zip(sizes, strides, strict=True)
    return tuple(None if is_empty or size == 1 else stride for size, stride in pairs)
