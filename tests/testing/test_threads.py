"""Simulators in different threads are independent. One that is shared needs a lock."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import layout
from layout.testing import audited_simulator

THREADS = 4


@pytest.fixture(autouse=True)
def _switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def in_threads(work):
    """The result of `work(n)` from each thread. They all start together."""
    start = threading.Barrier(THREADS)

    def run(n):
        start.wait()
        return work(n)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def history(n):
    """All that one simulator can observe: its events, failures, guards and values."""
    with audited_simulator(("2.13", "2.1")[n % 2]) as sim, sim.trace() as events:
        values = []
        for step in range(2):
            tensor = sim.tensor([[n, step], [step, n + 1]]).view(1, 1, 1, 1, 2, 2)
            values.append(tensor.transpose(4, 5).contiguous().numpy().tolist())
            sim.heap.fail_nth(n + 1)
            with pytest.raises(layout.CheckError):
                sim.empty((2, 3))
            assert sim.symbol(f"s{step}", n + 2) * 2 == 2 * n + 4
        calls = [(e.op, e.nbytes, e.field, e.block and e.block.serial) for e in events]
        return values, sim.guards, [call for call in calls if call[0] != "write"]


def test_each_thread_sees_what_it_would_have_seen_alone():
    assert in_threads(history) == [history(n) for n in range(THREADS)]


def test_threads_may_race_to_load_a_release():
    script = f"""
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import layout
sys.setswitchinterval(1e-5)
start = threading.Barrier({THREADS})
def work(n):
    start.wait()
    with layout.Simulator("2.13") as sim:
        tensor = sim.empty((n + 1, 1, 1, 1, 1, 3))
        shape = sim.release.ffi.addressof(tensor.raw, "sizes_and_strides_")
        return shape.size_, layout.inspect(tensor[0]).numel
print(list(ThreadPoolExecutor({THREADS}).map(work, range({THREADS}))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", f"{[(6, 3)] * THREADS}\n")


def test_a_shared_simulator_works_under_a_lock_and_handles_drop_anywhere(c10_sim):
    lock, base = threading.Lock(), c10_sim.tensor([0] * THREADS)

    def work(n):
        for _ in range(50):
            with lock:
                view = base[n : n + 1]
                array = view.numpy()
            del view  # Outside the lock: collection only queues the destructor.
            array += n

    in_threads(work)
    assert base.numpy().tolist() == [50 * n for n in range(THREADS)]
    assert base.storage().use_count() == 2
