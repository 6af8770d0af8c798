"""Turn a program's line events into the ends of its statements."""

from __future__ import annotations

import linecache
import sys
from collections import Counter
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

from layout.tracing.dynamo import is_rewritten
from layout.tracing.frames import can_be_read, is_function
from layout.tracing.places import is_ours
from layout.tracing.script.code import Code
from layout.tracing.script.selection import Selection
from layout.tracing.script.statements import SourceFile, Statement

_LOOP_CONTROL = (StopIteration, StopAsyncIteration, GeneratorExit)
_PATIENCE = 20
"""A statement that has done nothing so many times in a row is no longer looked at."""


class Mark(NamedTuple):
    """How much had happened at some moment."""

    steps: int = 0
    blocks: int = 0
    operations: int = 0
    copies: int = 0
    printed: int = 0


@dataclass(frozen=True)
class Pause:
    """A moment at which to look at the tensors."""

    frame: FrameType
    statement: Statement
    """The one that has run since the last pause."""
    mark: Mark
    """As that statement began."""
    why: str
    """`end`, `entry` into a function, `resume` of a generator, `return`, or `raise`."""
    value: Any = None
    """What was returned or raised."""
    after_quiet: bool = False
    """Whether quiet statements have run since the last pause as well."""


class Watcher(Protocol):
    def mark(self) -> Mark: ...

    def arrive(self, frame: FrameType) -> None:
        """Hear that the program has come from code that is not followed."""

    def pause(self, pause: Pause) -> None: ...

    def leave(self, frame: FrameType) -> None:
        """Hear that a frame has returned, yielded or raised."""

    def note(self, text: str) -> None: ...


@dataclass(slots=True)
class _Running:
    """The statement that a frame is in."""

    code: Code
    statement: Statement | None
    offset: int
    mark: Mark


