"""Get line events from Python: through `sys.monitoring`, or before 3.12 through `sys.settrace`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

from layout.tracing.dynamo import never_compiled
from layout.tracing.script.code import Code
from layout.tracing.script.follower import Follower

Guard = Callable[..., None]
"""Calls a function with some arguments, and keeps its faults from the program."""

_Tracer = Callable[[FrameType, str, Any], Any]
_FREE_TOOLS = (3, 4)
"""Python reserves the other numbers for debuggers, coverage, profilers and optimizers."""


def _writing_back_nothing(tracer: _Tracer) -> _Tracer:
    """Keep a trace function from undoing what another thread did to a closure's variables.

    Python 3.10 copies them before each call, and writes the copy back. So refresh it just in time.
    """

    @never_compiled
    def refreshing(frame: FrameType, event: str, argument: Any) -> Any:
        try:
            return tracer(frame, event, argument)
        finally:
            _ = frame.f_locals

    return refreshing if sys.version_info < (3, 11) else tracer


class _Events:
    """Passes Python's events to a follower.

    `on_call` runs as any function starts, for as long as it is set.
    """

    def __init__(self, follower: Follower, guard: Guard, on_call: Callable[[], None]) -> None:
        self.on_call: Callable[[], None] | None = on_call
        self._follower, self._guard = follower, guard

    def _code_to_follow(self, frame: FrameType) -> Code | None:
        found: list[Code | None] = []
        self._guard(lambda: found.append(self._follower.code_of(frame)))
        return found[0] if found else None


class _Tracing(_Events):
    """Gets events through `sys.settrace`.

    There is one trace function, so a debugger or a coverage run takes it from us.
    """

    def __init__(self, follower: Follower, guard: Guard, on_call: Callable[[], None]) -> None:
        super().__init__(follower, guard, on_call)
        self._tracer, self._is_open = _writing_back_nothing(self._called), False
        self._local: dict[Code, _Tracer] = {}

    def open(self) -> bool:
        """Start to listen. False if another tool has the trace function."""
        self._is_open = sys.gettrace() is None
        if self._is_open:
            sys.settrace(self._tracer)
        return self._is_open

    def is_connected(self) -> bool:
        return sys.gettrace() is self._tracer

    def close(self) -> None:
        self._is_open = False
        if self.is_connected():
            sys.settrace(None)
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_trace in self._local.values():
                frame.f_trace, frame.f_trace_opcodes = None, False
            frame = frame.f_back

    @never_compiled
    def _called(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self.on_call and "torch" in sys.modules:
            self.on_call()
        follower = self._follower
        if frame.f_code.co_filename in follower.libraries or not self._is_open:
            return None
        if not (code := self._code_to_follow(frame)) or not follower.follows(frame):
            return None
        if code not in self._local:
            self._local[code] = _writing_back_nothing(
                _LocalTracer(code, follower, self._guard).trace
            )
        self._guard(follower.entered, frame, code)
        return self._local[code] if self._is_open else None


class _LocalTracer:
    """The trace function of one code object's frames."""

    def __init__(self, code: Code, follower: Follower, guard: Guard) -> None:
        self._code, self._follower, self._guard = code, follower, guard
        self._shared: dict[int, set[int]] = {}
        """The lines that several statements share, each with the offsets at which they begin."""
        if sys.version_info >= (3, 11):  # Before that, nothing tells a line's statements apart.
            for start, end, line in code.object.co_lines():
                if line and code.source.shares(line):
                    offsets = code.entrances.intersection(range(start, end, 2))
                    self._shared.setdefault(line, set()).update(offsets)

    @never_compiled
    def trace(self, frame: FrameType, event: str, argument: Any) -> None:
        code, follower = self._code, self._follower
        if event == "line":
            if self._shared:
                offsets = self._shared.get(frame.f_lineno)
                is_quiet = offsets is not None and follower.is_dozing and offsets <= code.quiet
                frame.f_trace_opcodes = offsets is not None and not is_quiet
                if offsets is not None:  # Each instruction reports, unless none needs to.
                    follower.has_skipped = follower.has_skipped or is_quiet
                    return
            if follower.is_dozing and frame.f_lasti in code.quiet:
                follower.has_skipped = True
            else:
                self._guard(follower.moved, frame, code, frame.f_lasti)
        elif event == "opcode":
            if frame.f_lasti in code.entrances:
                self._guard(follower.moved, frame, code, frame.f_lasti)
        elif event == "return":
            self._guard(follower.left, frame, argument)
        elif event == "exception":
            self._guard(follower.raised, frame, code, argument[1], argument[2])


