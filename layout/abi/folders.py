"""Paths as people type them, and where a torch build keeps its library and headers."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

from layout.abi import platforms

PathLike: TypeAlias = str | os.PathLike[str]

HEADER = "c10/core/TensorImpl.h"
"""The header by which a folder of headers is known."""

_PACKAGES = ("lib/*/*-packages/torch", "Lib/site-packages/torch")


def typed_path(path: PathLike) -> Path:
    """Make a Path of what a user typed. A shell leaves the `~` in `--core=~/core` unexpanded."""
    return Path(os.path.expanduser(path))


def torch_folders(path: Path) -> list[Path]:
    """List the folders that may hold the torch build that `path` means, the likeliest first.

    People also give the folder around a build, a venv, or the build's `include`, `lib` or library.
    """
    path = path.resolve()
    roots = [path]
    if path.name in ("include", "lib"):
        roots.append(path.parent)
    elif is_library(path.name) or path.name.endswith("-linux-gnu"):
        roots += [each.parent for each in path.parents[:2] if each.name == "lib"]
    packages = [each for root in roots for pattern in _PACKAGES for each in root.glob(pattern)]
    return [*packages, path, path / "torch", path / "libtorch", *roots[1:]]


def is_library(name: str) -> bool:
    """Whether this is the name of c10's library. Debian's has its version at the end."""
    libraries = {platforms.named(each).library for each in platforms.names()}
    return name in libraries or name.startswith("libc10.so.")


def library_in(folder: Path) -> Path | None:
    """c10's library in a torch folder, or in the conda or system prefix that it is installed in."""
    for home in _homes(folder):
        for pattern in ("lib/*c10.*", "lib/*-linux-gnu/libc10.so*", "bin/c10.dll"):
            for path in sorted(home.glob(pattern)):
                if is_library(path.name) and path.is_file():
                    return path
    return None


def include_in(folder: Path) -> Path | None:
    """The folder that holds c10's headers, in a torch folder or in its conda or system prefix."""
    includes = (home / "include" for home in _homes(folder))
    return next((each for each in includes if (each / HEADER).is_file()), None)


def _homes(folder: Path) -> list[Path]:
    """List where a build's `lib` and `include` may be: in its own folder, or in its prefix.

    conda and Debian put the Python package under `PREFIX/lib`, and the rest in `PREFIX`.
    """
    is_installed = folder.match("lib/python*/*-packages/torch")
    return [folder, folder.parents[3]] if is_installed else [folder]
