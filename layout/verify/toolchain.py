"""Compiling C++ probes against a build's headers."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from layout.abi import catalog, platforms
from layout.errors import LayoutError
from layout.verify import children
from layout.verify.build import TorchBuild

TIMEOUT = 300
"""Seconds that one compilation may take."""


class ProbeError(LayoutError):
    """A probe did not compile, crashed or hung. The message gives the cause."""


class NoCompiler(ProbeError):
    """There is no C++ compiler, so a check that needs one cannot run."""


def compiler(platform: str = platforms.DEFAULT) -> list[str]:
    """The command that compiles C++ for a platform. For this host's, `$CXX` comes first."""
    if platform == "windows-x86_64":
        raise NoCompiler(
            "only Microsoft's compiler lays structs out as Windows has them, and its debug "
            "information is not read here. The other checks prove a Windows build"
        )
    if platform != platforms.host():
        return _cross_compiler(platform)
    if chosen := os.environ.get("CXX", "").strip():
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if not shutil.which(command[0]):
            raise NoCompiler(f"$CXX names {command[0]!r}, which is not a program")
        return command
    is_mac = platform == "macos-arm64"
    for name in ["clang++"] if is_mac else ["g++", "clang++"]:
        if shutil.which(name):
            return [name]
    if is_mac:
        raise NoCompiler("no C++ compiler: run `xcode-select --install`, or set $CXX")
    raise NoCompiler(
        "no C++ compiler: install g++ (`apt install g++`, `dnf install gcc-c++`) or set $CXX"
    )


def _cross_compiler(platform: str) -> list[str]:
    if platform == "macos-arm64":
        # Zig's package brings clang, libc++ and the headers of Apple's C library.
        if not find_spec("ziglang"):
            raise NoCompiler("no C++ compiler for macOS: `pip install ziglang` brings one")
        return [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos"]
    target = f"{platform.removeprefix('linux-')}-linux-gnu"
    if not shutil.which(f"{target}-g++"):
        package = f"g++-{target.replace('_', '-')}"
        raise NoCompiler(f"no C++ compiler for {platform}: `apt install {package}` brings one")
    return [f"{target}-g++"]


def compiler_name(platform: str) -> str:
    command = compiler(platform)
    return "zig's clang++" if "ziglang" in command else Path(command[0]).name


def compiler_version(platform: str) -> str:
    return _run([*compiler(platform), "--version"]).stdout.partition("\n")[0]


def is_clang(platform: str = platforms.DEFAULT) -> bool:
    """Whether the compiler is clang++, whatever it is called."""
    return "clang" in compiler_version(platform)


def compile_cpp(build: TorchBuild, source: Path, output: Path, *flags: str) -> None:
    """Compile `source` as an extension of `build` would be. `flags` follow the source."""
    standard = catalog.table("releases")[build.release.name]["cxx_standard"]
    name = compiler_name(build.release.platform)
    command = [
        *compiler(build.release.platform),
        f"-std=c++{standard}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(build.release.cxx11_abi)}",
        f"-I{build.include}",
        "-w",
        "-Wno-invalid-specialization",  # Old headers do what a new libc++ calls an error.
        str(source),
        "-o",
        str(output),
        *flags,
    ]
    if build.release.platform.startswith("linux"):
        # conda's libc10 needs a newer libstdc++ than the linker's, and loads the one beside it.
        command.append("-Wl,--allow-shlib-undefined")
    ended = _run(command)
    if ended.signal:
        raise ProbeError(f"{name} crashed on {source.name}: {ended.signal}")
    if ended.status:
        messages = (ended.stdout + ended.stderr).replace(f"{build.include}/", "")
        cause = _cause(messages) or f"exit status {ended.status}"
        raise ProbeError(f"{name} could not compile {source.name}: {cause}")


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
