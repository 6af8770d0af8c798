"""A replay as text: each statement's account and a grid, and beneath it the steps and bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from layout.abi.unproven import caveats
from layout.render.copies_table import copies_lines
from layout.render.grid import grid_lines
from layout.render.lines import Line, hanging
from layout.render.terminal import WIDTH
from layout.timeline.repeats import repeats
from layout.timeline.steps import (
    NO_CHANGE,
    BlockState,
    Change,
    Replay,
    Row,
    Step,
    field_name,
    tally,
)
from layout.timeline.tensors import TensorState
from layout.wording import counted

_INDENT = " " * 6
_CHANGES_LISTED = 24
_GRIDS = 2
_BRIEF_CHANGES = 4
_ACCOUNT_COLUMN = 28
_COPIES_LISTED = 12


def replay_lines(replay: Replay, limit: int | None = None, detail: bool = False) -> Iterator[Line]:
    """The first `limit` steps. With `detail`, no statement is left closed."""
    yield from heading_lines(replay)
    reader, count = Reader(replay), len(replay.steps[:limit])
    for part in reader.parts(detail):
        if part.start < count:
            yield from reader.lines(part, detail)
    if count < len(replay.steps):
        yield from ([], [(f"... and {counted(len(replay.steps) - count, 'more step')}", "")])
    yield from ending_lines(replay)
    if not detail and any(map(reader.is_closed, replay.statements)):
        yield from (
            [],
            [("`--detail` shows every step, with all the bytes that it changed.", "dim")],
        )


def heading_lines(replay: Replay) -> Iterator[Line]:
    yield [(f"{replay.heading}: {counted(len(replay.steps), 'step')}", "bold")]
    if not (replay.notes or any(step.blocks for step in replay.steps)):
        yield [("It named no tensor and used no simulator, so there are no bytes to show.", "dim")]
    simulated = {each.kind for step in replay.steps if step.method for each in step.blocks}
    for caveat in caveats(replay.release, simulated):
        yield from hanging("note: ", "dim", caveat)


def ending_lines(replay: Replay) -> Iterator[Line]:
    if replay.copies:
        yield from ([], [(f"The lines that copy{', up to the cut' if replay.cut else ''}", "bold")])
        yield from copies_lines(replay.copies, replay.file_name, _COPIES_LISTED)
    if replay.notes:
        yield []
    yield from _note_lines(replay)
    if replay.ending:
        yield []
        yield from ([(text, "bold red")] for text in replay.ending.split("\n"))


def warning_lines(replay: Replay) -> Iterator[Line]:
    """What to tell of a replay that went to a page. Python has printed any traceback itself."""
    yield from _note_lines(replay)
    ending = replace(replay, error="" if replay.raised_at else replay.error).ending
    yield from ([(text, "bold red")] for text in ending.splitlines())


def _note_lines(replay: Replay) -> Iterator[Line]:
    for note in replay.notes:
        yield from hanging("note: ", "dim", note)


class Reader:
    """Gives the text of a replay one part at a time: a repeat, a closed statement or a step."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._statement_of = {index: run for run in replay.statements for index in run}
        self._repeats = {repeat.steps.start: repeat for repeat in repeats(replay)}
        self._before: dict[int, TensorState | None] = {}
        """How each changed tensor was a step earlier, by the `id` of its new state."""
        latest: dict[object, TensorState] = {}
        for tensor in (tensor for step in replay.steps for tensor in step.redrawn):
            if tensor.effect == "changed":
                self._before[id(tensor)] = latest.get(tensor.key)
            latest[tensor.key] = tensor

    def parts(self, detail: bool = False) -> list[range]:
        parts: list[range] = []
        for run in self._replay.statements:
            if detail:
                parts += _one_by_one(run)
            elif run.start in self._repeats:
                parts.append(self._repeats[run.start].steps)
            elif not parts or parts[-1].stop <= run.start:
                parts += [run] if self.is_closed(run) else _one_by_one(run)
        return parts

    def is_closed(self, run: range) -> bool:
        """Whether a statement is about tensors, so that its account can stand for its steps."""
        steps = self._replay.steps[run.start : run.stop]
        if self._replay.bytes_first:
            return False
        has_tensor = any(block.kind == "TensorImpl" for step in steps for block in step.blocks)
        return bool(steps[-1].account) or (has_tensor and len(steps) > 1)

    def lines(self, part: range, detail: bool = False, *, alone: bool = False) -> Iterator[Line]:
        """The script's line is given only where it is new, or the part stands `alone`."""
        replay, run = self._replay, self._statement_of[part.start]
        step, last = replay.steps[part.start], replay.steps[run[-1]]
        previous = replay.steps[part.start - 1] if part.start and not alone else None
        if step.op == "print":
            if not previous or previous.op != "print" or _is_prose(previous):
                yield []
            for text in step.text.expandtabs().split("\n"):
                yield from [[(text, "")]] if len(text) <= WIDTH else hanging("", "", text)
            return
        yield []
        if not detail and part.start in self._repeats:
            yield from hanging("... ", "dim", self._repeats[part.start].text)
            return
        is_closed = not detail and self.is_closed(run)
        if is_closed or (last.account and (alone or part.start == run.start)):
            yield from self._lead(last)
        elif step.line and not (
            previous and previous.place == step.place and previous.op != "print"
        ):
            yield self._heading(step)
        if is_closed:
            yield from self._brief(run)
        elif step.stands_alone:  # The lead has said it.
            yield from _raw(replay, step)
        else:
            yield from _step(replay, part.start)

    def _heading(self, step: Step) -> Line:
        code = self._replay.sources.get(step.file, {}).get(step.line, "").expandtabs().strip()
        has_one_file = len(self._replay.sources) <= 1
        file = "" if has_one_file else f"{self._replay.file_name(step.file)}, "
        return [(f"{file}line {step.line}: ", "dim"), (code, "bold cyan")] if step.line else []

    def _lead(self, step: Step) -> Iterator[Line]:
        """The line, the account, and the values of the tensors that it is about."""
        heading, account = self._heading(step), step.account or NO_CHANGE
        width = sum(len(text) for text, _ in heading)
        if width + 2 <= _ACCOUNT_COLUMN and len(account) <= WIDTH - _ACCOUNT_COLUMN:
            yield [*heading, ((" " * (_ACCOUNT_COLUMN - width) if heading else "") + account, "")]
        else:
            if heading:
                yield heading
            yield from hanging(_INDENT, "", account)
        if step.stands_alone:
            for text in step.why.splitlines():
                yield from hanging(_INDENT, "", text)
        drawn = {
            t.block: t
            for t in reversed(step.tensors)
            if t.effect in ("new", "found", "view", "changed")
        }
        chosen = [drawn[block] for block in step.subject if block in drawn]
        for tensor in chosen[: _GRIDS if len(drawn) <= 2 * _GRIDS else 1]:
            if tensor.values:
                yield from grid_lines(tensor, self._before.get(id(tensor)), _INDENT)

    def _brief(self, run: range) -> Iterator[Line]:
        """The bytes of a change in place, if they are few, and a count of the steps inside."""
        steps = self._replay.steps[run.start : run.stop]
        changes = [c for step in steps for c in step.changes if "refcount" not in c.field]
        is_in_place = {t.effect for t in steps[-1].tensors} <= {"changed"}
        if is_in_place and len(steps) <= _BRIEF_CHANGES and len(changes) <= _BRIEF_CHANGES:
            for step in steps:
                yield from _changes(self._replay, step, [c for c in step.changes if c in changes])
        for step in steps:
            if step.thrown:
                yield from hanging(_INDENT, "", step.thrown)
        if len(steps) > 1:
            calls = f": {tally(steps)}" if tally(steps) else ""
            yield [(f"{_INDENT}steps {run.start + 1} to {run.stop}{calls}", "dim")]


