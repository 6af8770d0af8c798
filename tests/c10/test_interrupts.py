"""Ctrl-C, wherever it lands, leaves a sound simulator."""

import signal
import sys
import threading

import pytest

import layout
from layout.memory import interrupts


@pytest.fixture(autouse=True)
def _as_in_a_terminal():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupted_at(nth, work):
    """Run `work`, and send SIGINT as it reaches its nth line. False if it has fewer lines."""
    lines = 0

    def count(frame, event, arg):
        nonlocal lines
        lines += event == "line"
        if lines == nth and event == "line":
            signal.raise_signal(signal.SIGINT)
        return count

    previous = sys.gettrace()
    try:
        sys.settrace(count)
        try:
            work()
        finally:
            sys.settrace(previous)
    except KeyboardInterrupt:
        return True
    assert lines < nth, "the interrupt was lost"
    return False


WORK = {
    "a view, and its collection": lambda sim, t: (t.transpose(0, 6).dim(), sim.heap.blocks),
    "a new tensor, destroyed": lambda sim, t: sim.empty([2] * 6).destroy(),
    "a promoted integer": lambda sim, t: -sim.sym_int(-(2**63) + 1),
    "closing": lambda sim, t: sim.close(),
}


@pytest.mark.parametrize("name", WORK)
def test_an_interrupt_at_any_line_leaves_no_damage(name):
    handler, nth, was_interrupted = signal.getsignal(signal.SIGINT), 0, True
    while was_interrupted:
        nth += 1 if nth < 60 else 13
        with layout.Simulator("2.13") as sim:  # Closing raises on a leak or a double free.
            t = sim.empty([1] * 7)
            was_interrupted = interrupted_at(nth, lambda: WORK[name](sim, t))  # noqa: B023
            if name != "closing":
                assert len(sim.heap.blocks) == 5
                assert (t.use_count(), t.storage().use_count()) == (1, 2)
        assert signal.getsignal(signal.SIGINT) is handler
    assert nth > 100


def test_a_second_interrupt_stops_a_call_that_is_stuck(sim, monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE", 0.01)
    reached = []

    def sizes():
        signal.raise_signal(signal.SIGINT)
        reached.append("after one")
        threading.Event().wait(0.05)
        signal.raise_signal(signal.SIGINT)
        reached.append("after two")
        yield 1

    with pytest.raises(KeyboardInterrupt):
        sim.empty(sizes())
    assert reached == ["after one"]


def test_a_handler_of_the_users_runs_once_the_call_is_over(sim):
    seen = []

    def sizes():
        signal.raise_signal(signal.SIGTERM)
        yield 3

    before = signal.signal(signal.SIGTERM, lambda *_: seen.append(len(sim.heap.blocks)))
    try:
        kept = sim.empty(sizes())
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (seen, kept.sizes()) == ([4], (3,))