class _Monitoring(_Events):
    """Gets events through `sys.monitoring`.

    Any number of tools can listen, and each instruction that is of no interest is turned off.
    """

    _tool: int | None = None

    def open(self) -> bool:
        self._api: Any = sys.monitoring  # type: ignore[attr-defined,unused-ignore]
        self._thread, self._codes = get_ident(), dict[int, Code]()
        self._tool = next((n for n in _FREE_TOOLS if self._api.get_tool(n) is None), None)
        if self._tool is None:
            return False
        events = self._api.events
        self._callbacks = {
            **dict.fromkeys((events.PY_START, events.PY_RESUME), self._started),
            **dict.fromkeys((events.PY_RETURN, events.PY_YIELD), self._returned),
            events.PY_THROW: self._thrown,
            events.PY_UNWIND: self._unwound,
            events.RAISE: self._raising,
            events.INSTRUCTION: self._stepped,
        }
        self._api.use_tool_id(self._tool, "c10-layout")
        for event, callback in self._callbacks.items():
            self._api.register_callback(self._tool, event, callback)
        self._api.restart_events()
        everywhere = events.PY_START | events.PY_THROW | events.PY_UNWIND | events.RAISE
        self._api.set_events(self._tool, everywhere)
        return True

    def is_connected(self) -> bool:
        return True

    def close(self) -> None:
        tool, self._tool = self._tool, None
        if tool is not None:
            self._api.set_events(tool, 0)
            for code in self._codes.values():
                self._api.set_local_events(tool, code.object, 0)
            for event in self._callbacks:
                self._api.register_callback(tool, event, None)
            self._api.free_tool_id(tool)

    def _known(self, code: CodeType) -> Code | None:
        return self._codes.get(id(code)) if get_ident() == self._thread else None

    @never_compiled
    def _started(self, started: CodeType, offset: int) -> Any:
        if get_ident() != self._thread:
            return None
        if self.on_call and "torch" in sys.modules:
            self.on_call()
        frame, follower = sys._getframe(1), self._follower
        if started.co_filename in follower.libraries or not (code := self._code_to_follow(frame)):
            return self._api.DISABLE
        if follower.follows(frame) and self._tool is not None:
            if id(started) not in self._codes:
                self._codes[id(started)], events = code, self._api.events
                wanted = events.INSTRUCTION | events.PY_RESUME | events.PY_RETURN | events.PY_YIELD
                self._api.set_local_events(self._tool, started, wanted)
            self._guard(follower.entered, frame, code)
        return None

    @never_compiled
    def _thrown(self, thrown: CodeType, offset: int, error: BaseException) -> None:
        if (code := self._known(thrown)) and self._follower.follows(frame := sys._getframe(1)):
            self._guard(self._follower.entered, frame, code)

    @never_compiled
    def _stepped(self, running: CodeType, offset: int) -> Any:
        code, follower = self._codes[id(running)], self._follower
        if offset not in code.entrances:
            return self._api.DISABLE
        if get_ident() != self._thread:
            return None
        if follower.is_dozing and offset in code.quiet:
            follower.has_skipped = True
        else:
            self._guard(follower.moved, sys._getframe(1), code, offset)
        return None

    @never_compiled
    def _returned(self, returning: CodeType, offset: int, value: Any) -> None:
        if self._known(returning):
            self._guard(self._follower.left, sys._getframe(1), value)

    @never_compiled
    def _unwound(self, unwinding: CodeType, offset: int, error: BaseException) -> None:
        if self._known(unwinding):
            self._guard(self._follower.left, sys._getframe(1), None)

    @never_compiled
    def _raising(self, raising: CodeType, offset: int, error: BaseException) -> None:
        if code := self._known(raising):
            self._guard(self._follower.raised, sys._getframe(1), code, error, error.__traceback__)


Events = _Monitoring if sys.version_info >= (3, 12) else _Tracing
