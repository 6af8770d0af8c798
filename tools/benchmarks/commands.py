"""Whole commands against their baselines, by the clock on the wall."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import versions
from layout.verify import toolchain
from layout.verify.build import TorchBuild

_BUILD = TorchBuild.at(versions.installed_folder())


def best_of(rounds: int, *actions) -> list[float]:
    """Each action's shortest time. They take turns, so that a slow spell falls on all alike."""
    times = [[] for _ in actions]
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def python(*argv: str):
    return lambda: subprocess.run([sys.executable, *argv], stdout=subprocess.DEVNULL, check=True)


def compile_header() -> None:
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "header.cpp")
        source.write_text("#include <c10/core/TensorImpl.h>\n")
        toolchain.compile_cpp(_BUILD, source, source.with_suffix(".o"), "-g", "-c")
