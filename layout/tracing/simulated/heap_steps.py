"""Cut traces into steps: one for each libc call, virtual call, or run of writes with one reason."""

from __future__ import annotations

import linecache
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from layout.memory.block import Block
from layout.memory.events import Call, Event, Trace
from layout.timeline.copies import Place
from layout.timeline.describe import shows_unwritten, tensor_state
from layout.timeline.steps import MAX_STEPS, Replay, Span, Step, field_name
from layout.timeline.tensors import Name
from layout.timeline.window import with_window
from layout.tracing.narration.account import opening, outcome
from layout.tracing.narration.facts import Birth, Copied, How, Observed, differing
from layout.tracing.narration.names import Names, Setting
from layout.tracing.simulated.mirror import Copy, Mirror
from layout.tracing.simulated.reasons import Reason, reason
from layout.tracing.simulated.simulators import calls_of
from layout.tracing.timeline import Timeline
from layout.wording import counted

_COPYING = {
    f"Tensor::{name}": name
    for name in (
        *("clone", "contiguous", "to", "reshape", "reshape_as", "flatten", "ravel", "repeat"),
        *("resolve_conj", "resolve_neg"),
    )
}
"""The model's methods that allocate data only to copy into it."""


class HeapSteps:
    """Takes the calls of any number of traces as they come, and adds their steps to a timeline."""

    def __init__(self, timeline: Timeline, real_addresses: bool) -> None:
        self.timeline = timeline
        self.mirror = Mirror(timeline.new_number, real_addresses)
        self._last_call: Call | None = None
        self.touched: dict[Copy, None] = {}
        """The blocks that steps have been about since `observe`."""
        self._parts: dict[Copy, set[Copy]] = {}
        """What each observed tensor was decoded from."""
        self._data: dict[Copy, bytes] = {}
        self._copies: dict[int, Copied] = {}
        """By the number of the data block that each made."""
        self._data_of: dict[int, int | None] = {}
        self._untold: list[Copied] = []
        self.may_have_copied = 0
        """How many calls have allocated or written data."""

    def start(self, trace: Trace) -> None:
        self._admit(trace, trace.statics.items())
        if copies := self._admit(trace, trace.initial.items()):
            why = "These blocks were allocated before the trace began."
            self._add(Step("start", 0, counted(len(copies), "live block"), why=why), copies)

    def play(self, trace: Trace, call: Call | None, events: Sequence[Event], at: Place) -> None:
        """The events of one call; or, with no call, what the script wrote by itself."""
        self._admit(trace, trace.statics.items())
        file, line = at
        if not self.timeline.steps or self.timeline.steps[-1].place != at:
            self._last_call = None
        if call and (call.file or not self._last_call):
            self._last_call = call  # A destructor speaks for a line only if nothing else does.
        for why, group in _groups(events, call):
            copies = dict.fromkeys(c for event in group for c in self.mirror.apply(trace, event))
            self._add(replace(self._step(group, line, why), file=file), copies)
        if call:
            self._note_copies(call, events)
        if call and (call.error or not events):
            text = f"throws {call.error}" if call.error else "no libc call, virtual call or write"
            why = reason("call", (), call)
            if call.error and events:
                why = why._replace(why="Whatever it had already changed stays changed.")
            text = self.mirror.without_addresses(text)
            thrown = text if call.error else ""
            self._add(Step("call", line, text, *why, file=file, thrown=thrown), ())

    def merge(self, lines: Collection[int]) -> None:
        """Make one step of the running statement's, from the first that is on one of `lines`."""
        steps = self.timeline.running
        count = next((len(steps) - i for i, step in enumerate(steps) if step.line in lines), 0)
        if count > 1:
            self.timeline.merge(count, reason("line", (), self._last_call))

    def number(self, block: Block) -> int | None:
        """None if no step has shown the block."""
        copy = self.mirror.copies.get(block)
        return copy.number if copy else None

    def observe(self, bound: Mapping[Name, Block | None], seen: Observed) -> None:
        """Tell `seen` what became of the tensors, given the names that have changed."""
        touched, self.touched = self.touched, {}
        stale = [copy for copy, parts in self._parts.items() if not parts.isdisjoint(touched)]
        for name, block in bound.items():
            copy = self.mirror.copies.get(block) if block else None
            seen.bound[name] = self.mirror.number(copy) if copy else None
            stale += [copy] if copy and copy not in self._parts else []
        for copy in touched:
            if copy.freed:
                seen.ended.append(self.mirror.number(copy))
                self._data.pop(copy, None)
            elif copy.block.kind == "data":
                before, now = self._data.get(copy), bytes(copy.shown)
                self._data[copy] = now
                if before is not None:
                    seen.differences[self.mirror.number(copy)] = differing(before, now)
        for copy in dict.fromkeys(stale):
            if copy.freed:
                self._parts.pop(copy, None)
            else:
                self._decode(copy, seen)
        for number in filter(None, seen.bound.values()):
            copied = self._copies.get(self._data_of.get(number) or 0)
            how, operator = (How.COPIED, copied.operator) if copied else (How.FILLED, "")
            seen.births[number] = Birth(how, operator, copy=copied)
        seen.copies, seen.copy_count, self._untold = self._untold, len(self._untold), []

    def _decode(self, copy: Copy, seen: Observed) -> None:
        def number_of(address: int) -> int | None:
            part = self.mirror.at(address)
            parts.update([part] if part else ())
            return part.number if part else None

        parts = self._parts[copy] = set()
        snapshot = self.mirror.snapshot(copy)
        for region in snapshot.regions:
            number_of(region.address)
        state = tensor_state(snapshot, self.mirror.read, number_of, shows_unwritten(snapshot))
        differences = seen.differences.get(state.data or 0)
        state = with_window(state, snapshot, self.mirror.read, differences)
        seen.tensors[state.block], self._data_of[state.block] = state, state.data

    def _note_copies(self, call: Call, events: Sequence[Event]) -> None:
        on_data = [event for event in events if event.block and event.block.kind == "data"]
        if call.cpp == "Tensor::copy_" or any(event.op != "free" for event in on_data):
            self.may_have_copied += 1
        for event in on_data if call.cpp in _COPYING else ():
            if event.op == "malloc" and event.block and (number := self.number(event.block)):
                self._copies[number] = Copied(_COPYING[call.cpp], event.nbytes)
                self._untold.append(self._copies[number])

    def _admit(self, trace: Trace, blocks: Iterable[tuple[Block, bytes | None]]) -> list[Copy]:
        new = [(block, data) for block, data in blocks if block not in self.mirror.copies]
        copies = [self.mirror.enter(trace, block, data) for block, data in new]
        for copy, (_, data) in zip(copies, new, strict=True):
            self.mirror.store(copy, 0, data)
        return copies

    def _add(self, step: Step, copies: Iterable[Copy]) -> None:
        blocks = []
        for copy in copies:
            self.touched[copy] = None
            old = self.timeline.blocks.get(self.mirror.number(copy))
            if old and copy.freed:
                blocks.append(replace(old, freed=True, data=bytes(copy.shown[: len(old.data)])))
            else:
                blocks.append(self.mirror.state(copy))
        self.timeline.add(step, blocks)

    def _step(self, events: list[Event], line: int, why: Reason) -> Step:
        event = events[0]
        op, size = event.op, counted(event.nbytes, "byte")
        if event.block is None:
            return Step(op, line, f"{op} of {size} fails, and returns null", *why)
        name, dest, source = self._name(event.block), None, None
        if op in ("memcpy", "memmove", "memset"):
            dest = self._span(event.block, event.offset, event.nbytes)
            text = f"{op} {size} at {name} +{event.offset}"
            if event.source in self.mirror.copies:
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
            fields = list(dict.fromkeys(field_name(str(each.field)) for each in events))
            what = " and ".join(fields) if len(fields) < 3 else counted(len(fields), "field")
            text = f"write {what} in {name}"
        else:
            text = {
                "malloc": f"malloc {size}, which gives {name}",
                "push": f"take {size} of stack for {name}",
                "virtual": f"virtual call of {event.field} on {name}",
            }.get(op, f"{op} {name}")
        return Step(op, line, text, *why, source, dest)

    def _name(self, block: Block) -> str:
        return f"#{self.mirror.number(self.mirror.copies[block])} {block.kind}"

    def _span(self, block: Block, offset: int, nbytes: int) -> Span:
        return Span(self.mirror.number(self.mirror.copies[block]), offset, nbytes)


