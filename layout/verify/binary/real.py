"""Run steps on the real library, in a child process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from layout.verify import children
from layout.verify.binary.observation import Call, Record
from layout.verify.binary.steps import Step
from layout.verify.build import TorchBuild
from layout.verify.toolchain import ProbeError, compile_cpp

TIMEOUT = 30
"""Seconds that one episode may take."""
HANG = "a hang"


def compile_driver(build: TorchBuild, workdir: Path) -> Path:
    assert build.library
    driver, source = workdir / "driver", Path(__file__).with_name("driver.cpp")
    search = ("-Xlinker", "-rpath", "-Xlinker", str(build.library.parent))
    # An old-style rpath outranks LD_LIBRARY_PATH, which may lead to another libc10.
    linking = (str(build.library), *search, "-Wl,--disable-new-dtags")
    compile_cpp(build, source, driver, "-DNDEBUG", "-fno-access-control", *linking)
    return driver


def run(driver: Path, steps: Sequence[Step]) -> Iterator[Record]:
    """A record for each step. If the library crashes or hangs, that is the last one's result."""
    script = "".join(f"{s.operation.template}\n{s.failing} {s.words}\n" for s in steps)
    ended = children.run([driver], TIMEOUT, script, cwd=driver.parent)
    ending = HANG if ended.status is None else f"a crash: {ended.signal or ended.status}"
    _, ready, reports = ended.stdout.partition("ready\n")
    if not ready:
        cause = ended.stderr.strip()[-500:]
        raise ProbeError(f"the driver did not start, after {ending}. {cause}".strip())
    yield from map(_parse, f"\n{reports}".split("\nend")[:-1])
    if ended.status != 0:
        yield Record([ending])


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
