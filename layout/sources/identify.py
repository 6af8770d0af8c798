"""Which release a target runs, going by its own libc10."""

from __future__ import annotations

import re
from pathlib import Path

from layout.abi import Release, ReleaseLike, catalog, platforms, release, versions
from layout.abi.folders import is_library, library_in, torch_folders
from layout.abi.release import release_of
from layout.errors import UnsupportedRelease
from layout.sources.library import Library
from layout.sources.target import Target

_BUILT_FROM_SOURCE = re.compile(r"(\d+\.\d+)\.\d+a0")
"""The versions of NVIDIA's containers and Debian's packages, too."""


def identify(target: Target, torch: ReleaseLike, library: Path | None) -> Release:
    """The target's release, or else `torch`. The target's library decides the platform and ABI."""
    path = target.find_libc10(library and _libc10_in(library))
    libc10 = target.libc10
    build_id = (Library(path, libc10) if path else target.fingerprint(libc10[0].path)).build_id
    version = catalog.measured_version(build_id)
    if path and not version:
        version = next(filter(None, map(versions.version_in, _folders_near(path))), None)
    if torch is None and version is None:
        raise UnsupportedRelease(
            f"cannot tell which torch {target.name} has: the build ID of its libc10 is not a "
            "known one, and no version is beside it. Name the release with --torch"
        )
    name = version if torch is None else release(torch).name
    if torch is None and (early := _BUILT_FROM_SOURCE.match(str(version))):
        name = early[1]
        target.notes.append(
            f"torch {version} was built from source, and is read as {name}, which nothing here can "
            "confirm. If tensors are missed or misread, name the release before it with --torch"
        )
    chosen = release_of(f"{name}@{platforms.host()}", path)  # Only a process can lack the file.
    if (
        torch is not None
        and version is not None
        and not f"{version}.".startswith(f"{chosen.name}.")
    ):
        target.notes.append(
            f"the target has torch {version}, but was read as {chosen}, as asked. Where their "
            "layouts differ, tensors are missed or misread"
        )
    return chosen


def _libc10_in(path: Path) -> Path:
    inside = [each for each in sorted(path.glob("libc10.so*")) if is_library(each.name)]
    return next(filter(None, [*inside, *map(library_in, torch_folders(path))]), path).resolve()


def _folders_near(library: Path) -> list[Path]:
    """A wheel keeps the version around its library; conda and Debian, elsewhere in the prefix."""
    prefixes = [each.parent for each in library.parents[:2] if each.name == "lib"]
    packages = [each for prefix in prefixes for each in prefix.glob("lib/*/*-packages/torch")]
    return [library.parent.parent, library.parent, *packages]
