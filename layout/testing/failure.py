"""How every failure reads: a headline, then the details, indented."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from layout.kernels.report import indented


def failure(headline: str, details: Iterable[object]) -> AssertionError:
    return AssertionError(indented(headline, details))


def columns(rows: Iterable[Sequence[object]]) -> list[str]:
    """Rows of equal length, with each column as wide as its widest cell."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
