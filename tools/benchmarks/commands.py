"""Whole commands against their baselines, by the clock on the wall."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import versions
from layout.verify import toolchain
from layout.verify.build import TorchBuild


def best(action, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*argv: str, rounds: int = 5) -> float:
    command = [sys.executable, *argv]
    return best(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), rounds)


def compile_header() -> float:
    build = TorchBuild.at(versions.installed_folder())
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "header.cpp")
        source.write_text("#include <c10/core/TensorImpl.h>\n")
        output = source.with_suffix(".o")
        return best(lambda: toolchain.compile_cpp(build, source, output, "-g", "-c"), rounds=3)
