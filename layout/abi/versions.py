"""Release names as people write them, and the release of the installed torch."""

from __future__ import annotations

import re
from importlib.util import find_spec
from pathlib import Path

from layout.abi import catalog, platforms
from layout.errors import UnsupportedRelease

_VERSION = re.compile(
    r"(?:(?:lib|py)?torch\s*(?:={1,3}|-|@)?\s*)?v?"
    r"(?P<major>\d{1,4})\.(?P<minor>\d{1,4})(?:\.(?:\d+|\*|x))?(?:\.?post\d+)?"
    r"(?P<unstable>[.-]?(?:a|b|rc|dev)\d*(?:\.dev\d+)?)?(?:\+(?P<suffix>[\w.-]+))?",
    re.IGNORECASE | re.ASCII,
)


def _refuse(reason: str) -> UnsupportedRelease:
    return UnsupportedRelease(
        f"{reason}. Supported: {', '.join(catalog.supported())}. "
        "`c10-layout verify` measures any other build and reports how it differs."
    )


def _match(version: str) -> re.Match[str]:
    match = _VERSION.fullmatch(version.strip().strip("'\""))
    if not match:
        raise _refuse(f"{version!r} is not a torch release")
    return match


def split(spelling: str) -> tuple[str, str | None]:
    """The version and the platform in `2.13@macos-arm64`, or in the name of a wheel."""
    text = spelling.strip().strip("'\"")
    if wheel := re.fullmatch(r"(?:.*[/\\])?torch-([^-]+)-.*-([^-]+)\.whl", text):
        return wheel[1].replace("%2B", "+"), platforms.parse(wheel[2])
    version, at, platform = text.rpartition("@")
    if not at or re.match(r"\s*v?\d+\.", platform):  # As in `torch@2.13`.
        return spelling, None
    return version.strip(), platforms.parse(platform)


def usual_abi(version: str, platform: str) -> bool:
    """Whether this build has the new `std::string`. Its suffix or its platform may say so."""
    row, suffix = catalog.table("releases")[parse(version)], _match(version)["suffix"] or ""
    is_listed = {platform, suffix.lower()} & set(row.get("cxx11_builds", ()))
    return bool(row["cxx11_abi"] or is_listed or re.search(r"(?<!pre.)cxx11", suffix.lower()))


def parse(version: str) -> str:
    """The supported release that `version` belongs to: `2.13` for `torch==2.13.0+cu128`."""
    match = _match(version)
    name = f"{int(match['major'])}.{int(match['minor'])}"
    if match["unstable"]:
        raise _refuse(f"torch {match[0]} is a nightly or pre-release, whose layout may differ")
    if name not in catalog.supported():
        raise _refuse(f"torch {name} is not supported")
    return name


def supported(version: str | None) -> str | None:
    """The supported release that `version` belongs to, or None if there is none."""
    try:
        return parse(version or "")
    except UnsupportedRelease:
        return None


def is_prerelease(version: str) -> bool:
    """Whether a version is a nightly, a candidate or a source build, as in NVIDIA's containers."""
    return bool(re.match(r"[\d.]+(a|b|rc|dev)", version))


def nearest(version: str) -> str:
    """The newest supported release that is not after `version`, or else the oldest."""
    match = _match(version)
    supported = catalog.supported()
    return catalog.newest(supported, f"{match['major']}.{match['minor']}") or supported[0]


def version_in(folder: Path) -> str | None:
    """The version that a torch or libtorch folder states, read without running any of it."""
    for name, pattern in (
        ("version.py", r"__version__\s*=\s*['\"]([^'\"]+)"),
        ("build-version", r"(\S+)"),
        ("include/torch/headeronly/version.h", r'TORCH_VERSION[\s\\]+"([^"]+)'),
        ("include/torch/csrc/api/include/torch/version.h", r'TORCH_VERSION[\s\\]+"([^"]+)'),
    ):
        file = folder / name
        if file.is_file() and (match := re.search(pattern, file.read_text("utf-8-sig", "replace"))):
            return match[1]
    return None


def installed_folder() -> Path | None:
    """The folder that `import torch` would load, found without importing it."""
    spec = find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def installed_version() -> str | None:
    folder = installed_folder()
    return version_in(folder) if folder else None


def platform_of(library: Path) -> str:
    """The platform that a c10 library is for, modelled or not."""
    with library.open("rb") as stream:
        found = platforms.of_binary(stream.read(4096))
    by_name = (each for each in platforms.names() if platforms.named(each).library == library.name)
    return found or next(by_name, platforms.DEFAULT)


def uses_cxx11_abi(library: Path) -> bool:
    """Whether a libc10 was built with the new `std::string`.

    Old-ABI builds export some `__cxx11` symbols too, so ask c10::Error's own constructor.
    """
    return b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx11" in library.read_bytes()
