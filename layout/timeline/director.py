"""Cut traces into steps: one for each libc call, virtual call, or run of writes with one reason."""

from __future__ import annotations

import dataclasses
import linecache
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from layout.abi.spelling import counted
from layout.memory.block import Block
from layout.memory.events import LIBC_CALLS, Call, Event, Trace
from layout.rules.constants import SHAPE_BLOCK
from layout.timeline.reasons import Reason, reason
from layout.timeline.stage import Actor, Stage
from layout.timeline.steps import MAX_STEPS, BlockState, Change, Replay, Row, Span, Step, field_name


class Director:
    """Takes the calls of any number of traces as they come, and keeps the steps."""

    def __init__(self, real_addresses: bool = False) -> None:
        self.steps: list[Step] = []
        self.stage = Stage(real_addresses)
        self._states: dict[int, BlockState] = {}
        self._last_call: Call | None = None
        self._earlier: list[dict[int, BlockState | None]] = []
        """For each step, how it found the blocks that it touched."""

    def start(self, trace: Trace) -> None:
        self._admit(trace, trace.statics.items())
        if actors := self._admit(trace, trace.initial.items()):
            why = "These blocks were allocated before the trace began."
            self._add(Step("start", 0, counted(len(actors), "live block"), why=why), actors)
            self._settle(actors)

    def play(self, trace: Trace, call: Call | None, events: Sequence[Event], line: int) -> None:
        """The events of one call; or, with no call, what the script wrote by itself."""
        self._admit(trace, trace.statics.items())
        if not self.steps or self.steps[-1].line != line:
            self._last_call = None
        if call and (call.file or not self._last_call):
            self._last_call = call  # A destructor speaks for a line only if nothing else does.
        touched: dict[Actor, None] = {}
        for why, group in _groups(events, call):
            actors = dict.fromkeys(a for event in group for a in self.stage.apply(trace, event))
            touched |= actors
            self._add(self._step(group, line, why), actors)
        self._settle(touched)
        if call and (call.error or not events):
            text = f"throws {call.error}" if call.error else "no libc call, virtual call or write"
            why = reason("call", (), call)
            if call.error:
                why = why._replace(why="Whatever it had already changed stays changed.")
            self._add(Step("call", line, self.stage.without_addresses(text), *why), ())

    def say(self, text: str, line: int) -> None:
        self._add(Step("print", line, self.stage.without_addresses(text)), ())

    def merge_from(self, first: int) -> None:
        """Make one step of all those from index `first` on."""
        parts, found = self.steps[first:], self._earlier[first:]
        if len(parts) < 2 or any(step.op == "print" for step in parts):
            return
        earlier = {n: state for each in reversed(found) for n, state in each.items()}
        # What came and went within the step is left out, and so is what changed and changed back.
        now = (self._states[number] for number in sorted(earlier))
        blocks = [b for b in now if b != earlier[b.number] and (earlier[b.number] or not b.freed)]
        ops = Counter(step.op for step in parts if step.op in (*LIBC_CALLS, "virtual"))
        tally = ", ".join(f"{count} {op}" for op, count in ops.items()) or "no libc call"
        thrown = [step.text for step in parts if step.text.startswith("throws")]
        changes = (c for b in blocks if (old := earlier[b.number]) for c in _changes(old, b))
        self.steps[first:] = [
            Step(
                *(
                    "line",
                    parts[0].line,
                    "; ".join([f"{_outcome(blocks, earlier)} ({tally})", *thrown]),
                ),
                *reason("line", (), self._last_call),
                changes=tuple(changes),
                blocks=tuple(blocks),
            )
        ]
        self._earlier[first:] = [earlier]

    def _admit(self, trace: Trace, blocks: Iterable[tuple[Block, bytes | None]]) -> list[Actor]:
        new = [(block, data) for block, data in blocks if block not in self.stage.actors]
        actors = [self.stage.enter(trace, block, data) for block, data in new]
        for actor, (_, data) in zip(actors, new, strict=True):
            self.stage.store(actor, 0, data)
        return actors

    def _add(self, step: Step, actors: Iterable[Actor]) -> None:
        earlier: dict[int, BlockState | None] = {}
        blocks, changes = [], list[Change]()
        for actor in actors:
            old = earlier[self.stage.number(actor)] = self._states.get(self.stage.number(actor))
            if old and actor.freed:
                state = dataclasses.replace(
                    old, freed=True, data=bytes(actor.shown[: len(old.data)])
                )
            else:
                state = self.stage.state(actor, old.shape if old else None)
                changes += _changes(old, state) if old else ()
            self._states[state.number] = state
            blocks.append(state)
        self.steps.append(dataclasses.replace(step, blocks=tuple(blocks), changes=tuple(changes)))
        self._earlier.append(earlier)

    def _settle(self, touched: Iterable[Actor]) -> None:
        """A tensor's shape makes sense only once a call is over, so its last step gets it."""
        tensors = [actor for actor in touched if actor.block.kind == "TensorImpl"]
        if spilled := {actor.number for actor in touched if actor.block.kind == SHAPE_BLOCK}:
            tensors += [
                actor
                for actor in self.stage.actors.values()
                if actor.block.kind == "TensorImpl" and actor.number and not actor.freed
                if any(row.target in spilled for row in self._states[actor.number].rows)
            ]
        for actor in tensors:
            old = self._states[self.stage.number(actor)]
            if not actor.freed and (shape := self.stage.shape(actor)) != old.shape:
                state = self._states[old.number] = dataclasses.replace(old, shape=shape)
                others = (block for block in self.steps[-1].blocks if block.number != old.number)
                self.steps[-1] = dataclasses.replace(self.steps[-1], blocks=(state, *others))
                self._earlier[-1].setdefault(old.number, old)

    def _step(self, events: list[Event], line: int, why: Reason) -> Step:
        event = events[0]
        op, size = event.op, counted(event.nbytes, "byte")
        if event.block is None:
            return Step(op, line, f"{op} of {size} fails, and returns null", *why)
        name, dest, source = self._name(event.block), None, None
        if op in ("memcpy", "memmove", "memset"):
            dest = self._span(event.block, event.offset, event.nbytes)
            text = f"{op} {size} at {name} +{event.offset}"
            if event.source in self.stage.actors:
                source = self._span(event.source, event.source_offset, event.nbytes)
                origin = f"{self._name(event.source)} +{event.source_offset}"
                target = (
                    f"+{event.offset}" if event.source is event.block else f"{name} +{event.offset}"
                )
                text = f"{op} {size} from {origin} to {target}"
        elif op == "realloc" and event.source:
            kept = min(event.nbytes, event.source.nbytes)
            source, dest = self._span(event.source, 0, kept), self._span(event.block, 0, kept)
            text = f"realloc {self._name(event.source)} to {size}, which gives {name}"
        elif op == "write":
            names = dict.fromkeys(self._name(each.block) for each in events if each.block)
            fields = list(dict.fromkeys(field_name(str(each.field)) for each in events))
            what = " and ".join(fields) if len(fields) < 3 else counted(len(fields), "field")
            text = f"write {what} in {' and '.join(names)}"
        else:
            text = {
                "malloc": f"malloc {size}, which gives {name}",
                "push": f"take {size} of stack for {name}",
                "virtual": f"virtual call of {event.field} on {name}",
            }.get(op, f"{op} {name}")
        return Step(op, line, text, *why, source, dest)

    def _name(self, block: Block) -> str:
        return f"#{self.stage.number(self.stage.actors[block])} {block.kind}"

    def _span(self, block: Block, offset: int, nbytes: int) -> Span:
        return Span(self.stage.number(self.stage.actors[block]), offset, nbytes)


