"""Run a check in child processes, one after another, until one of them lives to finish it."""

from __future__ import annotations

import importlib
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch

from layout.kernels.isolation import allocator, children, crashes
from layout.kernels.isolation.crashes import Crash
from layout.kernels.isolation.runners import PLAIN_RUN, ChildRunner, Journal, Position, Runner
from layout.kernels.layouts import CONTIGUOUS
from layout.kernels.report import Finding, KernelReport, indented

__tracebackhide__ = True

# Seconds. A call hangs if it takes this long, until one has ended and shown what is usual.
_FIRST_LIMIT = 60
_LEAST_LIMIT, _TIMES_THE_LONGEST = 5, 20
_PATIENCE = 4  # Times the limit, to confirm the first hang.
_OWN_LIMIT = 600  # For our own work between two calls.


class Unfit(Exception):
    """The kernel cannot be checked in a child. The message says why."""


class ChildTraceback(Exception):
    """Where in the child an error was raised."""


class Supervisor:
    """`timeout` is the caller's limit for one call."""

    def __init__(self, check: Callable[[Runner], KernelReport], timeout: float | None) -> None:
        self._check, self._timeout = check, timeout
        self._journal = Journal(threads=torch.get_num_threads())
        self._longest = 0.0
        self._has_hung = False
        self._unconfirmed: dict[Position, Crash] = {}
        self._notes: list[str] = []

    def run(self) -> KernelReport:
        """Raises what the example raises, or `Unfit`."""
        allocator.bindings()
        report = None
        while report is None:
            if not children.stop_thread_pool():
                self._keep_to_one_thread("this OpenMP's threads do not survive a fork")
            report = self._follow_child()
        for position, crash in self._unconfirmed.items():
            if crash.verb != "hangs":
                report.failures.append(_passing_crash(position, crash))
        report.notes += self._notes
        return report

    def _follow_child(self) -> KernelReport | None:
        """The report, or None if the child died first."""
        try:
            child = children.Child(self._live)
        except OSError as error:
            raise Unfit(f"no child process can be made ({error})") from None
        passes: list[Position] = []
        started: float | None = None  # When the pass began, while one runs.
        crash, imported = None, set()
        try:
            while crash is None:
                limit = _OWN_LIMIT if started is None else self._limit(passes[-1])
                match child.receive(limit):
                    case "start", position:
                        passes.append(position)
                        started = time.monotonic()
                    case "end", modules:
                        self._longest = max(self._longest, time.monotonic() - (started or 0))
                        self._journal.is_timed, started = True, None
                        imported.update(modules)
                    case "step", name, result:
                        self._journal.steps[name] = result
                    case "crash", reported:
                        crash = reported
                    case children.SILENT:
                        crash = Crash("hangs", f"it is still running after {limit:.3g} seconds")
                    case children.ENDED:
                        break
                    case "error", pickled, text:
                        raise _error_from(pickled, text)
                    case "report", KernelReport() as report:
                        return report
        finally:
            out, err = child.end()
            print(out, end="")
            print(err, end="", file=sys.stderr)
            for name in imported:
                importlib.import_module(name)
        crash = crash or crashes.from_status(child.status or 0, _last_words(err))
        if crash.verb == "hangs" and self._waits_for_a_thread(child, limit):
            raise Unfit("in a child process it waits, perhaps for another of your threads")
        self._record(crash, passes)
        return None

    def _live(self, connection: Connection) -> None:
        children.die_with_parent()
        try:
            message: tuple[object, ...] = (
                "report",
                self._check(ChildRunner(connection, self._journal)),
            )
        except BaseException as error:
            message = "error", _pickled(error), traceback.format_exc()
        sys.stdout.flush()
        sys.stderr.flush()
        connection.send(message)

    def _record(self, crash: Crash, passes: list[Position]) -> None:
        """Blame the last pass, once it is sure that no earlier step has damaged the process."""
        if not passes:
            raise Unfit(f"a child process dies before it calls the kernel ({crash})")
        position = passes[-1]
        if crash.verb == "hangs":
            is_sure = self._has_hung or position in self._unconfirmed
            self._has_hung = is_sure
            # Our allocator needs the interpreter's lock, which a kernel may hold while its threads
            # allocate. If it hangs even in its first run, on one thread, it starts its own.
            if self._journal.is_timed:
                self._keep_to_one_thread("a run on several did not end in time")
            else:
                self._journal.guards_allocations = False
        else:
            is_first_step = all(each.step in (PLAIN_RUN, position.step) for each in passes)
            is_sure = bool(crash.fault or crash.wanted or is_first_step)
        if is_sure:
            self._journal.crashes[position] = crash
            self._journal.steps.pop(position.step, None)
            self._unconfirmed.pop(position, None)
        else:
            self._unconfirmed[position] = crash

    def _limit(self, position: Position) -> float:
        if self._timeout is not None:
            return self._timeout
        usual = _LEAST_LIMIT + _TIMES_THE_LONGEST * self._longest
        limit = usual if self._journal.is_timed else _FIRST_LIMIT
        return limit * _PATIENCE if position in self._unconfirmed else limit

    def _keep_to_one_thread(self, why: str) -> None:
        if self._journal.threads > 1:
            self._journal.threads = 1
            self._notes.append(f"the kernel ran on one thread, as {why}")

    def _waits_for_a_thread(self, child: children.Child, limit: float) -> bool:
        """A child has none of the caller's other threads, such as those of an executor."""
        is_idle = child.cpu_seconds < limit / 10
        is_first = not self._journal.is_timed and self._timeout is None
        return is_first and is_idle and threading.active_count() > 1


def _pickled(error: BaseException) -> bytes | None:
    try:
        return pickle.dumps(error)
    except Exception:
        return None


def _error_from(pickled: bytes | None, text: str) -> BaseException:
    """The error that the child raised. If it cannot be had, running in place will raise it."""
    last_line = text.strip().splitlines()[-1]
    try:
        error: BaseException = pickle.loads(pickled or b"")
    except Exception:
        return Unfit(f"in a child process it raises {last_line}")
    if isinstance(error, RuntimeError) and "fork" in str(error):  # As CUDA and autograd say.
        return Unfit(f"in a child process it raises {last_line}")
    error.__cause__ = ChildTraceback(f"\n{text}")
    return error


def _last_words(output: str) -> str:
    return "".join(output.strip().splitlines()[-1:]).strip()[:300]


def _passing_crash(position: Position, crash: Crash) -> Finding:
    headline = f"the kernel {crash.verb} now and then, or some run damages memory for a later one"
    lines = [f"it happened when trying {position.step}, and not again in a new process", crash]
    return Finding(None, CONTIGUOUS, indented(headline, lines), reason=headline)
