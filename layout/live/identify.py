"""Which release a target runs, going by its own libc10."""

from __future__ import annotations

from pathlib import Path

from layout.abi import Release, ReleaseLike, catalog, release, versions
from layout.errors import UnsupportedRelease
from layout.live.library import Library
from layout.live.target import Target


def measured_version(build_id: str | None) -> str | None:
    """The version of a libc10 that was measured, such as `2.13.0`."""
    rows = catalog.table("releases").values()
    return next((row["measured"] for row in rows if build_id in row["build_ids"]), None)


def identify(target: Target, torch: ReleaseLike, library: Path | None) -> Release:
    """The target's release, or else `torch`. The target's library decides the string ABI."""
    path = target.find_libc10(library and _libc10_in(library))
    libc10 = target.libc10
    build_id = (Library(path, libc10) if path else target.fingerprint(libc10[0].path)).build_id
    version = measured_version(build_id)
    if path and not version:
        version = versions.version_in(path.parent.parent) or versions.version_in(path.parent)
    if torch is None and version is None:
        raise UnsupportedRelease(
            f"cannot tell which torch {target.name} has: the build ID of its libc10 is not a "
            "known one, and no version is beside it. Name the release with --torch"
        )
    abi = versions.uses_cxx11_abi(path) if path else None
    chosen = release(version if torch is None else torch, cxx11_abi=abi)
    if torch is not None and version is not None and not _belongs(version, chosen):
        target.notes.append(
            f"the target has torch {version}, but was read as {chosen}, as asked. Where their "
            "layouts differ, tensors are missed or misread"
        )
    return chosen


def _belongs(version: str, chosen: Release) -> bool:
    try:
        return versions.parse(version) == chosen.name
    except UnsupportedRelease:
        return False


def _libc10_in(path: Path) -> Path:
    """People also give the folder around the library, or the one around that."""
    inside = (path / "libc10.so", path / "lib/libc10.so", path / "torch/lib/libc10.so")
    return next((each for each in inside if each.is_file()), path).resolve()
