"""Record events, and find field writes by comparing each block with a shadow copy.

That is why a write through `.raw` shows up too. The tracer looks at each libc call, and as each
marked method starts and ends, so a write is put down to the method that made it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from layout.abi import Release
from layout.memory.block import Block
from layout.memory.events import Call, Event, Frame, Trace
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
        self._stack: list[Frame] = []
        self._outermost = Frame("", "")
        self._collected = False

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
        self._collected = collected

    def enter(self, frame: Frame, subject: object) -> None:
        self.find_writes()
        kind = subject if isinstance(subject, type) else type(subject)
        cpp, struct = frame.cpp.format(kind.__name__), getattr(kind, "STRUCT", "")
        self._stack.append(frame._replace(cpp=cpp, struct=struct))
        self._outermost = self._stack[0]

    def leave(self) -> None:
        self.find_writes()
        self._stack.pop()

    def end_call(self, error: str) -> None:
        # A temporary that came and went inside one call lives in a register, as likely as not.
        pushed = {event.block for event in self._events if event.op == "push"}
        temporaries = {block for block in pushed if block and block.freed}
        self._events = [event for event in self._events if event.block not in temporaries]
        self._publish(error)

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

    def find_writes(self) -> None:
        for write in self._shadows.writes():
            self._record("write", len(write.contents), **write._asdict())

    # Recording

    def _record(self, op: str, nbytes: int, block: Block | None, **details: Any) -> None:
        if stack := tuple(self._stack):
            _, file, line = self._heap.origin
            details |= {"stack": stack, "file": file, "line": line, "collected": self._collected}
        self._events.append(Event(op, nbytes, block, **details))
        self._label(block)

    def _label(self, block: Block | None) -> None:
        """Remember the expression of the symbolic node in `block`, if it has one now.

        A node gets its expression after it is built, and loses it before it is freed.
        """
        is_new = block and block.limit and block.segment == "heap" and block not in self._labels
        if block and is_new and (text := self._describe(block.address)):
            self._labels[block] = text

    def _publish(self, error: str | None = None) -> None:
        """Move the pending events into every open trace.

        If a public call has just ended, `error` is what it raised, or empty. Otherwise it is None.
        """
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
                (name, file, line), frame = self._heap.origin, self._outermost
                call = Call(
                    name,
                    file,
                    line,
                    start,
                    stop=len(trace),
                    collected=self._collected,
                    error=error,
                    doc=frame.doc,
                    struct=frame.struct,
                    cpp=frame.cpp,
                )
                trace.calls.append(call)
        self._events, self._labels = [], {}
