"""The steps so far, and every block as the latest of them left it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from layout.timeline.copies import Place
from layout.timeline.steps import BlockState, Change, Row, Step, field_name, tally
from layout.tracing.simulated.reasons import Reason

_DATA_CHANGES = 8
"""Where a whole statement changes more rows of data than this, they count as one change."""


class Timeline:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.blocks: dict[int, BlockState] = {}
        self.numbered = 0
        self._open = 0
        """The index of the first step of the statement that is running."""
        self._found: list[dict[int, BlockState | None]] = []
        """For each of its steps, how it found the blocks that it touched."""

    @property
    def finished(self) -> int:
        """How many steps will not change any more."""
        return self._open

    @property
    def running(self) -> list[Step]:
        """The steps of the statement that has not ended yet."""
        return self.steps[self._open :]

    def take(self, start: int, stop: int) -> list[Step]:
        """Hand over some finished steps, and keep only their places."""
        taken = self.steps[start:stop]
        self.steps[start:stop] = (Step(step.op, step.line, "", file=step.file) for step in taken)
        return taken

    def new_number(self) -> int:
        self.numbered += 1
        return self.numbered

    def add(self, step: Step, blocks: Sequence[BlockState] = ()) -> None:
        found = {block.number: self.blocks.get(block.number) for block in blocks}
        changes = _changes(found, blocks, step.op)
        self.blocks.update((block.number, block) for block in blocks)
        self.steps.append(replace(step, blocks=tuple(blocks), changes=changes))
        self._found.append(found)

    def say(self, text: str, at: Place, subject: tuple[int, ...]) -> None:
        """Add printed text, as a statement of its own."""
        self.end_statement(subject)
        self.add(Step("print", at.line, text, file=at.file))
        self.end_statement(subject)

    def end_statement(self, subject: tuple[int, ...], **outcome: Any) -> None:
        """Close the running statement. `outcome` has fields for its last step."""
        if steps := self.running:
            about: dict[str, Any] = {"statement": self._open, "subject": subject}
            self.steps[self._open :] = [replace(step, **about) for step in steps[:-1]]
            self.steps.append(replace(steps[-1], **about, **outcome))
        self._open, self._found = len(self.steps), []

    def merge(self, count: int, why: Reason, upstream: str) -> None:
        """Make one step of the last `count`."""
        parts = self.steps[-count:]
        found = {n: state for each in reversed(self._found[-count:]) for n, state in each.items()}
        # What came and went within the step is left out, and so is what changed and changed back.
        now = (self.blocks[number] for number in sorted(found))
        blocks = tuple(b for b in now if b != found[b.number] and (found[b.number] or not b.freed))
        thrown = [step.thrown for step in parts if step.thrown]
        text = "; ".join([f"{_outcome(found, blocks)} ({tally(parts) or 'no libc call'})", *thrown])
        changes = _changes(found, blocks, "line")
        merged = Step(
            "line", parts[0].line, text, *why, changes=changes, blocks=blocks, upstream=upstream
        )
        self.steps[-count:] = [replace(merged, file=parts[0].file, thrown="; ".join(thrown))]
        self._found[-count:] = [found]


def _changes(
    found: dict[int, BlockState | None], blocks: Sequence[BlockState], op: str
) -> tuple[Change, ...]:
    changes: list[Change] = []
    for new in blocks:
        old = found[new.number]
        if old and not new.freed and old.data != new.data:
            is_bulk = op == "line" and new.kind == "data"
            changes += (is_bulk and _bulk_change(old, new)) or _row_changes(old, new)
    return tuple(changes)


def _bulk_change(old: BlockState, new: BlockState) -> list[Change]:
    rows = range(0, len(new.data), 8)
    starts = [at for at in rows if old.data[at : at + 8] != new.data[at : at + 8]]
    if len(starts) <= _DATA_CHANGES:
        return []
    start, stop = starts[0], min(starts[-1] + 8, len(new.data))
    before, after = old.data[start:stop], new.data[start:stop]
    was, now = (f"{data[:4].hex(' ')} .." for data in (before, after))
    return [Change(new.number, start, f"[{start}:{stop}]", was, now, before, after)]


def _row_changes(old: BlockState, new: BlockState) -> Iterator[Change]:
    differences = int.from_bytes(old.data, "little") ^ int.from_bytes(new.data, "little")
    before = {row[:2]: row for row in old.rows}
    for row in new.rows:
        if differences >> row.bit_offset & (1 << row.bit_width) - 1:
            was = before.get(row[:2]) or row._replace(value="")
            name = field_name(row.path)
            yield Change(
                *(new.number, row.span.start, f"{name} ({row.role})" if row.role else name),
                *(_value_text(was, old.data), _value_text(row, new.data)),
                *(old.data[row.span], new.data[row.span]),
            )


def _value_text(row: Row, data: bytes) -> str:
    return "unwritten" if row.state == "unwritten" else row.value or data[row.span].hex(" ")


def _outcome(found: dict[int, BlockState | None], blocks: Sequence[BlockState]) -> str:
    def verb(block: BlockState) -> str:
        return "ends" if block.freed else "changes" if found[block.number] else "makes"

    names = {
        each: [b.name for b in blocks if verb(b) == each] for each in ("makes", "ends", "changes")
    }
    return "; ".join(f"{each} {', '.join(names[each])}" for each in names if names[each]) or "reads"
