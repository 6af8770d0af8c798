"""Work out what each step is about, which decides what the page opens, marks and scrolls to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from layout.timeline.steps import BlockState, Replay, Step

ABOUT = re.compile(r"\s*#\s*about:(.*)")
"""A comment on the line before a `print`, such as `# about: storage_, StorageImpl.*refcount_`."""
_IDENTIFIER = re.compile(r"\b(\w+_|[A-Z][a-z]+[A-Z]\w*|vptr)\b(?!\()")
"""A word that cannot be English, such as numel_ or BeginX. With brackets after it, it is a call."""
_WORDS_ONLY = ("print", "error", "cut")
"""The ops of steps that change nothing."""
_RECENT = 32
"""How many of the latest changed blocks are searched for a field, after the subject's own."""


class Named(NamedTuple):
    """Rows that a step's words are about."""

    block: int
    bits: tuple[int, ...]
    """Where each row starts. With none, the words are about the whole block."""


class Subject(NamedTuple):
    scene: int
    """The index of the step that starts its scene: one statement, and what is printed after it."""
    blocks: tuple[int, ...]
    """The numbers of the blocks that the step is about, the most important first."""
    named: tuple[Named, ...]
    marked: tuple[str, ...]
    """Its text in pieces, of which every second is a named field. Empty if there is none."""
    needs_bytes: bool
    """Whether a picture of tensors would miss the point."""
    question: int | None
    """The index of the printed question that it helps to answer."""
    lead_in: int | None
    """Otherwise, the index of the printed sentence that announced it."""


def subjects(replay: Replay, steps: Sequence[Step]) -> Iterator[Subject]:
    """Give the subject of each of `steps`, which are the replay's and its ending."""
    kinds = {block.number: block.kind for step in steps for block in step.blocks}
    live: dict[int, BlockState] = {}
    about: tuple[int, ...] = ()
    printed: int | None = None
    for scene in _scenes(steps):
        acts = [steps[index] for index in scene if steps[index].op not in _WORDS_ONLY]
        statement = _statement_blocks(acts)
        shows_in_bytes = _shows_only_in_bytes(acts, statement, kinds)
        for index in scene:
            step = steps[index]
            _advance(live, step)
            if step.op in _WORDS_ONLY:
                about = step.subject or about
            else:
                about = _unique((*statement, *(block.number for block in step.blocks)))
            named, marked = _named(replay, step, about, live)
            needs_bytes = shows_in_bytes or bool(named)
            question = lead_in = None
            if printed is not None and steps[printed].text.startswith("Question:"):
                question = printed
            elif printed is not None and _announces(replay, steps[printed], step):
                lead_in = printed
            yield Subject(scene.start, about, named, marked, needs_bytes, question, lead_in)
            if step.op == "print":
                printed = index


def _scenes(steps: Sequence[Step]) -> Iterator[range]:
    start = 0
    for index, step in enumerate(steps[1:], 1):
        if step.op not in _WORDS_ONLY and step.statement != steps[index - 1].statement:
            yield range(start, index)
            start = index
    yield range(start, len(steps))


def _advance(live: dict[int, BlockState], step: Step) -> None:
    """Apply a step to the `live` blocks, which stay in the order of their latest change."""
    for block in step.blocks:
        live.pop(block.number, None)
        if not block.freed:
            live[block.number] = block


def _unique(numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(numbers))


def _statement_blocks(acts: Sequence[Step]) -> tuple[int, ...]:
    """Rank a statement's blocks: those both mentioned and affected, those made, the others."""
    mentioned = acts[-1].subject if acts else ()
    tensors = [tensor for step in acts for tensor in step.redrawn if tensor.effect]
    made = [tensor.block for tensor in tensors if tensor.effect in ("new", "found", "view")]
    affected = dict.fromkeys(tensor.block for tensor in tensors)
    return _unique(
        (*(each for each in mentioned if each in affected), *made, *affected, *mentioned)
    )


def _shows_only_in_bytes(acts: Sequence[Step], about: Sequence[int], kinds: dict[int, str]) -> bool:
    """Whether a statement writes to a struct directly, or is about structs but no tensor."""
    raw_writes = (step for step in acts if step.op == "write" and not step.method)
    if any(block.kind != "data" for step in raw_writes for block in step.blocks):
        return True
    touched = [block.number for step in acts[-1:] for block in step.blocks]
    structs = {kinds.get(number) for number in (*about, *touched)} - {"data"}
    return bool(structs) and "TensorImpl" not in structs


def _announces(replay: Replay, printed: Step, step: Step) -> bool:
    """Whether a printed sentence introduces `step`, and so should stay on show during it.

    It introduces the lines of the script that follow its `print`, up to a blank line.
    """
    if "\n" in printed.text or not printed.text.endswith((".", "?", "!")):
        return False
    if printed.file != step.file or printed.line >= step.line:
        return False
    lines = replay.sources.get(step.file, {})
    return all(lines.get(line, "hidden").strip() for line in range(printed.line, step.line))


def _named(
    replay: Replay, step: Step, about: Sequence[int], live: dict[int, BlockState]
) -> tuple[tuple[Named, ...], tuple[str, ...]]:
    """Find the rows that a print or a snapshot's remarks are about, and mark them in the text.

    An `about` comment decides. A script that has none can only tell by printing a field's name.
    """
    if step.op not in ("print", "snapshot"):
        return (), ()
    comment = ABOUT.fullmatch(replay.sources.get(step.file, {}).get(step.line - 1, ""))
    if comment:
        wanted = comment[1].replace(",", " ").split()
    else:
        wanted = list(dict.fromkeys(_IDENTIFIER.findall(f"{step.text} {step.why}")))
    if not wanted:
        return (), ()
    blocks = _nearest_first(about, live)
    found = (_find(name, blocks, may_be_kind=bool(comment)) for name in wanted)
    named = tuple(each for each in found if each)
    paths = (row.path for n, bits in named for row in live[n].rows if row.bit_offset in bits)
    words = sorted({re.escape(part) for path in paths for part in _parts(path)})
    pieces = re.split(rf"\b({'|'.join(words)})\b(?!\()", step.text) if words else []
    return named, tuple(pieces) if len(pieces) > 1 else ()


def _nearest_first(about: Sequence[int], live: dict[int, BlockState]) -> list[BlockState]:
    """List the subject, what it points at, and so on; then the blocks that changed last."""
    order = [number for number in about if number in live]
    seen = set(order)
    for number in order:
        for row in live[number].rows:
            if row.target in live and row.target not in seen:
                seen.add(row.target)
                order.append(row.target)
    return [live[number] for number in _unique((*order, *islice(reversed(live), _RECENT)))]


def _find(name: str, blocks: Sequence[BlockState], may_be_kind: bool) -> Named | None:
    """Find the rows that `name` means, in the first of `blocks` that has any.

    `name` is a field, a kind of block, or both with a dot between. `*` is a wildcard.
    """
    pattern = f"*.{name.replace('[', '[[]')}[.[]*"
    tried = set()
    for block in blocks:
        if block.kind == name and may_be_kind:
            return Named(block.number, ())
        if block.kind != name and block.kind not in tried:
            tried.add(block.kind)
            rows = (row for row in block.rows if fnmatchcase(f".{block.kind}.{row.path}.", pattern))
            if bits := tuple(row.bit_offset for row in rows):
                return Named(block.number, bits)
    return None


def _parts(path: str) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", path)
