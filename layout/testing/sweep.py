"""Fail each allocation of a function in turn, as SQLite tests itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from layout import abi
from layout.abi import Release, ReleaseLike
from layout.api.simulator import Simulator
from layout.errors import MemoryFault
from layout.kernels.report import indented
from layout.memory.events import Event
from layout.testing.audit import AuditedSimulator, Problem
from layout.testing.calls import ALLOCATIONS
from layout.wording import counted


@dataclass(frozen=True)
class Run:
    """One run of the function."""

    nth: int
    """Which allocation failed, counting from 1; or 0, in the run where none did."""
    allocation: Event | None
    """That allocation, as it went when it succeeded."""
    error: Exception | None
    """What the function raised."""
    problems: tuple[str, ...]

    def __str__(self) -> str:
        event, headline = self.allocation, "with no allocation failing:"
        if event:
            headline = (
                f"with allocation {self.nth} failing, the {event.op} of {event.nbytes} bytes "
                f"at {event.file}:{event.line}:"
            )
        return indented(headline, self.problems or ["no problem"])


@dataclass(frozen=True, repr=False)
class Sweep:
    """What `sweep_allocations` found. `runs[n]` is the run in which the nth allocation failed."""

    release: Release
    runs: tuple[Run, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        """The leaks, broken objects and faults of all the runs."""
        return tuple(problem for run in self.runs for problem in run.problems)

    def assert_clean(self) -> None:
        __tracebackhide__ = True
        if self.problems:
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        headline = (
            f"{counted(len(self.runs) - 1, 'allocation')} failed in turn on torch {self.release}: "
            f"{counted(len(self.problems), 'problem')}"
        )
        return indented(headline, (run for run in self.runs if run.problems))


def sweep_allocations(
    function: Callable[[Simulator], object], release: ReleaseLike = None
) -> Sweep:
    """Run `function(sim)` as it is, and then once for each of its allocations, with that failing.

    Every run has a new simulator, so the function should do the same thing each time. It may answer
    a failure with any exception but MemoryFault and AssertionError, which count as problems.
    """
    release = abi.release(release)
    sim = AuditedSimulator(release)
    try:
        with sim.trace() as events:
            function(sim)
    finally:
        problems = sim.machine.finish()
    runs = [Run(0, None, None, tuple(map(str, problems)))]
    for nth, allocation in enumerate((e for e in events if e.op in ALLOCATIONS), 1):
        runs.append(_run(function, release, nth, allocation))
    return Sweep(release, tuple(runs))


def _run(
    function: Callable[[Simulator], object], release: Release, nth: int, allocation: Event
) -> Run:
    sim, error = AuditedSimulator(release), None
    sim.heap.fail_nth(nth)
    try:
        function(sim)
    except Exception as raised:
        error = raised
    finally:
        problems = sim.machine.finish()
    if sim.heap.allocations < nth:
        raise ValueError(
            f"the function made {counted(sim.heap.allocations, 'allocation')} this time, and more "
            "before; a sweep needs one that does the same thing each time"
        ) from error
    if isinstance(error, MemoryFault | AssertionError):
        problems.insert(0, Problem(f"{type(error).__name__}: {error}"))
    return Run(nth, allocation, error, tuple(map(str, problems)))
