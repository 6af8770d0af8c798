"""Run an instrumented script, hear its reports and its output, and make the replay."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

from layout.abi import Release
from layout.api.recording import failures, streams, variables
from layout.api.recording.collector import CollectorPause
from layout.api.recording.instrument import HOOKS, Script, Statement
from layout.api.recording.observer import Observer
from layout.api.recording.simulators import Simulators, used_simulators
from layout.memory.events import Trace
from layout.sources import this_torch
from layout.timeline.copies import Place
from layout.timeline.steps import Replay

_LONGEST_PARTIAL_LINE = 200
"""Text with no line end becomes a step once a statement leaves this much of it."""
_LONGEST_WRITE = 20_000
"""The same, in the middle of a statement."""
_REACH_ANY_VARIABLE = {"*", "eval", "exec", "globals", "locals", "vars"}
_OWN_DEPTH = 300
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


class _Stop(BaseException):
    """Stops a script. It is no Exception, so that the script's own handlers let it pass."""


class Hooks:
    """What an instrumented script calls. Each hands its last argument back untouched.

    They do nothing once the replay is over, on another thread, or in a child process. Nor do they
    while `torch.compile` reads a function, so that it makes the graph that it would without them.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder: Recorder | None = recorder

    def done(self, index: int, value: Any = None) -> Any:
        """A statement has ended, or the head of one."""
        if recorder := self._listening():
            recorder.statement_done(sys._getframe(1), index)
        return value

    def handling(self) -> None:
        """An `except` block has begun. Even a bare one must not keep a stopped script running."""
        if recorder := self._listening():
            if isinstance(error := sys.exc_info()[1], _Stop):
                raise error
            recorder.failed(error, sys._getframe(1))

    def operand(self, text: str, value: Any) -> Any:
        """`value` is about to be viewed, or to take part in an in-place operation."""
        if recorder := self._listening():
            recorder.note_operand(text, value)
        return value

    def viewing(self, text: str, *arguments: Any) -> Any:
        """These are the arguments of `view` or `view_as`."""
        if recorder := self._listening():
            recorder.note_shape(text, arguments)
        return arguments

    def indexing(self, text: str, whole: str, index: Any) -> Any:
        """`text`, which is `whole[index]`, is about to be written."""
        if recorder := self._listening():
            recorder.note_target(text, whole, index)
        return index

    def _listening(self) -> Recorder | None:
        if _is_compiling() or not self.recorder:
            return None
        is_ours = sys._getframe(2).f_code.co_filename == self.recorder.script.filename
        return self.recorder if is_ours and self.recorder.is_main() else None


class Recorder:
    def __init__(self, script: Script, limit: int, real_addresses: bool) -> None:
        if limit < 1:
            raise ValueError(f"a replay needs room for at least one step, not {limit}")
        self.script, self._limit, self._real_addresses = script, limit, real_addresses
        self._observer, self._simulators = Observer(real_addresses), Simulators()
        self._steps = self._observer.timeline.steps
        self._main = os.getpid(), threading.get_ident()
        self._lock = threading.RLock()
        self._line, self._last_done = 0, -1
        self._is_running = False
        self._printed = self._unseen = ""
        """Output that is not yet a step, and the end of what the user has not been shown."""
        self._attempt = failures.Attempt()
        self._explained = 0, 0
        self._fault: Exception | None = None
        """What went wrong in the recorder itself, as when the installed torch cannot be read."""

    def run(
        self, title: str, release: Release, namespace: dict[str, Any], hidden: Collection[str] = ()
    ) -> Replay:
        """`hidden` are the globals that are not the user's."""
        self._namespace, self._hidden = namespace, hidden
        self._holders = {name for name, each in namespace.items() if not variables.is_plain(each)}
        """The variables that have ever held anything but a number or a string."""
        self._holders |= _REACH_ANY_VARIABLE
        namespace[HOOKS] = hooks = Hooks(self)
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, hooks, "recorder", None)
            self._pause = stack.enter_context(contextlib.closing(CollectorPause()))
            self._take_output = stack.enter_context(streams.captured_output(self._wrote))
            stack.enter_context(streams.announced_input(self._show_prompt))
            mentioned = (name for each in self.script.statements for name in each.variables)
            older = used_simulators(namespace, mentioned)
            traced = self._simulators.traced(release, self._arrive, older)
            error, line = self._execute(stack.enter_context(traced))
        if self._fault:
            raise self._fault
        observer, cut = self._observer, len(self._steps) > self._limit
        real = observer.torch and observer.torch.source.release
        return Replay(
            title,
            self._simulators.release or real or release,
            tuple(replace(s, file=self.script.filename) for s in self._steps[: self._limit]),
            {self.script.filename: self.script.lines},
            observer.first_names,
            real_addresses=self._real_addresses,
            error="" if cut else observer.heap.mirror.without_addresses(error),
            raised_at=Place(self.script.filename, line) if line and not cut else None,
            cut=cut,
        )

    def is_main(self) -> bool:
        return self._main == (os.getpid(), threading.get_ident())

    # What the script reports

    def statement_done(self, frame: FrameType, index: int) -> None:
        statement, self._last_done = self.script.statements[index], index
        if self._simulators.are_in_call:
            return
        with self._at_work():
            self._catch_up()
            frames, self._line = self._frames(frame), statement.line
            if statement.kind == "entry":  # It is the caller's line that made the arguments.
                self._line = next((f.f_lineno for f in frames[-2::-1]), statement.line)
            if not self._is_idle(statement, frame):
                self._observe(statement, frames)
            self._hear(_LONGEST_PARTIAL_LINE)
            self._attempt = failures.Attempt()
        self._stop_at_limit()

    def failed(self, error: BaseException | None, handler: FrameType | None) -> int:
        """End the statement that raised, and give its line."""
        walked = traceback.walk_tb(error.__traceback__ if error else None)
        places = [(f, line) for f, line in walked if f.f_code.co_filename == self.script.filename]
        if not (error and places) or self._simulators.are_in_call:
            return 0
        line = places[-1][1]
        statement = self.script.running(line, self._last_done)
        if statement and self._explained != (id(error), len(self._steps)):
            with self._at_work():
                self._catch_up()
                self._line = statement.line
                frames = self._frames(handler and handler.f_back) + [each for each, _ in places]
                failing = Statement(statement.line, "head", statement.variables, statement.paths)
                self._observe(failing, frames)
                if failures.is_about_layout(error):
                    scope = self._scopes(frames)[-1]
                    self._observer.explain(error, statement, self._attempt, scope)
                self._explained = id(error), len(self._steps)
        return line

    def note_operand(self, text: str, value: Any) -> None:
        if this_torch.is_tensor(value):
            with self._at_work():
                self._attempt.operands[text] = self._observer.real().snapshot_of(value)

    def note_shape(self, text: str, arguments: tuple[Any, ...]) -> None:
        shape: Any = arguments
        if len(arguments) == 1 and this_torch.is_tensor(arguments[0]):
            with self._at_work():
                shape = self._observer.real().snapshot_of(arguments[0]).sizes
        elif len(arguments) == 1 and isinstance(arguments[0], list | tuple):
            shape = arguments[0]
        is_plain = all(type(size) is int for size in shape)
        self._attempt.viewed, self._attempt.shape = text, list(shape) if is_plain else None

    def note_target(self, text: str, whole: str, index: Any) -> None:
        parts = index if type(index) is tuple else (index,)
        self._attempt.target = (text, whole, parts) if all(map(failures.is_basic, parts)) else None

    # Running it

    def _execute(self, older: list[Trace]) -> tuple[str, int]:
        """The traceback and its line, if the script raised."""
        error, line, self._is_running = "", 0, True
        try:
            with self._at_work():
                self._observer.start(older, self._scopes([]))
            exec(self.script.code, self._namespace)
        except _Stop:
            pass
        except SystemExit as exit_:
            error = f"SystemExit: {exit_.code}" if exit_.code else ""
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            self._is_running, error = False, _traceback(raised)
            with contextlib.suppress(_Stop):
                line = self.failed(raised, None)
        self._is_running = False
        with contextlib.suppress(_Stop), self._at_work():
            self._catch_up()
            self._observer.timeline.end_statement(())
            self._hear(1)
        return error, line

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        """A fault in here is not the script's to catch, nor is its deep recursion ours."""
        with self._lock, self._pause:
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(limit + _OWN_DEPTH)
            try:
                yield
            except Exception as fault:
                self._fault = self._fault or fault
                raise _Stop from None
            finally:
                sys.setrecursionlimit(limit)

    def _stop_at_limit(self) -> None:
        is_unwinding = isinstance(sys.exc_info()[1], _Stop)  # Let `finally` blocks finish.
        is_over = len(self._steps) > self._limit or self._fault
        if is_over and self._is_running and not is_unwinding:
            raise _Stop

    def _arrive(self) -> None:
        """The script is about to print or to call a simulator: note where it is."""
        with self._lock:
            self._catch_up()
            frames = self._frames(sys._getframe())
            self._line = frames[-1].f_lineno if frames else self._line
        self._stop_at_limit()

    def _observe(self, statement: Statement, frames: list[FrameType]) -> None:
        scopes = self._scopes(frames)  # First, as this may let go of what a debugger was holding.
        self._simulators.settle()
        self._catch_up()
        if self._line in self.script.one_step:
            self._observer.heap.merge(self.script.one_step)
        self._observer.end_statement(statement, self._line, scopes)

    def _is_idle(self, statement: Statement, frame: FrameType) -> bool:
        """A statement over plain numbers and strings can do nothing to a tensor."""
        local = variables.locals_of(frame) if variables.is_function(frame) else {}
        self._holders.update(
            name
            for name in statement.variables
            if not variables.is_plain(local.get(name, self._namespace.get(name)))
        )
        return statement.variables.isdisjoint(self._holders) and not self._observer.timeline.running

    def _catch_up(self) -> None:
        for trace, call, events in self._simulators.news():
            line = call.line if call and call.file == self.script.filename else self._line
            printing = self.script.printing(line)
            # A value that is only being read out to be printed needs no step of its own.
            if events or not printing:
                self._observer.heap.play(trace, call, events, printing.line if printing else line)

    def _frames(self, frame: FrameType | None) -> list[FrameType]:
        """The script's own, outermost first."""
        frames = []
        while frame:
            if frame.f_code.co_filename == self.script.filename:
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def _scopes(self, frames: list[FrameType]) -> list[variables.Scope]:
        namespace = self._namespace
        if self._hidden:
            namespace = {k: v for k, v in namespace.items() if k not in self._hidden}
        return variables.scopes_of(list(filter(variables.is_function, frames)), namespace)

    # Its input and output

    def _wrote(self) -> None:
        if self._is_running and self.is_main():
            self._arrive()
            with self._at_work():
                self._hear(_LONGEST_WRITE)

    def _hear(self, longest: int) -> None:
        """Output becomes a step at the end of a line, or else once there is `longest` of it."""
        text = self._take_output()
        self._printed += text
        self._unseen = (self._unseen + text)[-_LONGEST_WRITE:] if text else self._unseen
        if self._printed.endswith("\n") or len(self._printed) >= longest:
            text, self._printed = self._printed.removesuffix("\n"), ""
            statement = self.script.printing(self._line)
            self._observer.say(text, statement.line if statement else self._line, statement)

    def _show_prompt(self) -> None:
        """A person at a terminal sees all that was printed. Else the unfinished line will do."""
        if self._is_running and self.is_main():
            self._arrive()
            with self._at_work():
                self._hear(1)
                text, self._unseen = self._unseen, ""
            print(text if os.isatty(0) else text.rpartition("\n")[2], end="", file=sys.stderr)
            sys.stderr.flush()


def _is_compiling() -> bool:
    if "torch._dynamo" not in sys.modules:
        return False
    return bool(sys.modules["torch._dynamo"].is_compiling())


def _traceback(error: BaseException) -> str:
    """As Python prints it, but without the frames of this package."""
    report = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = report
    while part:
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_PACKAGE)]
        part = part.__cause__ or part.__context__
    return "".join(report.format()).rstrip()
