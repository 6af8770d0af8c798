"""`layout.replay`: run a script as Python would, and trace every simulator that it makes."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from layout import abi
from layout.abi import Release, ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.api.instrument import HANDLER_HOOK, HOOK, Script
from layout.api.simulator import Simulator
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.memory.block import Block
from layout.memory.events import Trace
from layout.memory.tracer import Tracer
from layout.timeline.director import Director, calls_of
from layout.timeline.steps import MAX_STEPS, Replay


def replay(
    script: PathLike,
    release: ReleaseLike = None,
    *,
    args: Sequence[str] = (),
    max_steps: int = MAX_STEPS,
    real_addresses: bool = False,
) -> Replay:
    """Run the Python file `script` as `__main__`, and give the replay of what it did.

    A `Simulator()` in it that names no release gets `release`. What it prints becomes steps, and
    what it raises becomes the replay's `error`. It is stopped after `max_steps` steps.
    """
    path = typed_path(script)
    return run(load(path), path.name, abi.release(release), args, max_steps, real_addresses)


def load(path: Path) -> Script:
    try:
        return Script(decode_source(path.read_bytes()), str(path))
    except (SyntaxError, ValueError) as error:
        if isinstance(error, SyntaxError) and error.text:
            shown = "".join(traceback.format_exception_only(error)).rstrip()
            raise ValueError(f"Python cannot compile {path}:\n{shown}") from None
        raise ValueError(f"{path} is not Python source in UTF-8: {error}") from None


def run(
    script: Script,
    title: str,
    release: Release,
    args: Sequence[str],
    max_steps: int,
    real_addresses: bool,
) -> Replay:
    if max_steps < 1:
        raise ValueError(f"a replay needs room for at least one step, not {max_steps}")
    recorder = _Recorder(script, release, max_steps, Director(real_addresses))
    error = recorder.execute(args)
    steps, stage = recorder.director.steps, recorder.director.stage
    cut = len(steps) > max_steps
    numbers = ((stage.actors.get(block), name) for block, name in recorder.variables.items())
    return Replay(
        title,
        next((watched.trace.release for watched in recorder.watched), release),
        tuple(steps[:max_steps]),
        script.lines,
        {actor.number: name for actor, name in numbers if actor and actor.number},
        real_addresses,
        "" if cut else stage.without_addresses(error),
        cut,
    )


class _Enough(BaseException):
    """Stops a script. It is no Exception, so that the script's own handlers let it pass."""


def _let_enough_pass() -> None:
    """Even a bare `except` must not keep the script running."""
    if isinstance(error := sys.exc_info()[1], _Enough):
        raise error


@dataclass
class _Watched:
    """A simulator, and how much of its trace has been turned into steps."""

    machine: Machine
    tracer: Tracer
    trace: Trace
    events: int = 0
    calls: int = 0


class _Recorder:
    def __init__(self, script: Script, release: Release, limit: int, director: Director) -> None:
        self.script, self.release, self.limit, self.director = script, release, limit, director
        self.watched: list[_Watched] = []
        self.variables: dict[Block, str] = {}
        self._line = 0
        self._statement_start = 0
        """The index of the first step of the statement that is running."""
        self._printed = ""
        self._running = True

    def execute(self, args: Sequence[str]) -> str:
        """Run the script, and give its traceback if it raised."""
        module, error = types.ModuleType("__main__"), ""
        vars(module).update({"__file__": self.script.filename, HOOK: self._statement_done})
        vars(module)[HANDLER_HOOK] = _let_enough_pass
        output = io.TextIOWrapper(_Output(self), "utf-8", "backslashreplace", write_through=True)
        with self._as_main(module, args), contextlib.redirect_stdout(output):
            try:
                exec(self.script.code, vars(module))
            except _Enough:
                pass
            except SystemExit as exit_:
                error = f"SystemExit: {exit_.code}" if exit_.code else ""
            except Exception as raised:
                error = _traceback(raised)
            self._running = False  # Its functions may still be called, as at exit.
            self._catch_up()
            if self._printed:
                self.director.say(self._printed, self._line)
        return error

    def write(self, text: str) -> None:
        self._arrive()
        self._printed += text
        if self._printed.endswith("\n"):
            text, self._printed = self._printed.rstrip("\n"), ""
            if text:
                self.director.say(text, self.script.printing.get(self._line, self._line))

    @contextlib.contextmanager
    def _as_main(self, module: types.ModuleType, args: Sequence[str]) -> Iterator[None]:
        construct, saved = Simulator.__init__, (sys.argv, sys.path[:], sys.modules["__main__"])

        def watching(sim: Simulator, release: ReleaseLike = None, **options: Any) -> None:
            construct(sim, self.release if release is None else release, **options)
            trace, tracer = traces.enter_context(sim.trace()), sim.machine.heap.observer
            assert isinstance(tracer, Tracer)
            tracer.before_call = self._arrive
            self.watched.append(_Watched(sim.machine, tracer, trace))

        with contextlib.ExitStack() as traces:
            sys.argv, sys.modules["__main__"] = [self.script.filename, *args], module
            sys.path.insert(0, str(Path(self.script.filename).resolve().parent))
            Simulator.__init__ = watching  # type: ignore[assignment, method-assign]
            try:
                yield
            finally:
                Simulator.__init__ = construct  # type: ignore[method-assign]
                sys.argv, sys.path[:], sys.modules["__main__"] = saved
                for watched in self.watched:
                    watched.tracer.before_call = lambda: None

    def _statement_done(self, line: int, /, **assigned: object) -> None:
        if any(watched.machine.in_call for watched in self.watched):
            return  # A public call is running the script's code, as it does a generator's.
        self._catch_up()
        self._line = line
        for watched in self.watched:
            watched.tracer.flush()
            if not watched.machine.closed:
                watched.machine.drain()
        self._catch_up()
        for name, value in assigned.items():
            if isinstance(value, Handle) and value.parent is None:
                self.variables.setdefault(value.block, name)
        if line in self.script.one_step:
            self.director.merge_from(self._first_step_in(self.script.one_step))
        self._statement_start = len(self.director.steps)
        self._arrive()

    def _first_step_in(self, lines: set[int]) -> int:
        steps = enumerate(self.director.steps[self._statement_start :], self._statement_start)
        return next((i for i, step in steps if step.line in lines), len(self.director.steps))

    def _arrive(self) -> None:
        """The script is about to do something: finish with what it did, and note where it is."""
        self._catch_up()
        is_unwinding = isinstance(sys.exc_info()[1], _Enough)  # Let `finally` blocks finish.
        if len(self.director.steps) > self.limit and self._running and not is_unwinding:
            raise _Enough
        frame: types.FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename != self.script.filename:
            frame = frame.f_back
        self._line = frame.f_lineno if frame else self._line

    def _catch_up(self) -> None:
        line = self.script.printing.get(self._line, self._line)
        for watched in self.watched:
            trace = watched.trace
            for call, events in calls_of(trace, watched.events, watched.calls):
                # A value that is only being read out to be printed needs no step of its own.
                if events or self._line not in self.script.printing:
                    self.director.play(trace, call, events, line)
            watched.events, watched.calls = len(trace), len(trace.calls)


class _Output(io.BytesIO):
    """What lies under the script's standard output."""

    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def write(self, data: Any) -> int:
        self._recorder.write(str(data, "utf-8", "replace"))
        return len(data)


def _traceback(error: Exception) -> str:
    """As Python prints it, but without the frames of this package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    report = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = report
    while part:
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(package)]
        part = part.__cause__ or part.__context__
    return "".join(report.format()).rstrip()
