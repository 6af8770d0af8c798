"""Record a program as it runs. It comes first: a limit or a fault ends only the recording."""

from __future__ import annotations

import _imp
import contextlib
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection
from itertools import islice
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from layout.errors import LayoutError
from layout.memory.events import Trace
from layout.timeline.copies import Place
from layout.tracing.dynamo import hide_callbacks, hide_package
from layout.tracing.endings import Stop, error_of
from layout.tracing.interrupts import is_interrupt
from layout.tracing.places import line_from
from layout.tracing.recording import Options, Progress
from layout.tracing.scopes import Scopes
from layout.tracing.script.events import Events
from layout.tracing.script.follower import Follower, Mark, Pause
from layout.tracing.script.output import Output
from layout.tracing.script.selection import Selection
from layout.tracing.simulated.simulators import Simulators
from layout.tracing.timeline import Timeline

if TYPE_CHECKING:
    from layout.tracing.chronicler import Chronicler

_OWN_DEPTH = 300
_MOST_NOTES = 12
_TABLE_SECONDS = 1.0
"""How often a long statement's copies are sent, so that a crash loses few."""
_NO_EVENTS = "Python gave no line events, as when a debugger or a coverage run takes them"
_NOWHERE = Place("", 0)


class Recorder:
    """Run the program in a `with` of this, with `main` as its globals. `send` gets the findings.

    `hidden` are the globals that are not the user's, and `simulators` those from before.
    """

    def __init__(
        self,
        options: Options,
        file: str,
        main: dict[str, Any],
        output: Output,
        send: Callable[[Progress], None],
        hidden: Collection[str] = (),
        simulators: Collection[Any] = (),
    ) -> None:
        self._options, self._output, self._send = options, output, send
        self._selection, self._timeline = Selection(options.only), Timeline()
        self._selection.add(file)
        self._follower = Follower(self, self._selection)
        self._events = Events(self._follower, self._guarded, self._meet_torch)
        self._main, self._hidden, self._file = main, hidden, file
        self._simulators, self._older_simulators = Simulators(), simulators
        self._older_traces: list[Trace] = []
        self._chronicler: Chronicler | None = None
        """Made when torch or a simulator turns up, since it loads numpy."""
        self._news, self._notes = Progress(), set[str]()
        self._sent_steps = self._sent_names = self._sent_copies = 0
        self._sent_files: set[str] = set()
        self._sent_at, self._explained = 0.0, (0, 0)
        self._home, self._lock = (os.getpid(), threading.get_ident()), threading.RLock()
        self._stack, self._is_recording, self._has_ended = contextlib.ExitStack(), False, False
        self._follows = not options.summary
        """Whether statements are followed. Copies are counted even if they are not."""
        self._torch: Any = None
        """The witness of real torch."""

    def __enter__(self) -> Recorder:
        self._scopes = Scopes(self._selection, self._main, self._hidden, id(sys._getframe(1)))
        traced = self._simulators.traced(
            self._options.release, self._before_simulated_call, self._older_simulators
        )
        self._older_traces, self._is_recording = self._stack.enter_context(traced), True
        if hasattr(os, "register_at_fork"):
            method = weakref.WeakMethod(self._disconnect)
            os.register_at_fork(after_in_child=lambda: (method() or (lambda: None))())
        self._meet_torch()
        if self._events.on_call or not self._options.summary:
            self._stack.callback(self._events.close)
            if not self._events.open():
                self._follows = False
                self.note(f"no statement was followed: {_NO_EVENTS}")
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._home[0] != os.getpid():
            return
        # Python drops a trace function that has raised, as ours does to pass an interrupt on.
        if not isinstance(error, RecursionError | KeyboardInterrupt):
            self._check_events()
        self._events.close()
        if self._is_recording:
            with contextlib.suppress(Stop):
                self._guarded(self._finish)
        self._disconnect()
        if isinstance(error, Stop):
            error.has_arrived = True
        elif error:
            text, self._news.raised_at = error_of(error, self._selection)
            mirror = self._chronicler and self._chronicler.heap.mirror
            self._news.error = mirror.without_addresses(text) if mirror else text
            if isinstance(error, ModuleNotFoundError) and error.name == "torch":
                self.note(
                    "torch is not installed. `c10-layout lesson` needs none, and nor does a script "
                    "that makes its tensors with layout.Simulator()"
                )
        if self._options.only and not self._selection.has_matched:
            self.note(f"no function, file or package called {self._options.only} ran")
        self._flush()

    # What the follower asks

    def mark(self) -> Mark:
        mark = self._chronicler.mark() if self._chronicler else Mark(len(self._timeline.steps))
        return mark._replace(printed=self._output.seen)

    def arrive(self, frame: FrameType) -> None:
        self._hear(is_last=False)
        if chronicler := self._chronicling():
            chronicler.arrive(frame, self._older_traces)
            self._older_traces = []

    def pause(self, pause: Pause) -> None:
        self._meet_torch()
        if self._torch:
            hide_package()
        self._check_events()
        if self._simulators.are_in_call or not self._follows:
            return
        self._catch_up(pause.after_quiet)
        if chronicler := self._chronicling():
            self._simulators.settle()
            self._catch_up()
            source = self._follower.files[pause.statement.place.file]
            if source and pause.statement.place.line in source.one_step:
                chronicler.heap.merge(source.one_step)
            chronicler.pause(pause)
            if pause.why == "raise" and self._explained != (
                id(pause.value),
                self.mark().operations,
            ):
                chronicler.explain(pause)
                self._explained = id(pause.value), self.mark().operations
        self._flush()

    def leave(self, frame: FrameType) -> None:
        if self._chronicler:
            self._chronicler.leave(frame)

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add(text)
            self._news.notes.append(text)

    # Keeping out of the program's way

    def _guarded(self, work: Callable[..., object], *arguments: Any) -> None:
        """Do some work of ours, keeping its faults and its depth of recursion from the program."""
        if not self._is_recording:
            return self._disconnect()
        limit, collects = sys.getrecursionlimit(), gc.isenabled()
        with self._lock:
            try:
                sys.setrecursionlimit(limit + _OWN_DEPTH)
                gc.disable()  # A collection would free tensors while they are being read.
                work(*arguments)
                if len(self._timeline.steps) > self._options.max_steps:
                    self._cut()
            except BaseException as error:
                if is_interrupt(error):
                    self._give_up("an interrupt came while a statement was being read")
                    raise
                self._failed(error)
            finally:
                if collects:
                    gc.enable()
                sys.setrecursionlimit(limit)
        return None

    def _cut(self) -> None:
        self._timeline.end_statement(())
        self._news.cut = True
        if not self._options.stop:
            return self._end_recording()
        self._flush()
        self._is_recording = False
        raise Stop

    def _failed(self, fault: BaseException) -> None:
        if isinstance(fault, LayoutError | RecursionError):
            self._give_up(str(fault))
        else:
            frame, line = list(walk_tb(fault.__traceback__))[-1]
            where = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
            self._give_up(f"a fault in c10-layout ({where}), {type(fault).__name__}: {fault}")

    def _give_up(self, reason: str) -> None:
        if self._is_recording:
            self.note(f"recording ended{self._where('at')}: {reason}")
            self._end_recording()

    def _end_recording(self) -> None:
        """Stop recording. The program runs on, at its own speed and with its own output."""
        self._is_recording = False
        if self._torch:
            self._torch.mute()
        self._flush()
        self._disconnect()
        self._output.release()

    def _disconnect(self) -> None:
        self._is_recording = False
        if self._home[1] == threading.get_ident() and not self._simulators.are_in_call:
            self._stack.close()

    def _check_events(self) -> None:
        """Stop following statements if another tool has taken the line events."""
        is_home = self._home[1] == threading.get_ident()
        if self._is_recording and self._follows and is_home and not self._events.is_connected():
            self._follows, after = False, self._where("after")
            self._follower.latest = None
            self._events.close()
            self.note(f"no statement was followed{after}: {_NO_EVENTS}")

    def _where(self, preposition: str) -> str:
        here = self._here()
        return f" {preposition} {line_from(here, None)}" if here.line else ""

    # The witnesses

    def _chronicling(self) -> Chronicler | None:
        if not self._chronicler and self._simulators:
            self._chronicler = self._new_chronicler()
        return self._chronicler if self._follows else None

    def _new_chronicler(self) -> Chronicler:
        from layout.tracing.chronicler import Chronicler

        return Chronicler(self._timeline, self._scopes, self._options.real_addresses, self.note)

    def _meet_torch(self) -> None:
        """Start to hear torch's operators, as soon as it has been imported."""
        spec = getattr(sys.modules.get("torch"), "__spec__", None)
        is_ready = spec and not getattr(spec, "_initializing", False) and not _imp.lock_held()
        if is_ready and self._events.on_call:
            self._events.on_call = None
            self._guarded(self._start_torch)

    def _start_torch(self) -> None:
        hide_callbacks()
        if self._options.summary:
            from layout.tracing.operators.summary import Summary

            self._events.close()
            self._torch = Summary(self._selection, self._operation_ended, self._failed)
        else:
            from layout.tracing.real.witness import RealWitness

            self._chronicler = self._chronicler or self._new_chronicler()
            about = self._timeline, self._options.real_addresses, self._selection
            self._torch = RealWitness(*about, self._operation_ended, self._failed)
            self._chronicler.real = self._torch
            if not self._torch.steps.listener:
                self.note("this torch's operators cannot be heard, so no copy is reported")
        self._stack.callback(self._torch.close)

    def _operation_ended(self) -> None:
        if self._home[1] == threading.get_ident():
            self._follower.wake()
            if time.monotonic() - self._sent_at > _TABLE_SECONDS:
                self._flush()

    def _before_simulated_call(self) -> None:
        self._check_events()
        self._follower.wake()
        self._guarded(self._catch_up)

    def _catch_up(self, after_quiet: bool = False) -> None:
        """Add the steps of the simulators' calls, and then what has been printed since."""
        here = self._here()
        for trace, call, events in self._simulators.news():
            source = self._follower.files.get(call.file) if call else None
            at = Place(call.file, call.line) if call and source else here
            source = source or self._follower.files.get(at.file)
            printing = source and source.printing(at.line)
            # A value that is only being read out to be printed needs no step of its own.
            if (chronicler := self._chronicling()) and (events or not printing):
                chronicler.heap.play(trace, call, events, printing.place if printing else at)
        self._hear(is_last=False, after_quiet=after_quiet)

    def _hear(self, is_last: bool, after_quiet: bool = False) -> None:
        """Make steps of what was printed. After quiet statements, its line is not known."""
        is_unknown = after_quiet or self._follower.has_skipped
        statement = None if is_unknown else self._follower.latest
        here = statement.place if statement else _NOWHERE
        room = self._options.max_steps + 1 - len(self._timeline.steps)
        for text in islice(self._output.texts(is_last), max(room, 0)):
            if self._chronicler:
                is_print = statement and statement.kind == "print"
                self._chronicler.say(text, here, statement if is_print else None)
            else:
                self._timeline.say(text, here, ())

    def _here(self) -> Place:
        return self._follower.latest.place if self._follower.latest else _NOWHERE

    def _finish(self) -> None:
        self._catch_up()
        self._timeline.end_statement(())
        self._hear(is_last=True)

    def _flush(self) -> None:
        """Send what is new."""
        news, finished = self._news, min(self._timeline.finished, self._options.max_steps)
        news.steps, self._sent_steps = self._timeline.take(self._sent_steps, finished), finished
        if self._torch and self._torch.table.count != self._sent_copies:
            news.copies, self._sent_copies = self._torch.table.rows(), self._torch.table.count
        self._sent_at = time.monotonic()
        if news == Progress():
            return
        places = [*(step.place for step in news.steps), *(step.culprit for step in news.steps)]
        files = [
            self._file,
            *(each.file for each in (*places, news.raised_at, *(news.copies or ())) if each),
        ]
        for file in filter(None, dict.fromkeys(files)):
            if file not in self._sent_files:
                self._sent_files.add(file)
                news.sources[file] = self._follower.lines_of(file)
        if self._chronicler:
            names = self._chronicler.first_names
            fresh = islice(reversed(names.items()), len(names) - self._sent_names)
            news.variables, self._sent_names = dict(fresh), len(names)
        news.release = self._simulators.release or (self._torch and self._torch.release)
        self._news = Progress()
        self._send(news)