class Follower:
    """Keeps track of the statement that each frame is in, and pauses as it ends.

    While only quiet statements run, it dozes: it keeps no track, and asks for nothing.
    """

    def __init__(self, watcher: Watcher, selection: Selection) -> None:
        self.files: dict[str, SourceFile | None] = {}
        self.libraries: set[str] = set()
        """Files of which nothing is followed."""
        self.is_dozing = self.has_skipped = False
        self.latest: Statement | None = None
        """The last statement that is known to have begun, or to have been returned to."""
        self._watcher, self._selection = watcher, selection
        self.follows = selection.follows
        self._codes: dict[int, tuple[CodeType, Code | None]] = {}
        self._running: dict[int, _Running] = {}
        """By the `id` of a frame, outermost first."""
        self._idle_runs: Counter[Statement | Code] = Counter()

    def code_of(self, frame: FrameType) -> Code | None:
        """The statements of a frame's code. None for code that is never followed."""
        code = frame.f_code
        if id(code) not in self._codes:
            self._codes[id(code)] = code, self._read(frame)
        return self._codes[id(code)][1]

    def lines_of(self, file: str) -> dict[int, str]:
        if source := self.files.get(file):
            return source.lines
        return {
            number: line.rstrip("\n") for number, line in enumerate(linecache.getlines(file), 1)
        }

    def entered(self, frame: FrameType, code: Code) -> None:
        is_resuming = code.is_resuming(frame.f_lasti)
        statement = code.statements.get(frame.f_lasti) if is_resuming else None
        if not self._running:
            self._watcher.arrive(frame)
        elif self.is_dozing and self._is_quiet(code):
            self.has_skipped = True
            return
        else:
            caller, mark = next(reversed(self._running.values())), self._watcher.mark()
            self._pause(frame, caller, "resume" if is_resuming else "entry")
            self._count(code, mark)
        self._begin(frame, code, statement, frame.f_lasti)

    def moved(self, frame: FrameType, code: Code, offset: int) -> None:
        """Note that the instruction at `offset` is next, and pause if a statement has ended."""
        statement, running = code.statements.get(offset), self._running.get(id(frame))
        if statement and self._is_quiet(statement):
            code.quiet.add(offset)
            if self.is_dozing:
                self.has_skipped = True
                return
        if not statement or not (running or self.follows(frame)):
            return
        is_further_on = running and running.statement is statement and offset > running.offset
        if is_further_on and not self.has_skipped:
            return
        if (
            running
            and running.statement
            and running.offset in code.counting
            and not self.has_skipped
        ):
            self._count(running.statement, running.mark)
        elif running is None or running.statement or self.has_skipped:
            self._end(frame, running, "end")
        self._begin(frame, code, statement, offset)

    def left(self, frame: FrameType, value: Any) -> None:
        running = self._running.get(id(frame))
        if not running and (self.is_dozing or not self.follows(frame)):
            return
        self._end(frame, running, "return", value)
        self._running.pop(id(frame), None)
        self._watcher.leave(frame)
        caller = next(reversed(self._running.values()), None)
        self.latest = caller.statement if caller else None
        self.is_dozing = bool(caller and self._may_doze(caller))

    def raised(self, frame: FrameType, code: Code, error: BaseException, traceback: Any) -> None:
        running = self._running.get(id(frame))
        if running and not (self.is_dozing or isinstance(error, _LOOP_CONTROL)):
            running.statement = code.statements.get(frame.f_lasti, running.statement)
            self._end(frame, running, "raise", error.with_traceback(traceback))
            running.statement = None

    def wake(self) -> None:
        """Stop dozing, because something has happened in a quiet statement after all."""
        if not self.is_dozing:
            return
        self.is_dozing, frames = False, []
        frame: FrameType | None = sys._getframe()
        while frame:
            frames.append(frame)
            frame = frame.f_back
        for frame in reversed(frames):
            _, code = self._codes.get(id(frame.f_code), (None, None))
            if code and (statement := code.statements.get(frame.f_lasti)) and self.follows(frame):
                self._running[id(frame)] = _Running(code, statement, 0, self._watcher.mark())
                self._idle_runs[statement], self.latest = 0, statement
                code.quiet.clear()

    def _begin(self, frame: FrameType, code: Code, now: Statement | None, offset: int) -> None:
        running = self._running[id(frame)] = _Running(code, now, offset, self._watcher.mark())
        self.latest, self.is_dozing = now or self.latest, self._may_doze(running)

    def _end(self, frame: FrameType, running: _Running | None, why: str, value: Any = None) -> None:
        self._pause(frame, running, why, value)
        if running and running.statement:
            self._count(running.statement, running.mark)
            if not self._is_quiet(running.statement):
                running.code.quiet.clear()

    def _pause(
        self, frame: FrameType, running: _Running | None, why: str, value: Any = None
    ) -> None:
        after_quiet, self.has_skipped, self.is_dozing = self.has_skipped, False, False
        if running and running.statement:
            self._watcher.pause(
                Pause(frame, running.statement, running.mark, why, value, after_quiet)
            )
        elif self.latest and (after_quiet or why != "return"):
            mark = self._watcher.mark()
            self._watcher.pause(Pause(frame, self.latest, mark, why, value, after_quiet))

    def _count(self, what: Statement | Code, since: Mark) -> None:
        self._idle_runs[what] = self._idle_runs[what] + 1 if since == self._watcher.mark() else 0

    def _is_quiet(self, what: Statement | Code) -> bool:
        return self._idle_runs[what] >= _PATIENCE

    def _may_doze(self, running: _Running) -> bool:
        is_quiet = self._is_quiet(running.statement or running.code)
        return is_quiet and running.mark == self._watcher.mark()

    def _read(self, frame: FrameType) -> Code | None:
        code, name = frame.f_code, frame.f_code.co_filename
        if not self._selection.has(frame):
            if not self._selection.only or is_ours(name):
                self.libraries.add(name)
            return None
        if not (is_function(code) or code.co_name == "<module>") or is_rewritten(code):
            return None
        if not can_be_read(code):
            self._watcher.note(f"{code.co_name} was not followed, because it calls locals()")
            return None
        if name not in self.files:
            linecache.checkcache(name)
            try:
                self.files[name] = SourceFile(name, linecache.getlines(name, frame.f_globals))
            except (SyntaxError, ValueError):
                self.files[name] = None
        source = self.files[name]
        return Code(code, source) if source and source.lines else None
