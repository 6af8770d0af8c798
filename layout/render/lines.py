"""Reports as lines of styled text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from layout.render.terminal import WIDTH, console, printable

Line: TypeAlias = list[tuple[str, str]]
"""Pieces of text, each with its rich style."""

_BATCH = 1000


def hanging(label: str, style: str, text: str) -> Iterator[Line]:
    """Lay out `label` and then `text`, wrapped with a hanging indent as wide as the label."""
    room = max(WIDTH - len(label), 30)
    rows = [
        row
        for paragraph in text.split("\n")
        for row in textwrap.wrap(paragraph, room, break_long_words=False, break_on_hyphens=False)
    ]
    yield [(label, style), ("".join(rows[:1]), "")]
    yield from ([(" " * len(label) + row, "")] for row in rows[1:])


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(text for text, _ in _stripped(line)) for line in lines)


def print_lines(lines: Iterable[Line]) -> None:
    """Print in colour. The lines are laid out already, so rich gets them as segments."""
    from rich.segment import Segment, Segments

    screen, remaining = console(), iter(lines)
    while batch := list(islice(remaining, _BATCH)):
        pieces = (piece for line in batch for piece in (*_stripped(line), ("\n", "")))
        screen.print(Segments(Segment(text, screen.get_style(style)) for text, style in pieces))


def _stripped(line: Line) -> Line:
    """The line made safe for a terminal, and with no space at its end."""
    pieces = [(printable(text), style) for text, style in line]
    while pieces and not pieces[-1][0].strip():
        pieces.pop()
    return [*pieces[:-1], *((text.rstrip(), style) for text, style in pieces[-1:])]
