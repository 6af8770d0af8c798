"""A replay as text: the script's line, then each step with its reason and the bytes it changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from layout.abi.spelling import counted
from layout.render.lines import Line, hanging
from layout.render.terminal import WIDTH
from layout.timeline.steps import BlockState, Change, Replay, Step, field_name

_INDENT = " " * 6
_CHANGES_LISTED = 24


def replay_lines(replay: Replay, limit: int | None = None) -> Iterator[Line]:
    yield from heading_lines(replay)
    for index in range(len(replay.steps))[:limit]:
        yield from step_lines(replay, index)
    if limit is not None and len(replay.steps) > limit:
        yield from ([], [(f"... and {counted(len(replay.steps) - limit, 'more step')}", "")])
    yield from ending_lines(replay)


def heading_lines(replay: Replay) -> Iterator[Line]:
    yield [(f"{replay.heading}: {counted(len(replay.steps), 'step')}", "bold")]
    if not any(step.blocks for step in replay.steps):
        yield [("Nothing was done with a layout.Simulator, so there are no bytes to show.", "dim")]


def ending_lines(replay: Replay) -> Iterator[Line]:
    if replay.ending:
        yield []
        yield from ([(text, "bold red")] for text in replay.ending.split("\n"))


def step_lines(replay: Replay, index: int, *, alone: bool = False) -> Iterator[Line]:
    """The script's line is given only where it is new, or the step stands `alone`."""
    step = replay.steps[index]
    yield []
    if step.op == "print":
        for text in step.text.expandtabs().split("\n"):
            fits = len(text) <= WIDTH
            yield from [[(text, "")]] if fits else hanging("", "", text)
        return
    previous = replay.steps[index - 1] if index and not alone else None
    if step.line and not (previous and previous.line == step.line and previous.op != "print"):
        code = replay.script.get(step.line, "").expandtabs().strip()
        yield [(f"line {step.line}: ", "dim"), (code, "bold cyan")]
    yield from hanging(f"{index + 1:>4}  ", "bold", step.text)
    if step.method:
        place = f"{step.method}, {step.branch}" if step.branch else step.method
        yield from hanging(f"{_INDENT}in:  ", "dim", place)
    yield from hanging(f"{_INDENT}why: ", "dim", step.why)
    yield from _changes(replay, step)


def memory_lines(replay: Replay, count: int) -> Iterator[Line]:
    """Every live block, as it is after `count` steps."""
    for block in replay.blocks_at(count).values():
        yield from ([], [(f"{_name(replay, block)}, {counted(block.nbytes, 'byte')}", "bold")])
        for row in block.rows:
            name = field_name(row.path)
            state = "" if row.state in ("live", "padding") else f" ({row.state})"
            text = f"{name}{state}{' = ' * bool(row.value)}{row.value}"
            yield from hanging(_bytes(row.span.start, block.data[row.span]), "dim", text)


def _changes(replay: Replay, step: Step) -> Iterator[Line]:
    blocks = {block.number: block for block in step.blocks}
    for number, group in groupby(step.changes, lambda change: change.block):
        changes = list(group)
        yield [(f"{_INDENT}{_name(replay, blocks[number])}", "green")]
        zeroed = [c for c in changes if c.before == "unwritten" and not any(c.after_bytes)]
        if step.op == "write" and len(zeroed) > 3:
            yield from _listed([change for change in changes if change not in zeroed])
            yield [(f"{_INDENT}and {len(zeroed)} fields go from unwritten to zero", "dim")]
        else:
            yield from _listed(changes)
    if replay.real_addresses and step.op in ("malloc", "realloc", "push") and step.blocks:
        yield [(f"{_INDENT}{_name(replay, step.blocks[0])}", "green")]


def _listed(changes: Sequence[Change]) -> Iterator[Line]:
    for change in changes[:_CHANGES_LISTED]:
        after = change.after.removeprefix("-> ")
        text = f"{change.field}: {change.before.removeprefix('-> ')} => {after}"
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
