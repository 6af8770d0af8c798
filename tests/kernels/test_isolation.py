"""The check survives what the kernel does to its process, and leaves the caller as it was."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from layout.testing import check_kernel

pytestmark = pytest.mark.oracle
linux = pytest.mark.needs("linux")
both_ways = pytest.mark.parametrize("isolate", [True, False], ids=["in a child", "in place"])


@pytest.fixture
def x(torch):
    return torch.randn(4, 6)


@pytest.fixture
def impatient(monkeypatch):
    """A first call that is meant to end keeps its minute, since it may have much to load."""
    monkeypatch.setattr("layout.kernels.isolation.supervisor._LEAST_LIMIT", 1)
    monkeypatch.setattr("layout.kernels.isolation.supervisor._PATIENCE", 60)


@both_ways
def test_tensors_and_generators_are_left_as_they_were(torch, x, isolate):
    given, enclosed = torch.nn.BatchNorm1d(6), torch.nn.BatchNorm1d(6)
    leaf, array = torch.randn(6, requires_grad=True), np.ones(3)
    box = SimpleNamespace(total=torch.zeros(4, 6), last=None)
    given.register_buffer("cache", None)
    tensors = [x, leaf, box.total, *given.parameters(), *given.buffers()]
    tensors += [*enclosed.parameters(), *enclosed.buffers()]

    def state():
        held = [(t.tolist(), t.grad, t.data_ptr(), t._version) for t in tensors]
        held += [given.cache, box.last, array.tolist(), id(given.weight)]
        return held, torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]

    def kernel(module, x, leaf, box):
        array[:] += 1
        module.cache = box.last = box.total.add_(x) + 0
        enclosed(x.detach() + 0).sum().backward()
        noise = torch.rand(1) * random.random() * np.random.rand()
        return module(x.mul_(2)) * leaf * noise + box.total * array[0]

    before = state()
    report = check_kernel(kernel, (given, x, leaf, box), isolate=isolate)
    assert ("grad", "expanded") in report.tried
    assert state() == before


@both_ways
def test_a_lazy_module_stays_lazy(torch, x, isolate):
    module = torch.nn.LazyLinear(3)
    assert ("weight", "transposed") in check_kernel(module, (x,), isolate=isolate).tried
    assert (type(module), module.has_uninitialized_params()) == (torch.nn.LazyLinear, True)
    assert module(torch.ones(2, 5)).shape == (2, 3)


@both_ways
def test_a_cache_is_put_back_together_with_what_describes_it(torch, x, isolate):
    table, is_ready = None, False

    def kernel(x):
        nonlocal table, is_ready
        if not is_ready:
            table, is_ready = torch.ones(6), True
        return x * table

    check_kernel(kernel, (x,), isolate=isolate, allow_refusals=False)
    assert (table, is_ready) == (None, False)


def test_in_place_it_says_so(torch, x):
    report = check_kernel(torch.relu, (x,), isolate=False)
    assert report.notes[0].startswith("the kernel ran in place, in this process, as `isolate` is")
    assert "other state was not" in report.notes[1]
    assert "page end" not in {layout for _, layout in report.tried}


def test_in_place_what_cpp_allocates_is_junk(torch, x):
    seen = []
    check_kernel(lambda x: seen.append(torch.ops.aten.empty([99])), (x,), isolate=False)
    assert seen[0].isnan().all()


@linux
def test_in_place_a_crash_names_the_layout():
    script = """
import ctypes, resource, torch
from layout.testing import check_kernel
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
check_kernel(lambda x: x.is_contiguous() or ctypes.string_at(0), (torch.ones(2, 3),), isolate=False)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == -signal.SIGSEGV
    assert "trying 'transposed' on `x` (strides (1, 2))" in done.stderr


@linux
def test_torchs_own_crash_in_group_norm(torch, caught):
    error = caught(torch.nn.GroupNorm(1, 3), (torch.randn(2, 3, 6, 5),))
    (failure,) = error.failures
    assert (failure.argument, failure.layout) == (0, "channels last")
    assert failure.text.startswith("the backward pass crashes when `input` is channels-last")
    assert {("weight", "misaligned"), ("grad", "expanded")} <= set(error.report.tried)


