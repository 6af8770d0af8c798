"""`c10-layout scan` of a large core, against a bare Python loop that reads the same file."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from layout.sources.status import size_in

_CHILD = """
import ctypes, sys, torch
nbytes, count = map(int, sys.argv[1:])
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))  # PR_SET_PTRACER_ANY, for gdb
with open("/proc/self/coredump_filter", "w") as file:
    file.write("0x3")  # With the ELF bit, gdb would dump the whole of libtorch's code.
columns = max(nbytes // count // 16, 8)
tensors = [torch.rand(4, columns - i % 8) for i in range(count)]
print("ready", flush=True)
sys.stdin.read()
"""

_READ_LOOP = """
import sys
with open(sys.argv[1], "rb") as file:
    while file.read(1 << 20):
        pass
"""

_SCAN = """
import sys
from layout.cli import main
status = main(["scan", "--core", *sys.argv[1:]])
# Unlike ru_maxrss, VmHWM owes nothing to the parent.
print(open("/proc/self/status").read(), file=sys.stderr)
sys.exit(status)
"""


class Times(NamedTuple):
    """What `measure` found: times in seconds, and the scan's peak memory in bytes."""

    text: float
    bare_read: float
    peak: int
    json: float


def measure(gigabytes: float = 2, tensors: int = 100_000, rounds: int = 5) -> Times:
    """Time whole processes, with the core in the page cache. Each time is the best of `rounds`.

    The tensors' data fills `gigabytes`; the rest of the process makes the core a little larger.
    """
    with TemporaryDirectory() as folder:
        core = Path(folder, "core")
        _dump(core, int(gigabytes * 10**9), tensors)
        commands = (_SCAN, core), (_READ_LOOP, core), (_SCAN, core, "--json")
        runs = [[_run(*command) for command in commands] for _ in range(rounds)]
        command = [sys.executable, "-m", "layout", "scan", "--core", core]
        report = subprocess.check_output(command, text=True)
    if f"\n{tensors:,} tensors over {tensors:,} storages" not in report:
        raise AssertionError(f"the scan did not find {tensors:,} tensors:\n{report}")
    peak = max(size_in(status, "VmHWM") or 0 for _, status in runs[-1])
    text, bare_read, as_json = (
        min(seconds for seconds, _ in each) for each in zip(*runs, strict=True)
    )
    return Times(text, bare_read, peak, as_json)


def _dump(core: Path, nbytes: int, count: int) -> None:
    command = [sys.executable, "-c", _CHILD, str(nbytes), str(count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        child.stdout.readline()
        gdb = ["gdb", "-batch", "-nx", "-readnever", "-iex", "set auto-solib-add off"]
        gdb += ["-p", str(child.pid), "-ex", f"gcore {core}"]
        subprocess.run(gdb, check=True, capture_output=True)
    os.sync()  # So that writing it back does not compete with the runs.


def _run(script: str, *arguments: object) -> tuple[float, str]:
    command, start = [sys.executable, "-c", script, *map(str, arguments)], perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return perf_counter() - start, done.stderr.decode()
