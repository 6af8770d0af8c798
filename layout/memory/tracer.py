"""Record events, and find field writes by comparing each block with a shadow copy.

That is why the model needs no tracing code, and why a write through `.raw` shows up too.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from layout.abi import Field
from layout.memory.block import Block
from layout.memory.events import Call, Event, Frame, Trace
from layout.memory.heap import CheckedHeap
from layout.memory.observer import Observer

MAX_SHADOWED = 64 << 10
"""Calls on larger blocks are recorded, but not their contents."""

_MODEL = ("layout.c10.", "layout.aten.")
_SCAFFOLDING = ("layout.c10.handle", "layout.c10.machine")


class Tracer(Observer):
    """Feeds every open trace of one heap."""

    def __init__(self, heap: CheckedHeap) -> None:
        self.traces: list[Trace] = []
        self._heap = heap
        self._shadows: dict[Block, tuple[Any, bytearray]] = {}
        self._events: list[Event] = []
        self._in_call = False
        self._collected = False
        for block in heap.live.values():
            self._follow(block)

    def open(self) -> Trace:
        self.flush()
        trace = Trace()
        for block in self._heap.live.values():
            if block.segment != "static":
                trace.initial[block] = self._contents(block)
        self.traces.append(trace)
        return trace

    def close(self, trace: Trace) -> None:
        self.flush()
        self.traces = [other for other in self.traces if other is not trace]

    def flush(self) -> None:
        """Publish what the user wrote directly, between public calls."""
        self.find_writes()
        self._publish(None)

    def closing(self) -> None:
        self.flush()
        self._shadows.clear()

    def begin_call(self, collected: bool) -> None:
        self.flush()
        self._in_call, self._collected = True, collected

    def end_call(self) -> None:
        self.find_writes()
        # A temporary that came and went inside one call lives in a register, as likely as not.
        pushed = {event.block for event in self._events if event.op == "push"}
        fleeting = {block for block in pushed if block and block.freed}
        self._events = [event for event in self._events if event.block not in fleeting]
        self._publish(self._heap.origin)
        self._in_call = self._collected = False

    def allocated(
        self, op: str, nbytes: int, block: Block | None, old: Block | None = None
    ) -> None:
        if block:
            self._follow(block)
        if block and old:
            self._shadows.pop(old, None)
        self._record(op, nbytes, block, source=old, contents=block and self._contents(block))

    def released(self, op: str, block: Block) -> None:
        self._shadows.pop(block, None)
        self._record(op, 0, block)

    def filled(
        self,
        op: str,
        block: Block,
        address: int,
        nbytes: int,
        source: Block | None = None,
        source_address: int = 0,
    ) -> None:
        start = address - block.address
        contents = None
        if block in self._shadows:
            memory, shadow = self._shadows[block]
            shadow[start : start + nbytes] = contents = memory[start : start + nbytes]
        source_offset = source_address - source.address if source else 0
        self._record(
            op,
            nbytes,
            block,
            offset=start,
            source=source,
            source_offset=source_offset,
            contents=contents,
        )

    def virtual_call(self, block: Block, method: str) -> None:
        self.find_writes()
        self._record("virtual", 0, block, field=method)

    def find_writes(self, leaving: Callable[..., object] | None = None) -> None:
        for block, (memory, shadow) in self._shadows.items():
            if memory != shadow:
                for change in self._changes(block, shadow, bytes(memory)):
                    self._record("write", len(change["contents"]), block, leaving, **change)

    def _changes(self, block: Block, shadow: bytearray, now: bytes) -> Iterator[dict[str, Any]]:
        """Bring `shadow` up to date, one field at a time."""
        change: dict[str, Any]
        for field in self._fields(block, now):
            if field.read(shadow) != field.read(now):
                read = field.read_float if field.type in ("double", "float") else field.read
                change = {"field": field.path, "before": read(shadow), "after": read(now)}
                field.write(shadow, field.read(now))
                contents = bytes(shadow[field.offset : field.offset + field.size])
                yield {**change, "offset": field.offset, "contents": contents}
        changed = [i for i, pair in enumerate(zip(shadow, now, strict=True)) if pair[0] != pair[1]]
        if changed:  # Data has no fields, and neither has padding.
            span = slice(changed[0], changed[-1] + 1)
            name = "(padding)" if block.struct else f"[{span.start}:{span.stop}]"
            change = {"field": name, "before": bytes(shadow[span]), "after": now[span]}
            shadow[span] = now[span]
            yield {**change, "offset": span.start, "contents": now[span]}

    def _fields(self, block: Block, now: bytes) -> list[Field]:
        if block.struct:
            # The order of writes between two looks is lost. Pointers that lead somewhere go first,
            # and the rest last, which also picks the member of a union that fits.
            def turn(field: Field) -> int:
                return 1 if not field.is_pointer else 0 if self._heap.find(field.read(now)) else 2

            return sorted(block.struct.leaves, key=turn)
        if block.kind.endswith("[]"):
            words = block.nbytes // 8
            return list(Field("", "", "int64_t", 0, 64 * words, "", count=words).elements())
        return []

    def _follow(self, block: Block) -> None:
        if block.segment != "static" and 0 < block.nbytes <= MAX_SHADOWED:
            memory = block.buffer()
            self._shadows[block] = memory, bytearray(memory)

    def _contents(self, block: Block) -> bytes | None:
        return bytes(block.buffer()) if block.nbytes <= MAX_SHADOWED else None

    def _record(
        self,
        op: str,
        nbytes: int,
        block: Block | None,
        leaving: Callable[..., object] | None = None,
        **details: Any,
    ) -> None:
        if self._in_call:
            stack = _model_frames()
            if leaving and leaving.__module__.startswith(_MODEL):
                stack += (Frame(leaving.__qualname__, inspect.cleandoc(leaving.__doc__ or "")),)
            _, file, line = self._heap.origin
            details |= {"stack": stack, "file": file, "line": line, "collected": self._collected}
        self._events.append(Event(op, nbytes, block, **details))

    def _publish(self, origin: tuple[str, str, int] | None) -> None:
        for trace in self.traces:
            start = len(trace)
            trace.extend(self._events)
            if origin:
                trace.calls.append(Call(*origin, start, len(trace), self._collected))
        self._events = []


def _model_frames() -> tuple[Frame, ...]:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        name = frame.f_code.co_name
        if module.startswith(_MODEL) and module not in _SCAFFOLDING and "<" not in name:
            owner = frame.f_locals.get("self", frame.f_locals.get("cls"))
            owner = owner if owner is None or isinstance(owner, type) else type(owner)
            function = getattr(owner, name, None) if owner else frame.f_globals.get(name)
            if function:
                frames.append(
                    Frame(function.__qualname__, inspect.cleandoc(function.__doc__ or ""))
                )
        frame = frame.f_back
    return tuple(reversed(frames))
