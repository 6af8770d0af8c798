"""Trace each simulator that a script makes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from layout import hooks
from layout.abi import Release
from layout.memory.events import Call, Event, Trace

_SIMULATOR = "layout.api.simulator"
"""Simulator's module. It is not imported, so a script on real torch need not wait for the model."""


def used_simulators(namespace: Mapping[str, Any], mentioned: Iterable[str]) -> list[Any]:
    """The open simulators in `namespace` that the `mentioned` variables are, or belong to."""
    values = (namespace.get(name) for name in mentioned)
    ours = (each for each in values if type(each).__module__.startswith("layout."))
    machines = {getattr(each, "machine", None) for each in ours}
    found = {
        each.machine: each for each in namespace.values() if type(each).__module__ == _SIMULATOR
    }
    return [sim for machine, sim in found.items() if machine in machines and not machine.closed]


@dataclass
class _Traced:
    """A simulator that is being traced, and how much of its trace has been read."""

    machine: Any
    tracer: Any
    trace: Trace
    thread: int = field(default_factory=threading.get_ident)
    """The thread that used the simulator last. No other may touch it."""
    events: int = 0
    calls: int = 0
    """How many of the trace's events and calls have been handed on."""


class Simulators:
    def __init__(self) -> None:
        self._traced: list[_Traced] = []

    @property
    def release(self) -> Release | None:
        """The release of the first simulator, if the script made any."""
        return self._traced[0].trace.release if self._traced else None

    def __bool__(self) -> bool:
        return bool(self._traced)

    @property
    def are_in_call(self) -> bool:
        """Whether a public call is running the script's code, as it does a generator's."""
        return any(each.machine.in_call for each in self._ours())

    @contextlib.contextmanager
    def traced(
        self, release: Release, before_call: Callable[[], None], older: Iterable[Any]
    ) -> Iterator[list[Trace]]:
        """Trace every simulator that is made during a `with` block, and the `older` ones too.

        Meanwhile, a simulator that names no release gets `release`. The block is given the traces
        of the `older` simulators, which a notebook's earlier cells made.
        """

        def follow(sim: Any) -> None:
            def announce() -> None:
                each.thread = threading.get_ident()
                before_call()

            trace = stack.enter_context(sim.trace())
            each = _Traced(sim.machine, sim.machine.heap.observer, trace)
            each.tracer.before_call = announce
            stack.callback(setattr, each.tracer, "before_call", lambda: None)
            self._traced.append(each)

        with contextlib.ExitStack() as stack:
            stack.callback(setattr, hooks, "default_release", hooks.default_release)
            hooks.default_release = release
            hooks.on_new_simulator.append(follow)
            stack.callback(hooks.on_new_simulator.remove, follow)
            for sim in older:
                follow(sim)
            yield [each.trace for each in self._traced]

    def settle(self) -> None:
        """Find what was written through `.raw`, and destroy what Python has dropped."""
        for each in self._ours():
            each.tracer.flush()
            if not each.machine.closed:
                each.machine.drain()

    def news(self) -> Iterator[tuple[Trace, Call | None, list[Event]]]:
        """Yield each call since this was last asked, with its trace and its events."""
        alive = {thread.ident for thread in threading.enumerate()} if self._traced else set()
        for each in self._traced:
            if each.thread == threading.get_ident() or each.thread not in alive:
                trace, start = each.trace, (each.events, each.calls)
                each.events, each.calls = len(trace), len(trace.calls)
                yield from ((trace, *call) for call in calls_of(trace, *start))

    def _ours(self) -> Iterator[_Traced]:
        return (each for each in self._traced if each.thread == threading.get_ident())


def calls_of(
    trace: Trace, event: int = 0, call: int = 0
) -> Iterator[tuple[Call | None, list[Event]]]:
    """Split a trace into its calls, each with its events, starting at these two indices.

    Writes that were made between calls come with None for their call.
    """
    for each in trace.calls[call:]:
        if event < each.start:
            yield None, trace[event : each.start]
        yield each, trace[each.start : each.stop]
        event = each.stop
    if event < len(trace):
        yield None, trace[event:]
