"""Draw the table of the lines of code that copy tensors."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence

from layout.render.lines import Line, hanging
from layout.timeline.copies import Copy
from layout.timeline.steps import Replay
from layout.wording import counted, rounded_bytes

_ROW = "{:>10}  {:>7}  {:<10}  "


def copies_lines(
    copies: Sequence[Copy],
    name_of: Callable[[str], str] = os.path.basename,
    most: int | None = None,
) -> Iterator[Line]:
    """Draw the table of copies. `name_of` shortens a path. Rows past the `most` are summed."""
    if not copies:
        yield [("No operator copied a tensor.", "")]
        return
    yield [(_ROW.format("bytes", "copies", "kind") + "line", "dim")]
    shown = copies[:most]
    for copy in shown:
        place = f"{name_of(copy.file)}:{copy.line}" if copy.file else "none of the user's"
        numbers = _ROW.format(rounded_bytes(copy.nbytes), f"{copy.count:,}", copy.kind)
        yield [(numbers, ""), (place, "bold cyan")]
        yield from hanging(" " * 6, "", copy.text)
    if rest := copies[len(shown) :]:
        total = rounded_bytes(sum(copy.nbytes for copy in rest))
        yield [(f"and {counted(len(rest), 'more row')}, {total} in all. `--json` has them.", "dim")]


def summary_lines(replay: Replay) -> Iterator[Line]:
    """All that `trace --summary` prints."""
    yield [(f"{replay.heading}: the lines that copy", "bold")]
    for note in replay.notes:
        yield from hanging("note: ", "dim", note)
    if replay.copies or not replay.notes:
        yield from copies_lines(replay.copies, replay.file_name)
    if replay.error and not replay.raised_at:  # Python has printed a traceback itself.
        yield [(replay.error, "bold red")]