def _one_by_one(run: range) -> list[range]:
    return [range(index, index + 1) for index in run]


def _is_prose(step: Step) -> bool:
    """A lesson's paragraphs stand apart, and a script's lines of output stay together."""
    return step.text.endswith((".", "?")) or len(step.text) > WIDTH


def _step(replay: Replay, index: int) -> Iterator[Line]:
    step = replay.steps[index]
    yield from hanging(f"{index + 1:>4}  ", "bold", step.text)
    if step.method:
        place = f"{step.method}, {step.branch}" if step.branch else step.method
        yield from hanging(f"{_INDENT}in:  ", "dim", place)
    if step.upstream:
        yield from hanging(f"{_INDENT}see: ", "dim", step.upstream)
    yield from hanging(f"{_INDENT}why: ", "dim", step.why)
    yield from _changes(replay, step, step.changes)
    if replay.real_addresses and step.op in ("malloc", "realloc", "push") and step.blocks:
        yield [(f"{_INDENT}{_name(replay, step.blocks[0])}", "green")]


def _raw(replay: Replay, step: Step) -> Iterator[Line]:
    """A statement on real torch: the blocks that it made, changed and freed."""
    changed = {change.block for change in step.changes}
    for block in step.blocks:
        if block.freed:
            yield [(f"{_INDENT}{_name(replay, block)}", "green"), (" is freed", "")]
        elif block.number not in changed:
            size = counted(block.nbytes, "byte")
            yield [(f"{_INDENT}{_name(replay, block)}", "green"), (f" is new, {size}", "")]
            rows = [r for r in block.rows if r.state == "live" and r.bits(block.data)]
            yield from _rows(block, block.rows[:_BRIEF_CHANGES] if block.kind == "data" else rows)
    yield from _changes(replay, step, step.changes)