def calls_of(
    trace: Trace, event: int = 0, call: int = 0
) -> Iterator[tuple[Call | None, list[Event]]]:
    """A trace from these two indices on: each call with its events, and the writes between."""
    for each in trace.calls[call:]:
        if event < each.start:
            yield None, trace[event : each.start]
        yield each, trace[each.start : each.stop]
        event = each.stop
    if event < len(trace):
        yield None, trace[event:]


def replay_of(trace: Trace, real_addresses: bool = False) -> Replay:
    """The replay of what `Simulator.trace` recorded, beside the lines that made the calls."""
    file = next((call.file for call in trace.calls if call.file), "")
    director = Director(real_addresses)
    director.start(trace)
    for call, events in calls_of(trace):
        director.play(trace, call, events, call.line if call and call.file == file else 0)
        if len(director.steps) > MAX_STEPS:
            break
    steps = tuple(director.steps[:MAX_STEPS])
    lines = [step.line for step in steps if step.line]
    numbers = range(min(lines, default=1), max(lines, default=0) + 1)
    script = {number: linecache.getline(file, number).rstrip() for number in numbers}
    cut = len(director.steps) > MAX_STEPS
    return Replay("A trace", trace.release, steps, script, {}, real_addresses, cut=cut)


def _groups(events: Sequence[Event], call: Call | None) -> Iterator[tuple[Reason, list[Event]]]:
    for why, run in groupby(events, lambda event: reason(event.op, event.stack, call)):
        for is_write, alike in groupby(run, lambda event: event.op == "write"):
            group = list(alike)
            yield from [(why, group)] if is_write else ((why, [event]) for event in group)


def _changes(old: BlockState, new: BlockState) -> Iterator[Change]:
    if new.freed or old.data == new.data:
        return
    before = {(row.bit_offset, row.bit_width): row for row in old.rows}
    for row in new.rows:
        was = before.get((row.bit_offset, row.bit_width))
        if row is not was and row.bits(old.data) != row.bits(new.data):
            name = field_name(row.path)
            yield Change(
                *(new.number, row.span.start, f"{name} ({row.role})" if row.role else name),
                *(_worth(was or row._replace(value=""), old.data), _worth(row, new.data)),
                *(old.data[row.span], new.data[row.span]),
            )


def _worth(row: Row, data: bytes) -> str:
    return "unwritten" if row.state == "unwritten" else row.value or data[row.span].hex(" ")


def _outcome(blocks: list[BlockState], earlier: dict[int, BlockState | None]) -> str:
    def verb(block: BlockState) -> str:
        return "ends" if block.freed else "changes" if earlier[block.number] else "makes"

    names = {
        each: [b.name for b in blocks if verb(b) == each] for each in ("makes", "ends", "changes")
    }
    return "; ".join(f"{each} {', '.join(names[each])}" for each in names if names[each]) or "reads"
