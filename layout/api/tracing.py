"""Open a trace on a simulator's heap."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from layout.api.simulated import source_of
from layout.c10.machine import Machine
from layout.errors import MemoryFault
from layout.memory.events import Trace
from layout.memory.tracer import Tracer


@contextlib.contextmanager
def tracing(machine: Machine) -> Iterator[Trace]:
    """Record the events of a simulator's heap during a `with` block.

    Traces may nest. The heap has an observer only while one is open.
    """
    if machine.closed:
        raise MemoryFault("this simulator is closed")
    machine.drain()
    heap = machine.heap
    tracer = heap.observer
    if not isinstance(tracer, Tracer):
        tracer = heap.observer = Tracer(heap, machine.release, source_of(machine).describe)
    trace = tracer.open()
    try:
        yield trace
    finally:
        tracer.close(trace)
        if not tracer.traces:
            heap.observer = None
