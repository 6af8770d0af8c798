"""Record events, and find field writes by comparing each block with a shadow copy.

That is why the model needs no tracing code, and why a write through `.raw` shows up too. The
tracer looks at each libc call, and as each method that matters starts and ends. So a write is put
down to the method that made it, whose docstring gives the reason.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from layout.abi import Release
from layout.memory.block import Block
from layout.memory.events import Call, Event, Frame, Trace
from layout.memory.frames import method_of, model_stack, struct_of
from layout.memory.heap import CheckedHeap
from layout.memory.observer import Observer
from layout.memory.shadows import Shadows


class Tracer(Observer):
    """Feeds every open trace of one heap. `describe` gives the expression of a node's address."""

    def __init__(
        self, heap: CheckedHeap, release: Release, describe: Callable[[int], str | None]
    ) -> None:
        self.traces: list[Trace] = []
        self.before_call: Callable[[], None] = lambda: None
        """Runs between public calls, where it is safe to raise."""
        self._heap = heap
        self._release = release
        self._describe = describe
        self._shadows = Shadows(heap)
        self._events: list[Event] = []
        self._labels: dict[Block, str] = {}
        self._in_call = False
        self._collected = False
        self._left = "", ""
        self._handling: BaseException | None = None

    def open(self) -> Trace:
        self.flush()
        trace = Trace(self._release)
        for block in self._heap.live.values():
            if block.segment != "static":
                trace.initial[block] = self._shadows.follow(block)
                self._label(block)
        self.traces.append(trace)
        self._publish()
        return trace

    def close(self, trace: Trace) -> None:
        self.flush()
        self.traces = [other for other in self.traces if other is not trace]
        if not self.traces:
            self._stop_profiling()

    def flush(self) -> None:
        """Publish what the user wrote directly, between public calls."""
        self.find_writes()
        if self._events:
            self._publish()

    # What the heap and the handles report

    def closing(self) -> None:
        self.flush()
        self._shadows = Shadows(self._heap)

    def begin_call(self, collected: bool) -> None:
        self.flush()
        self.before_call()
        self._in_call, self._collected, self._handling = True, collected, sys.exc_info()[1]
        if sys.getprofile() is None:  # Under a profiler, writes go to a method nearby.
            sys.setprofile(self._on_profile_event)

    def end_call(self) -> None:
        self._stop_profiling()
        self.find_writes()
        # A temporary that came and went inside one call lives in a register, as likely as not.
        pushed = {event.block for event in self._events if event.op == "push"}
        fleeting = {block for block in pushed if block and block.freed}
        self._events = [event for event in self._events if event.block not in fleeting]
        raised = sys.exc_info()[1]
        self._publish("" if raised is self._handling else f"{type(raised).__name__}: {raised}")
        self._in_call, self._collected, self._handling = False, False, None
        self._left = "", ""

    def allocated(
        self, op: str, nbytes: int, block: Block | None, old: Block | None = None
    ) -> None:
        if block and old:
            self._shadows.forget(old)
        self._record(op, nbytes, block, source=old, contents=block and self._shadows.follow(block))

    def released(self, op: str, block: Block) -> None:
        self._shadows.forget(block)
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
        self._record(
            op,
            nbytes,
            block,
            offset=start,
            source=source,
            source_offset=source_address - source.address if source else 0,
            contents=self._shadows.accept(block, start, start + nbytes),
        )

    def virtual_call(self, block: Block, method: str) -> None:
        self.find_writes()
        self._record("virtual", 0, block, field=method)

    def find_writes(self, leaving: Callable[..., object] | None = None) -> None:
        if leaving:  # The public call itself is the last to leave.
            self._left = leaving.__doc__ or "", struct_of(sys._getframe(1))
        self._look(sys._getframe(), leaving)

    # Looking and recording

    def _on_profile_event(self, frame: FrameType, event: str, _: object) -> None:
        if event in ("call", "return") and (method := method_of(frame)) and method.is_watched:
            self._look(frame.f_back if event == "call" else frame)

    def _stop_profiling(self) -> None:
        if sys.getprofile() == self._on_profile_event:
            sys.setprofile(None)

    def _look(self, frame: FrameType | None, leaving: Callable[..., object] | None = None) -> None:
        if writes := self._shadows.writes():
            stack = model_stack(frame, leaving, of_write=True)
            for write in writes:
                self._record("write", len(write.contents), stack=stack, **write._asdict())

    def _record(
        self,
        op: str,
        nbytes: int,
        block: Block | None,
        stack: tuple[Frame, ...] | None = None,
        **details: Any,
    ) -> None:
        if self._in_call:
            frames = model_stack(sys._getframe()) if stack is None else stack
            _, file, line = self._heap.origin
            details |= {"stack": frames, "file": file, "line": line, "collected": self._collected}
        self._events.append(Event(op, nbytes, block, **details))
        self._label(block)

    def _label(self, block: Block | None) -> None:
        """A node gets its expression after it is built, and loses it before it is freed."""
        is_new = block and block.limit and block.segment == "heap" and block not in self._labels
        if block and is_new and (text := self._describe(block.address)):
            self._labels[block] = text

    def _publish(self, error: str | None = None) -> None:
        """`error` is None unless a public call has just ended."""
        for event in self._events:
            self._label(event.block)
        statics = [block for block in self._heap.live.values() if block.segment == "static"]
        for trace in self.traces:
            start = len(trace)
            trace.extend(self._events)
            trace.labels |= self._labels
            for block in statics[len(trace.statics) :]:
                trace.statics[block] = bytes(block.buffer())
            if error is not None:
                span = start, len(trace)
                trace.calls.append(
                    Call(*self._heap.origin, *span, self._collected, error, *self._left)
                )
        self._events, self._labels = [], {}