def memory_lines(replay: Replay, count: int) -> Iterator[Line]:
    """Every live block, as it is after `count` steps."""
    for block in replay.blocks_at(count).values():
        yield from ([], [(f"{_name(replay, block)}, {counted(block.nbytes, 'byte')}", "bold")])
        yield from _rows(block, block.rows)


def _rows(block: BlockState, rows: Sequence[Row]) -> Iterator[Line]:
    for row in rows:
        state = "" if row.state in ("live", "padding") else f" ({row.state})"
        role, value = row.role and f" ({row.role})", row.value and f" = {row.value}"
        text = f"{field_name(row.path)}{state}{role}{value}"
        yield from hanging(_bytes(row.span.start, block.data[row.span]), "dim", text)


def _changes(replay: Replay, step: Step, shown: Sequence[Change]) -> Iterator[Line]:
    blocks = {block.number: block for block in step.blocks}
    for number, group in groupby(shown, lambda change: change.block):
        changes = list(group)
        yield [(f"{_INDENT}{_name(replay, blocks[number])}", "green")]
        zeroed = [c for c in changes if c.before == "unwritten" and not any(c.after_bytes)]
        if step.op == "write" and len(zeroed) > 3:
            yield from _listed([change for change in changes if change not in zeroed])
            yield [(f"{_INDENT}and {len(zeroed)} fields go from unwritten to zero", "dim")]
        else:
            yield from _listed(changes)


def _listed(changes: Sequence[Change]) -> Iterator[Line]:
    for change in changes[:_CHANGES_LISTED]:
        after = change.after.removeprefix("-> ")
        text = f"{change.field}: {change.before.removeprefix('-> ')} => {after}"
        if change.after == change.after_bytes.hex(" "):  # Data has no meaning but its bytes.
            text = f"was {change.before}"
        yield from hanging(_bytes(change.offset, change.after_bytes), "yellow", text)
    if len(changes) > _CHANGES_LISTED:
        yield [(f"{_INDENT}and {len(changes) - _CHANGES_LISTED} more", "dim")]


def _bytes(offset: int, data: bytes) -> str:
    shown = data.hex(" ") if len(data) <= 8 else f"{data[:7].hex(' ')} .."
    return f"{f'+{offset}':>10} {shown:<24}"


def _name(replay: Replay, block: BlockState) -> str:
    variable = replay.variables.get(block.number)
    address = f" at {block.address:#x}" if replay.real_addresses else ""
    return f"{block.name}{f' ({variable})' if variable else ''}{address}"
