"""Compiling C++ probes against a build's headers."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from layout.abi import catalog
from layout.errors import LayoutError
from layout.verify import children
from layout.verify.build import TorchBuild

TIMEOUT = 300
"""Seconds that one compilation may take."""


class ProbeError(LayoutError):
    """A probe did not compile, crashed or hung. The message gives the cause."""


class NoCompiler(ProbeError):
    """There is no C++ compiler, so a check that needs one cannot run."""


def compiler() -> list[str]:
    """The command that compiles C++: `$CXX`, or else g++ or clang++."""
    if chosen := os.environ.get("CXX", "").strip():
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if not shutil.which(command[0]):
            raise NoCompiler(f"$CXX names {command[0]!r}, which is not a program")
        return command
    for name in ("g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise NoCompiler(
        "no C++ compiler: install g++ (`apt install g++`, `dnf install gcc-c++`) or set $CXX"
    )


def is_clang() -> bool:
    """Whether the compiler is clang++, whatever it is called."""
    return "clang" in _run([*compiler(), "--version"]).stdout


def compile_cpp(build: TorchBuild, source: Path, output: Path, *flags: str) -> None:
    """Compile `source` as an extension of `build` would be. `flags` follow the source."""
    standard = catalog.table("releases")[build.release.name]["cxx_standard"]
    command = [
        *compiler(),
        f"-std=c++{standard}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(build.release.cxx11_abi)}",
        f"-I{build.include}",
        "-w",
        str(source),
        "-o",
        str(output),
        *flags,
    ]
    ended = _run(command)
    if ended.signal:
        raise ProbeError(f"{command[0]} crashed on {source.name}: {ended.signal}")
    if ended.status:
        messages = (ended.stdout + ended.stderr).replace(f"{build.include}/", "")
        cause = _cause(messages) or f"exit status {ended.status}"
        raise ProbeError(f"{command[0]} could not compile {source.name}: {cause}")


def _run(command: list[str]) -> children.Ended:
    ended = children.run(command, TIMEOUT, env={**os.environ, "LC_ALL": "C"})
    if ended.status is None:
        raise ProbeError(f"{command[0]} did not finish in {TIMEOUT} seconds")
    return ended


def _cause(messages: str) -> str:
    """The first errors in a compiler's output, without the notes around them."""
    lines = messages.strip().splitlines()
    errors = [line for line in lines if re.search(r"error:|undefined reference|ld: ", line)]
    return "\n".join(errors[:3] or lines[-3:])
