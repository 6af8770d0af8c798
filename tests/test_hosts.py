"""What the package does about the host that it finds itself on."""

import subprocess
import sys

import pytest

import layout


@pytest.mark.parametrize("arguments", ["show 2,3", "struct TensorImpl", "lesson resize"])
def test_a_32_bit_python_is_refused(arguments):
    script = "import sys; from layout.cli import main; sys.maxsize = 2**31 - 1; exit(main())"
    command = [sys.executable, "-c", script, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs a 64-bit Python" in done.stderr


@pytest.mark.parametrize("arguments", ["scan --pid 1", "scan --core core", "read 8 --core core"])
def test_scan_and_read_say_that_they_need_linux(cli, monkeypatch, arguments):
    if sys.platform == "linux":
        _ = layout.scan, layout.read  # Loaded first, as their libraries also ask for the platform.
        monkeypatch.setattr(sys, "platform", "darwin")
    status, _, err = cli(*arguments.split())
    assert status == 2
    assert "scan and read work only on Linux" in err


def test_aligned_and_plain_blocks_both_go_back_to_the_hosts_heap():
    """Microsoft's runtime ends the process if one kind is freed as the other."""
    with layout.Simulator("2.13") as sim:
        for size in range(1, 50):
            assert layout.inspect(sim.empty(size)).storage.data_ptr % 64 == 0
