"""Where the kernel is called: in the caller's own process, or in a child that reports its progress.

A check is a series of named steps, each of which makes some calls. When a child dies, the next one
starts the check afresh with a `Journal`: it skips the steps that are done, and a call that is
known to crash raises `Crash` without being made.
"""

from __future__ import annotations

import faulthandler
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, TypeVar

import torch

from layout.kernels.isolation import children, crashes
from layout.kernels.isolation.allocator import GuardedAllocator, Overrun, Policy, UnknownAllocator
from layout.kernels.isolation.crashes import Crash
from layout.wording import rounded_bytes

__tracebackhide__ = True

_T = TypeVar("_T")

PLAIN_RUN = "the plain run"

# These take seconds to import, so what one child has needed, the parent imports for the next.
SLOW_MODULES = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo")


class Position(NamedTuple):
    """One forward or backward pass of a check."""

    step: str
    number: int


@dataclass
class Journal:
    steps: dict[str, tuple[Any, int]] = field(default_factory=dict)  # Result, and count of calls.
    crashes: dict[Position, Crash] = field(default_factory=dict)
    threads: int = 1
    guards_allocations: bool = True
    is_timed: bool = False  # Whether some call has ended, so that the parent can tell a hang.


class Runner:
    """Calls the kernel in this process."""

    is_isolated = False
    allocator: GuardedAllocator | None = None
    has_large_tensors = False  # Filling and comparing them is worth the kernel's threads.

    def __init__(self) -> None:
        self.calls = 0
        self._step = PLAIN_RUN

    def warm_up(self, run: Callable[[], object]) -> None:
        """Make a first run, if this runner needs one."""

    def step(self, name: str, work: Callable[[], _T]) -> _T:
        """Do one part of the check, whose result can be pickled."""
        self._step = name
        return work()

    def attempt(self, function: Callable[[], _T], policy: Policy | None) -> _T:
        """Make one forward or backward pass. Should that crash, the traceback names the step."""
        code = _call.__code__.replace(co_name=f"check_kernel, trying {self._step}")
        with _showing_crashes():
            result: _T = FunctionType(code, globals())(function)
        return result

    def overruns(self) -> list[Overrun]:
        return self.allocator.overruns() if self.allocator else []


class ChildRunner(Runner):
    """Calls the kernel in a child, and tells the parent of each call before and after it."""

    is_isolated = True

    def __init__(self, connection: Connection, journal: Journal) -> None:
        super().__init__()
        self._connection, self._journal, self._passes = connection, journal, 0
        self._missing = [name for name in SLOW_MODULES if name not in sys.modules]
        self._threads = journal.threads
        if journal.threads == 1:
            torch.set_num_threads(1)
        else:
            children.set_threads(1)
        crashes.on_fault(self._die)
        with suppress(UnknownAllocator):
            if journal.guards_allocations:
                self.allocator = GuardedAllocator(self._abandon)

    def warm_up(self, run: Callable[[], object]) -> None:
        """Time the kernel on one thread, where it cannot deadlock with our allocator.

        That needs the interpreter's lock, which a kernel may hold while its threads allocate.
        """
        if self._journal.threads > 1 and not self._journal.is_timed:
            before = self.calls, self._passes, self._threads
            self._threads = 1
            run()
            # A crash here stands for one in the next run.
            self.calls, self._passes, self._threads = before

    def step(self, name: str, work: Callable[[], _T]) -> _T:
        result: _T
        if name in self._journal.steps:
            result, calls = self._journal.steps[name]
            self.calls += calls
            return result
        self._step, self._passes, before = name, 0, self.calls
        result = work()
        self._connection.send(("step", name, (result, self.calls - before)))
        return result

    def attempt(self, function: Callable[[], _T], policy: Policy | None) -> _T:
        position = Position(self._step, self._passes)
        self._passes += 1
        if position in self._journal.crashes:
            raise self._journal.crashes[position]
        self._connection.send(("start", position))
        try:
            serving = self.allocator.serving(policy) if self.allocator and policy else nullcontext()
            with serving, _on_threads(self._threads, keeps=self.has_large_tensors):
                return function()
        finally:
            imported = [name for name in self._missing if name in sys.modules]
            self._connection.send(("end", imported))

    def _die(self, crash: Crash) -> NoReturn:
        try:
            self._connection.send(("crash", crash))
        finally:
            os._exit(1)

    def _abandon(self, nbytes: int) -> NoReturn:
        self._die(
            Crash("runs out of memory", f"it asks for {rounded_bytes(nbytes)}", wanted=nbytes)
        )


def _call(function: Callable[[], _T]) -> _T:
    return function()


@contextmanager
def _on_threads(count: int, keeps: bool) -> Iterator[None]:
    """Between calls, waking other threads for small tensors costs more than it saves."""
    if count == 1:
        yield
        return
    children.set_threads(count)
    try:
        yield
    finally:
        children.set_threads(count if keeps else 1)


@contextmanager
def _showing_crashes() -> Iterator[None]:
    if faulthandler.is_enabled():
        yield
        return
    faulthandler.enable(2)
    try:
        yield
    finally:
        faulthandler.disable()
