import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tools.fuzzing.cores import PAGE, File, Load, MadeUpProcess, core_bytes

PYTHON = os.environ.get("C10_TARGET_PYTHON", sys.executable)
"""Set this to scan the processes of another torch install."""


@pytest.fixture
def process(tmp_path):
    return MadeUpProcess(tmp_path)


@pytest.fixture
def dump(process, tmp_path):
    """Write the made-up process's core, and give its path."""

    def write(data=None):
        path = tmp_path / "core"
        path.write_bytes(process.core() if data is None else data)
        return path

    return write


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """A real torch process, what it says that it holds, and two cores of it."""
    folder = tmp_path_factory.mktemp("real")
    command = [PYTHON, Path(__file__).with_name("child.py"), folder / "values.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            report = json.loads(child.stdout.readline())
            gcore(child.pid, folder / "gcore")
            (folder / "kernel").write_bytes(dump_as_the_kernel_does(child.pid))
            values = dict(np.load(folder / "values.npz"))
            cores = {name: folder / name for name in ("gcore", "kernel")}
            yield SimpleNamespace(child=child, values=values, **cores, **report)
        finally:
            child.kill()
            for name in ("gcore", "kernel"):
                (folder / name).unlink(missing_ok=True)


class Job:
    """training.py. Calling this calls one of its functions."""

    def __init__(self, child, folder):
        self.child, self.pid, self.folder = child, child.pid, folder

    def __call__(self, *call):
        print(json.dumps(call), file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())

    def target(self, kind):
        """The arguments with which `scan` and `read` see the job as it is now."""
        if kind == "pid":
            return {"pid": self.pid}
        gcore(self.pid, self.folder / "core")
        return {"core": self.folder / "core"}


@pytest.fixture(scope="session")
def started_job(tmp_path_factory):
    command = [PYTHON, Path(__file__).with_name("training.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        job = Job(child, tmp_path_factory.mktemp("job"))
        yield job
        child.kill()
    (job.folder / "core").unlink(missing_ok=True)


@pytest.fixture
def job(started_job):
    """A small transformer that has taken a step with AdamW, and keeps nothing else."""
    started_job("reset")
    return started_job


def gcore(pid, path):
    """This is what the gcore script runs, but for the time that it spends on symbols."""
    gdb = ["gdb", "-batch", "-nx", "-readnever", "-iex", "set auto-solib-add off"]
    subprocess.run([*gdb, "-p", str(pid), "-ex", f"gcore {path}"], check=True, capture_output=True)


def dump_as_the_kernel_does(pid):
    """Whether the kernel writes a core depends on the machine, so follow its rules in core(5)."""
    loads, files = [], []
    pattern = r"^(\w+)-(\w+) (\S+) (\w+) \S+ \d+ *(.*)\n(?:.*\n)*?Anonymous: +(\d+)"
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, access, offset, path, written in re.findall(pattern, smaps, re.MULTILINE):
            start, end, offset = int(start, 16), int(end, 16), int(offset, 16)
            if path.startswith("/"):
                files.append(File(start, end, offset, path))
            size = end - start if int(written) or (access[3] == "s" and "(deleted)" in path) else 0
            if not size and not offset and path.startswith("/") and access[0] == "r":
                size = PAGE if os.pread(memory.fileno(), 4, start) == b"\x7fELF" else 0
            data = os.pread(memory.fileno(), size, start) if size else b""
            flags = sum(
                bit for bit, letter in zip((4, 2, 1), access, strict=False) if letter != "-"
            )
            loads.append(Load(start, end - start, flags, data))
    return core_bytes(loads, files)
