"""Reading this process, and a child of it."""

import ctypes
import errno
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import layout
from layout.sources.memory import ProcessMemory, ProcessUnreadable
from tests.sources import sandbox

BAD = (0, 8, 2**47, 2**63, 2**64 - 4)


on_linux = pytest.mark.needs("linux")


@pytest.fixture(
    params=[
        pytest.param((None, True), id="this process"),
        pytest.param((None, False), id="this process, without readv"),
        pytest.param((os.getpid, True), id="by its id", marks=on_linux),
        pytest.param((os.getpid, False), id="by its id, without readv", marks=on_linux),
    ]
)
def memory(request):
    """Without `process_vm_readv`, Linux reads this process just as macOS does."""
    pid, has_readv = request.param
    memory = ProcessMemory(pid and pid())
    memory._has_readv &= has_readv
    return memory


@pytest.fixture
def edge(tmp_path):
    """The address at which readable memory ends. Touching it would kill the process."""
    if sys.platform == "win32":
        allocate, free = ctypes.windll.kernel32.VirtualAlloc, ctypes.windll.kernel32.VirtualFree
        allocate.restype, granule = ctypes.c_void_p, mmap.ALLOCATIONGRANULARITY
        reserve_and_commit, read_write, release = 0x3000, 4, 0x8000
        start = allocate(ctypes.c_void_p(0x3210_0000_0000), granule, reserve_and_commit, read_write)
        ctypes.memset(start, ord("x"), granule)
        yield start + granule  # Nothing else is mapped anywhere near.
        free(ctypes.c_void_p(start), 0, release)
        return
    with (tmp_path / "file").open("w+b") as file:
        file.write(b"x" * 2 * mmap.PAGESIZE)
        file.flush()
        mapping = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)
        file.truncate(mmap.PAGESIZE)
        yield mapping.ctypes.data + mmap.PAGESIZE


def test_read(memory):
    data = np.arange(100, dtype=np.uint8)
    assert memory.read(data.ctypes.data + 3, 4) == bytes([3, 4, 5, 6])
    assert memory.read(0, 0) == b""


@pytest.mark.parametrize("address", [*BAD, -8, 2**70])
def test_a_bad_address_is_a_fault(memory, address):
    with pytest.raises(layout.MemoryFault, match="cannot read 8 bytes") as caught:
        memory.read(address, 8)
    assert caught.value.address == address


def test_part_of_a_record_is_none_of_it(memory, edge):
    assert memory.read(edge - 4, 4) == b"xxxx"
    with pytest.raises(layout.MemoryFault):
        memory.read(edge - 4, 8)
    rows, readable = memory.gather(np.array([edge - 8, edge - 4, edge - 9], np.uint64), 8)
    assert readable.tolist() == [True, False, True]
    assert rows.tobytes() == b"x" * 8 + bytes(8) + b"x" * 8


def test_gather_goes_on_past_bad_rows_and_across_batches(memory):
    data = np.arange(1, 3501, dtype=np.uint64)
    addresses = np.uint64(data.ctypes.data) + 8 * (data - 1)
    spoiled = [0, 1023, 1024, 1025, 3499]
    addresses[spoiled] = BAD
    rows, readable = memory.gather(addresses, 8)
    data[spoiled] = 0
    assert np.flatnonzero(~readable).tolist() == spoiled
    assert np.array_equal(rows.view(np.uint64)[:, 0], data)


def test_gather_of_nothing(memory):
    assert memory.gather(np.array([], np.uint64), 8)[0].shape == (0, 8)
    assert memory.gather(np.array([8], np.uint64), 0)[0].shape == (1, 0)


def test_more_than_a_pipe_holds(memory):
    data = np.arange(300_000, dtype=np.uint64)
    assert memory.read(data.ctypes.data, data.nbytes) == data.tobytes()


@on_linux
@pytest.mark.parametrize("has_readv", [True, False])
def test_a_child_until_it_ends(has_readv):
    script = (
        "import array; a = array.array('B', b'child'); print(a.buffer_info()[0], flush=1); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", script], **pipes) as child:
        memory, address = ProcessMemory(child.pid), int(child.stdout.readline())
        memory._has_readv = has_readv
        assert memory.read(address, 5) == b"child"
        child.communicate(b"\n")
    with pytest.raises(ProcessUnreadable, match=f"process {child.pid}") as caught:
        memory.read(address, 5)
    assert caught.value.errno == errno.ESRCH


@on_linux
@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
def test_in_a_sandbox_that_denies_readv(code):
    script = """
import os, numpy as np
from layout.sources.memory import ProcessMemory, ProcessUnreadable
data = np.arange(4, dtype=np.uint8)
addresses = np.array([data.ctypes.data + 2, 8, data.ctypes.data], np.uint64)
for pid in (None, os.getpid()):
    memory = ProcessMemory(pid)
    print(memory.read(data.ctypes.data, 4), memory._has_readv)
    print(*(column.tolist() for column in ProcessMemory(pid).gather(addresses, 2)))
try:
    ProcessMemory(2**22 + 1).read(4096, 1)
except ProcessUnreadable as error:
    print(error.errno)
"""
    lines = [r"b'\x00\x01\x02\x03' False", "[[2, 3], [0, 0], [0, 1]] [True, False, True]"]
    assert sandbox.python(code, "-c", script).splitlines() == [*lines, *lines, str(errno.ESRCH)]


@pytest.mark.parametrize(("platform", "host"), [("darwin", "macOS"), ("win32", "Windows")])
def test_another_process_is_refused_off_linux(monkeypatch, platform, host):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(layout.LayoutError, match=f"only on Linux, not on {host}"):
        ProcessMemory(os.getpid())
