"""Paths as people type them, and the torch folder that such a path means."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def typed_path(path: PathLike) -> Path:
    """A shell leaves the `~` in `--core=~/core` alone."""
    return Path(os.path.expanduser(path))


def torch_folders(path: Path) -> list[Path]:
    """People also give the folder around a build, a venv, or its `include`, `lib` or libc10.so."""
    path = path.resolve()
    folders = [path, path / "torch", path / "libtorch", *path.glob("lib/*/site-packages/torch")]
    if path.name in ("include", "lib"):
        folders.append(path.parent)
    if path.name == "libc10.so":
        folders.append(path.parent.parent)
    return folders
