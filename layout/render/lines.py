"""Reports as lines of styled text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from layout.render.terminal import WIDTH, console, printable

Line: TypeAlias = list[tuple[str, str]]
"""Pieces of text, each with its rich style."""


def hanging(label: str, style: str, text: str) -> Iterator[Line]:
    """`label`, then `text` wrapped to stay clear of it."""
    room = max(WIDTH - len(label), 30)
    rows = [
        row
        for paragraph in text.split("\n")
        for row in textwrap.wrap(paragraph, room, break_long_words=False, break_on_hyphens=False)
    ]
    yield [(label, style), ("".join(rows[:1]), "")]
    yield from ([(" " * len(label) + row, "")] for row in rows[1:])


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(printable(text) for text, _ in line).rstrip() for line in lines)


def print_lines(lines: Iterable[Line]) -> None:
    from rich.text import Text

    texts = [Text.assemble(*((printable(text), style) for text, style in line)) for line in lines]
    for text in texts:
        text.rstrip()
    console().print(Text("\n").join(texts))
