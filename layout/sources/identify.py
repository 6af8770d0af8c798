"""Which release a target runs, going by its own libc10."""

from __future__ import annotations

from pathlib import Path

from layout.abi import Release, ReleaseLike, catalog, release, versions
from layout.abi.folders import torch_folders
from layout.errors import UnsupportedRelease
from layout.sources.library import Library
from layout.sources.target import Target


def identify(target: Target, torch: ReleaseLike, library: Path | None) -> Release:
    """The target's release, or else `torch`. The target's library decides the string ABI."""
    path = target.find_libc10(library and _libc10_in(library))
    libc10 = target.libc10
    build_id = (Library(path, libc10) if path else target.fingerprint(libc10[0].path)).build_id
    version = catalog.measured_version(build_id)
    if path and not version:
        version = versions.version_in(path.parent.parent) or versions.version_in(path.parent)
    if torch is None and version is None:
        raise UnsupportedRelease(
            f"cannot tell which torch {target.name} has: the build ID of its libc10 is not a "
            "known one, and no version is beside it. Name the release with --torch"
        )
    abi = versions.uses_cxx11_abi(path) if path else None
    chosen = release(version if torch is None else torch, cxx11_abi=abi)
    if torch is not None and version is not None and versions.supported(version) != chosen.name:
        target.notes.append(
            f"the target has torch {version}, but was read as {chosen}, as asked. Where their "
            "layouts differ, tensors are missed or misread"
        )
    return chosen


def _libc10_in(path: Path) -> Path:
    inside = (path / "libc10.so", *(folder / "lib/libc10.so" for folder in torch_folders(path)))
    return next((each for each in inside if each.is_file()), path).resolve()