@linux
@pytest.mark.parametrize(
    ("die", "text"),
    [
        (lambda: os._exit(0), "ends the process when `x` is transposed (strides (1, 4)): the exit"),
        (lambda: sys.exit(3), "ends the process when `x` is transposed (strides (1, 4)): it rai"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: ctypes.memset(8, 0, 1), "address 0x8"),
        (lambda: sys.modules["torch"].empty(1 << 50), "it asks for 4,194,304 GiB"),
    ],
    ids=["exit", "sys.exit", "kill", "null", "memory"],
)
def test_each_way_to_die_is_a_failure(x, caught, die, text):
    (failure,) = caught(lambda x: die() if x.stride() == (1, 4) else x + 1, (x,)).failures
    assert (failure.argument, failure.layout) == (0, "transposed")
    assert text in failure.text


@linux
def test_a_crash_that_an_earlier_layout_caused_is_not_blamed_on_a_later_one(x, caught):
    damaged = []

    def kernel(x):
        if damaged and x.storage_offset():
            os.abort()
        if x.stride() == (1, 4):
            damaged.append(True)
        return x + 1

    (failure,) = caught(kernel, (x,)).failures
    assert failure.argument is None
    assert "or some run damages memory for a later one" in failure.text


@linux
def test_a_reference_that_crashes_is_not_the_kernels_fault(torch, x):
    with pytest.raises(RuntimeError, match="the reference cannot be run: it aborts"):
        check_kernel(torch.relu, (x,), reference=lambda x: os.abort())


@linux
def test_the_examples_own_error_and_output_reach_the_caller(x, capsys):
    class Local(Exception):
        pass

    def kernel(x, error):
        print("about to raise")
        raise error("no")

    with pytest.raises(TimeoutError, match="no") as raised:
        check_kernel(kernel, (x, TimeoutError))
    assert 'raise error("no")' in str(raised.value.__cause__)
    assert capsys.readouterr().out == "about to raise\n"
    with pytest.raises(Local):
        check_kernel(kernel, (x, Local))


@linux
def test_the_kernel_has_the_callers_threads_although_they_have_run(torch, x):
    torch.set_num_threads(2)
    torch.ones(1 << 17).exp()

    def kernel(x):
        return x + torch.ones(1 << 17).exp()[0] * torch.get_num_threads()

    only = ["transposed", "row gaps", "sliced", "expanded", "smaller shapes"]
    report = check_kernel(kernel, (x,), reference=lambda x: x + 2 * torch.e, skip=only)
    assert (report.notes, torch.get_num_threads()) == ([], 2)


@linux
@pytest.mark.parametrize(
    ("name", "note"),
    [("allocate_in_parallel", "ran on one thread"), ("allocate_in_a_thread", "is not guarded")],
)
def test_threads_that_allocate_under_the_interpreters_lock(
    torch, x, cpp_library, impatient, monkeypatch, name, note
):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    if name == "allocate_in_a_thread":  # It hangs in its first call.
        monkeypatch.setattr("layout.kernels.isolation.supervisor._FIRST_LIMIT", 1)
    torch.set_num_threads(2)
    allocate = getattr(ctypes.PyDLL(cpp_library), name)
    allocate.restype = None
    assert note in str(check_kernel(lambda x: allocate() or x + 1, (x,)))


@linux
def test_a_kernel_that_needs_another_thread_runs_in_place(x, impatient, monkeypatch):
    monkeypatch.setattr("layout.kernels.isolation.supervisor._FIRST_LIMIT", 3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        report = check_kernel(lambda x: pool.submit(x.exp).result(), (x,))
    assert "perhaps for another of your threads" in report.notes[0]


@linux
def test_ctrl_c_leaves_no_child(x, tmp_path):
    def kernel(x):
        (tmp_path / "pid").write_text(str(os.getpid()))
        os.kill(os.getppid(), signal.SIGUSR1)
        time.sleep(60)

    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            check_kernel(kernel, (x,))
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()