def replay_of(trace: Trace, real_addresses: bool = False) -> Replay:
    """The replay of what `Simulator.trace` recorded, beside the lines that made the calls.

    A trace knows no variables, so each tensor goes by the number of its block.
    """

    numbered = may_have_copied = 0

    def end_statement() -> None:
        tensors = (copy for copy in heap.touched if copy.block.kind == "TensorImpl")
        nonlocal numbered, may_have_copied
        seen = Observed(copied_nothing=heap.may_have_copied == may_have_copied)
        heap.observe(
            {Name(0, "", f"#{c.number}"): None if c.freed else c.block for c in tensors}, seen
        )
        effects = names.update(seen, Setting(numbered))
        numbered, may_have_copied = timeline.numbered, heap.may_have_copied
        is_start = any(step.op == "start" for step in timeline.running)
        timeline.end_statement(effects.subject, **(opening if is_start else outcome)(effects))

    file = next((call.file for call in trace.calls if call.file), "")
    timeline, names = Timeline(), Names()
    heap = HeapSteps(timeline, real_addresses)
    heap.start(trace)
    for call, events in calls_of(trace):
        end_statement()
        heap.play(trace, call, events, Place(file, call.line if call and call.file == file else 0))
        if len(timeline.steps) > MAX_STEPS:
            break
    end_statement()
    steps = tuple(timeline.steps[:MAX_STEPS])
    lines = [step.line for step in steps if step.line]
    numbers = range(min(lines, default=1), max(lines, default=0) + 1)
    script = {number: linecache.getline(file, number).rstrip() for number in numbers}
    cut = len(timeline.steps) > MAX_STEPS
    return Replay("A trace", trace.release, steps, {file: script}, {}, real_addresses, cut=cut)


def _groups(events: Sequence[Event], call: Call | None) -> Iterator[tuple[Reason, list[Event]]]:
    for why, run in groupby(events, lambda event: reason(event.op, event.stack, call)):
        for written, alike in groupby(run, lambda event: event.op == "write" and event.block):
            group = list(alike)
            yield from [(why, group)] if written else ((why, [event]) for event in group)
