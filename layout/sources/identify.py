"""Which release a target runs, going by its own libc10."""

from __future__ import annotations

from pathlib import Path

from layout.abi import Release, ReleaseLike, catalog, platforms, release, versions
from layout.abi.folders import is_library, library_in, torch_folders
from layout.abi.release import release_of
from layout.errors import UnsupportedRelease
from layout.sources.library import Library
from layout.sources.target import Target


def identify(target: Target, torch: ReleaseLike, library: Path | None) -> Release:
    """The target's release, or else `torch`. The target's library decides the platform and ABI."""
    path = target.find_libc10(library and _libc10_in(library))
    libc10 = target.libc10
    build_id = (Library(path, libc10) if path else target.fingerprint(libc10[0].path)).build_id
    version = catalog.measured_version(build_id)
    if path and not version:
        # A wheel keeps the version around its library; conda and Debian, elsewhere in the prefix.
        folders = (path.parent.parent, path.parent, *torch_folders(path))
        version = next(filter(None, map(versions.version_in, folders)), None)
    name = _stated(target, version) if torch is None else release(torch).name
    chosen = release_of(f"{name}@{platforms.host()}", path)  # Only a process can lack the file.
    if torch is not None and versions.split(str(torch))[1] not in (None, chosen.platform):
        raise UnsupportedRelease(f"{target.name} is from {chosen.platform}, so it is not {torch}")
    if torch is not None and version and not f"{version}.".startswith(f"{chosen.name}."):
        target.notes.append(
            f"the target has torch {version}, but was read as {chosen}, as asked. Where their "
            "layouts differ, tensors are missed or misread"
        )
    return chosen


def _stated(target: Target, version: str | None) -> str:
    """The release for the version that a target states."""
    if version is None:
        raise UnsupportedRelease(
            f"cannot tell which torch {target.name} has: the build ID of its libc10 is not a "
            "known one, and no version is beside it. Name the release with --torch"
        )
    if versions.is_prerelease(version):
        target.notes.append(
            f"torch {version} is no release. It is read as {versions.nearest(version)}, which "
            "nothing here can confirm: if tensors are missed or misread, name another with --torch"
        )
        return versions.nearest(version)
    try:
        return versions.parse(version)
    except UnsupportedRelease as error:
        raise UnsupportedRelease(f"{error} To read it as another release, give --torch") from None


def _libc10_in(path: Path) -> Path:
    inside = [each for each in sorted(path.glob("libc10.so*")) if is_library(each.name)]
    return next(filter(None, [*inside, *map(library_in, torch_folders(path))]), path).resolve()
