"""Run steps on the real library, in a child process: natively, under qemu or under Wine."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from layout.abi import Release, platforms
from layout.verify import children
from layout.verify.binary.observation import Call, Record
from layout.verify.binary.steps import Step, through_exports
from layout.verify.build import TorchBuild
from layout.verify.toolchain import ProbeError, compile_cpp

TIMEOUT = 30
"""Seconds that one episode may take."""
HANG = "a hang"

_HERE = Path(__file__).parent

Command = Sequence[object]


class CannotRun(ProbeError):
    """This machine lacks what it takes to run a build's library."""


def launcher(build: TorchBuild) -> list[str]:
    """What goes before a driver's name, so that this machine can run it."""
    platform, host = build.release.platform, platforms.host()
    if build.library is None:
        raise CannotRun(f"there is no lib/{build.release.runtime.library}")
    if through_exports(build.release):
        if platform == host:
            return [sys.executable]
        return _windows_python()
    if not platform.startswith("linux"):
        raise CannotRun(f"there is no driver for {build.library.name}")
    if build.include is None:
        raise CannotRun("there is no include/c10")
    if platform == host:
        return []
    processor = platform.removeprefix("linux-")
    if not shutil.which(f"qemu-{processor}"):
        raise CannotRun(f"needs {platform}, or qemu-{processor} (`apt install qemu-user`)")
    return [f"qemu-{processor}", "-L", f"/usr/{processor}-linux-gnu"]


def _windows_python() -> list[str]:
    chosen = os.environ.get("C10_WINDOWS_PYTHON", "").strip()
    if not chosen:
        raise CannotRun("needs Windows, or $C10_WINDOWS_PYTHON set to `wine /path/python.exe`")
    command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
    if not shutil.which(command[0]):
        raise CannotRun(f"$C10_WINDOWS_PYTHON names {command[0]!r}, which is not a program")
    return command


def linked(build: TorchBuild, source: Path, program: Path, *flags: str) -> Command:
    """Compile a program that uses the build's libc10, and give the command that runs it."""
    command = [*launcher(build), program]
    assert build.library
    search = ("-Xlinker", "-rpath", "-Xlinker", str(build.library.parent))
    # An old-style rpath outranks LD_LIBRARY_PATH, which may lead to another libc10.
    linking = (str(build.library), *search, "-Wl,--disable-new-dtags", "-ldl")
    compile_cpp(build, source, program, "-DNDEBUG", "-fno-access-control", *flags, *linking)
    return command


def driver(build: TorchBuild, workdir: Path) -> Command:
    """The command that runs steps on the build's library."""
    if through_exports(build.release):
        return [*launcher(build), "-I", _HERE / "exports.py", build.library]
    return linked(build, _HERE / "driver.cpp", workdir / "driver")


def episodes_per_run(release: Release) -> int:
    """A new process for each is the simplest clean start, but Wine takes seconds over one."""
    return 50 if through_exports(release) else 1


def run(driver: Command, release: Release, episodes: Sequence[Sequence[Step]]) -> Iterator[Record]:
    """A record for each step. If the library crashes or hangs, that is the last one's result."""
    # The driver is its own allocator. A preloaded one would take `operator new` past it.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    ended = children.run(
        driver, TIMEOUT + 2 * len(episodes[1:]), _script(release, episodes), env=environment
    )
    ending = HANG if ended.status is None else f"a crash: {ended.signal or ended.status}"
    _, ready, reports = ended.stdout.partition("ready\n")
    if not ready:
        cause = ended.stderr.strip()[-500:]
        raise ProbeError(f"the driver did not start, after {ending}. {cause}".strip())
    yield from map(_parse, f"\n{reports}".split("\nend")[:-1])
    yield Record([ending])  # Only a driver that stopped early leaves a step for this to answer.


def _script(release: Release, episodes: Sequence[Sequence[Step]]) -> str:
    if not through_exports(release):
        (steps,) = episodes
        return "".join(f"{s.operation.template}\n{s.failing} {s.words(release)}\n" for s in steps)
    structs = ("SizesAndStrides", "TensorImpl", "VersionCounter", "intrusive_ptr_target")
    script = {
        "sizeof": {name: release.struct(name).size for name in structs},
        "dtypes": {dtype.name: dtype.number for dtype in release.dtypes},
        "cpu_key": release.enum("DispatchKey")["CPU"],
        "episodes": [[(step.failing, step.python) for step in steps] for steps in episodes],
    }
    return json.dumps(script)


def _parse(report: str) -> Record:
    record = Record()
    for line in report.splitlines():
        match line.split():
            case ["call", op, *numbers]:
                record.calls.append(Call(op, *map(int, numbers)))
            case ["bytes", name, address, *data]:
                record.changed[name] = int(address), bytes.fromhex("".join(data))
            case ["result", text]:
                record.result.append(text.replace("-nan", "nan"))
            case ["node", address, count, text]:
                record.nodes[int(address)] = text, int(count)
            case ["guard", text]:
                record.guards.append(text)
            case ["symbolic"]:
                record.made_nodes = True
    return record
