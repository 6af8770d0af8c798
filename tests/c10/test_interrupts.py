"""Ctrl-C, wherever it lands, leaves a sound simulator."""

import faulthandler
import signal
import socket
import sys
import threading

import pytest

import layout
from layout.memory import interrupts
from layout.verify import children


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


@pytest.fixture
def terminations():
    """A list that grows whenever Python's handler for SIGTERM runs."""
    seen = []
    before = signal.signal(signal.SIGTERM, lambda *_: seen.append("handled"))
    yield seen
    signal.signal(signal.SIGTERM, before)


def sizes_and_a_signal(seen):
    signal.raise_signal(signal.SIGTERM)
    seen.append("went on")
    yield 3


@pytest.mark.needs("posix")
def test_faulthandler_works_during_a_call_and_after_it(sim, terminations, tmp_path):
    sim.empty(1)  # It is registered between two calls.
    with (tmp_path / "dumps").open("w") as file:
        faulthandler.register(signal.SIGTERM, file, all_threads=False, chain=True)
        try:
            sim.empty(sizes_and_a_signal(terminations))
            signal.raise_signal(signal.SIGTERM)
        finally:
            faulthandler.unregister(signal.SIGTERM)
    assert terminations == ["went on", "handled", "handled"]
    assert (tmp_path / "dumps").read_text().count("most recent call first") == 2


@pytest.mark.needs("posix")
def test_an_interrupt_at_any_line_leaves_faulthandler_in_place(sim, tmp_path):
    nth, was_interrupted = 0, True
    shape = sim.sizes_and_strides()
    with (tmp_path / "dumps").open("w") as file:
        faulthandler.register(signal.SIGINT, file, all_threads=False, chain=True)
        try:
            action = interrupts._action_of(signal.SIGINT)[0]
            while was_interrupted:
                nth += 1
                was_interrupted = interrupted_at(nth, lambda: shape.resize(2))
                assert interrupts._action_of(signal.SIGINT)[0] == action
        finally:
            faulthandler.unregister(signal.SIGINT)
    assert nth > 40


@pytest.mark.needs("posix")
def test_the_flag_that_restarts_system_calls_is_kept(sim, terminations):
    """asyncio sets it for each of its handlers."""
    sim.empty(1)
    plain = interrupts._action_of(signal.SIGTERM)[interrupts._FLAGS]
    signal.siginterrupt(signal.SIGTERM, False)
    restarting = interrupts._action_of(signal.SIGTERM)[interrupts._FLAGS]
    sim.empty(1)
    assert interrupts._action_of(signal.SIGTERM)[interrupts._FLAGS] == restarting != plain


def test_an_event_loop_hears_of_a_signal_once(sim, terminations):
    outlet, inlet = socket.socketpair()
    with outlet, inlet:
        inlet.setblocking(False)
        before = signal.set_wakeup_fd(inlet.fileno())
        try:
            sim.empty(sizes_and_a_signal(terminations))
        finally:
            signal.set_wakeup_fd(before)
        assert list(outlet.recv(8)) == [signal.SIGTERM]


def test_a_handler_that_is_set_during_a_call_stays(sim, terminations):
    def sizes():
        signal.signal(signal.SIGTERM, print)
        yield 3

    sim.empty(sizes())
    assert signal.getsignal(signal.SIGTERM) is print


def test_every_waiting_handler_runs_though_one_raises(sim, terminations):
    def sizes():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)
        yield 3

    with pytest.raises(KeyboardInterrupt):
        sim.empty(sizes())
    assert terminations == ["handled"]


@pytest.mark.needs("posix")
def test_faulthandler_outlasts_the_handler_that_verify_sets(tmp_path):
    with (tmp_path / "dumps").open("w") as file:
        faulthandler.register(signal.SIGINT, file, all_threads=False, chain=True)
        try:
            with children.interruptible():
                pass
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
        finally:
            faulthandler.unregister(signal.SIGINT)
    assert "most recent call first" in (tmp_path / "dumps").read_text()
