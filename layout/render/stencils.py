"""Lines of JSON for many rows that differ in little but a few numbers.

`json.dumps` would take longer over a scan's rows than the scan itself. So it formats only one row
of each sort. That line is copied for the others, and their own digits are written over the copies.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from layout.decode.columns import UNKNOWN, Column

dumps = json.JSONEncoder(default=str).encode

_POWERS = 10 ** np.arange(19, dtype=np.int64)
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10**4)])


class Stencils:
    """Rows with equal `sorts` must be equal, but for their `own` 64-bit numbers.

    Each of those is keyed by the text before it, such as `"address": `. For 0 and for UNKNOWN, a
    row may have something else, such as null. `rows_at` gives the whole rows at some places.
    """

    def __init__(
        self,
        sorts: Column,
        own: Mapping[str, Column],
        rows_at: Callable[[Column], list[dict[str, Any]]],
    ) -> None:
        self._own = [column.view(np.int64) for column in own.values()]
        self._widths = [_POWERS.searchsorted(each, "right").astype(np.uint8) for each in self._own]
        for numbers, widths in zip(self._own, self._widths, strict=True):
            # A stencil has room for just so many digits.
            sorts = sorts * np.int64(len(_POWERS) + 1) + widths
            sorts = 2 * sorts + (numbers == UNKNOWN)
        # Any other number with its top bit set is damage, and makes its row a sort of its own.
        odd = np.flatnonzero(np.any([numbers < UNKNOWN for numbers in self._own], axis=0))
        sorts[odd] = sorts.min(initial=0) - 1 - odd
        _, examples, self._sort = np.unique(sorts, return_index=True, return_inverse=True)
        lines = [f",\n    {dumps(row)}" for row in rows_at(examples)]
        self._lines = np.array([line.encode() for line in lines], object)
        self._lengths = np.array([*map(len, lines)])
        self._places = [np.array([line.find(key) + len(key) for line in lines]) for key in own]

    def text(self, which: slice) -> str:
        """A line for each of these rows, each behind a comma."""
        sort = self._sort[which]
        text, lengths = bytearray().join(self._lines[sort].tolist()), self._lengths[sort]
        starts = lengths.cumsum() - lengths
        for numbers, widths, places in zip(self._own, self._widths, self._places, strict=True):
            numbers, widths, places = numbers[which], widths[which], starts + places[sort]
            for width in (np.flatnonzero(np.bincount(widths)[1:]) + 1).tolist():
                rows = widths == width
                every_place = np.ndarray(len(text) - width + 1, f"V{width}", text, 0, (1,))
                every_place[places[rows]] = _digits(numbers[rows], width)
        return text.decode()


def _digits(numbers: Column, width: int) -> Column:
    """The text of each, which is `width` digits long."""
    fours = np.empty((len(numbers), -(-width // 4)), "S4")
    for place in reversed(range(fours.shape[1])):
        rest = numbers // 10**4
        fours[:, place], numbers = _FOUR_DIGITS.take(numbers - rest * 10**4), rest
    return np.ndarray(len(fours), f"V{width}", fours, -width % 4, fours.strides[:1])
