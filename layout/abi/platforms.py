"""The platforms that torch is built for, and their names as people and binaries give them."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from layout.abi import catalog
from layout.errors import UnsupportedRelease, unknown_name

DEFAULT = "linux-x86_64"

_SYSTEMS = {
    "linux": r"(many)?linux(\d+|(_\d+)*)|ubuntu|debian",
    "macos": r"(mac(_?osx?)?|osx|darwin)(_?\d+)*|apple(_?silicon)?",
    "windows": r"win(dows)?_?(\d\d)?",
}
_PROCESSORS = {"x86_64": r"x86_64|amd64|x64|intel", "arm64": r"arm(64)?|aarch64"}
_USUAL = {"arm64": "macos-arm64", "aarch64": "linux-aarch64", "osx_64": "macos-x86_64"}
_ELF_MACHINES = {3: "i686", 21: "ppc64", 22: "s390x", 40: "armv7", 62: "x86_64", 183: "aarch64"}
_MACH_O_ARM64 = 0x0100000C


@dataclass(frozen=True, eq=False)
class Platform:
    """What a platform adds to a release. `cdefs/platforms.json` has the values."""

    name: str
    library: str
    """The file that holds c10's code."""
    standard_library: str
    rtti: Literal["itanium", "msvc"]
    """How a vtable leads to the name of its class."""
    int64: str
    """How `int64_t` is written inside such a name."""
    allocators: Mapping[str, str]
    """Where the CPU allocator gets a storage's data, by the release in which that starts."""
    alignment: int
    """What the CPU allocator aligns a storage's data to."""
    checks_numel: bool
    """Whether a numel that overflows throws. MSVC has no built-in test for that, so it wraps."""
    nan_is_negative: bool
    """The sign bit of a NaN that the processor makes, as from 0 / 0."""
    evaluates_right_to_left: bool
    """The order in which its compiler works out a call's arguments, which C++ leaves open."""
    wheel_tags: Sequence[str]
    member_names: Mapping[str, str]
    """What this standard library calls the members that `cdefs/` gives libstdc++'s names."""
    initial: Mapping[str, Any]
    """For each standard type that is not all zero when new: its words, or its members' values."""


def names() -> tuple[str, ...]:
    return tuple(catalog.table("platforms"))


@cache
def named(name: str) -> Platform:
    return Platform(name, **catalog.table("platforms")[name])


def parse(spelling: str) -> str:
    """The platform that `spelling` means: `windows-x86_64` for `win_amd64`, and so on."""
    name = _meaning(spelling)
    if name is None:
        raise UnsupportedRelease(str(unknown_name("platform", spelling, names())))
    return modelled(name)


def modelled(name: str) -> str:
    """Give back a platform's name, or raise UnsupportedRelease if it has no layouts here."""
    if name not in names():
        raise UnsupportedRelease(f"{name} is not modelled; the platforms are {', '.join(names())}")
    return name


def _meaning(spelling: str) -> str | None:
    """Give the usual name of the platform that `spelling` means, modelled or not, or None."""
    # A wheel may carry several tags, with dots between them.
    text = re.sub(r"[\s/.-]+", "_", re.split(r"\.(?=\D)", spelling.strip().lower())[0])
    if text in _USUAL:
        return _USUAL[text]
    for system, system_words in _SYSTEMS.items():
        for processor, words in _PROCESSORS.items():
            if re.fullmatch(f"({system_words})_?({words})|({words})_({system_words})", text):
                return _joined(system, processor)
        if re.fullmatch(system_words, text):
            return next(name for name in names() if name.startswith(system))
    return DEFAULT if re.fullmatch(_PROCESSORS["x86_64"], text) else None


def _joined(system: str, processor: str) -> str:
    return "linux-aarch64" if (system, processor) == ("linux", "arm64") else f"{system}-{processor}"


def host() -> str:
    """The platform that this Python runs on, which need not be one that is modelled."""
    name = f"{sys.platform}-{platform.machine().lower()}"
    return _meaning(name) or name


def of_binary(head: bytes) -> str | None:
    """The platform, modelled or not, of the ELF, Mach-O or PE file that starts with `head`."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(head[at : at + size], "little")

    if head.startswith(b"\x7fELF") and len(head) >= 20:
        machine = int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")
        name = _ELF_MACHINES.get(machine, f"machine{machine}")
        is_64_bit_little_endian = head[4:6] == b"\2\1"
        is_usual = is_64_bit_little_endian or name not in ("x86_64", "aarch64")
        return f"linux-{name}" if is_usual else f"linux-{name} (32-bit or big-endian)"
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        return "macos-arm64" if number(4, 4) == _MACH_O_ARM64 else "macos-x86_64"
    if head.startswith(b"MZ"):
        machines = {0x8664: "x86_64", 0xAA64: "arm64"}
        pe_header = number(60, 4)
        return f"windows-{machines.get(number(pe_header + 4, 2), 'x86')}"
    return None
