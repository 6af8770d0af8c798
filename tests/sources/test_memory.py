"""Reading this process, and a child of it."""

import errno
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import layout
from layout.sources.memory import ProcessMemory, ProcessUnreadable

BAD = (0, 8, 2**47, 2**63, 2**64 - 4)


@pytest.fixture(params=[None, os.getpid], ids=["this process", "by its id"])
def memory(request):
    return ProcessMemory(request.param and request.param())


@pytest.fixture
def edge(tmp_path):
    """The address at which a mapping runs off the end of its file: touching it is a SIGBUS."""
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


def test_a_child_until_it_ends():
    script = (
        "import array; a = array.array('B', b'child'); print(a.buffer_info()[0], flush=1); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", script], **pipes) as child:
        memory, address = ProcessMemory(child.pid), int(child.stdout.readline())
        assert memory.read(address, 5) == b"child"
        child.communicate(b"\n")
    with pytest.raises(ProcessUnreadable, match=f"process {child.pid}") as caught:
        memory.read(address, 5)
    assert caught.value.errno == errno.ESRCH


def test_another_platform_is_refused(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(layout.LayoutError, match=r"not on aarch64 linux\. Simulated objects"):
        ProcessMemory()
