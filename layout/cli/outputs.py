"""The files that commands write. One that is there already is replaced only by a whole new one."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from layout.abi.folders import typed_path
from layout.errors import LayoutError


class Draft(NamedTuple):
    """Takes bytes. Given a real file, numpy would write around Python and miss a full disk."""

    write: Callable[[bytes], int]


def destination(name: str, source: str | None = None, source_is: str = "") -> Path:
    """Checked before the work starts, and absolute, as a script may change directory."""
    path = typed_path(name).absolute()
    with _explained(name):
        if name.endswith(("/", os.sep)):
            raise OSError("that names a folder")
        if _existing(path) and source and _is_same(path, typed_path(source)):
            raise OSError(f"that is {source_is}")
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir():
            raise OSError(f"there is no folder {folder}")
        TemporaryDirectory(dir=folder).cleanup()  # Only trying shows that a folder is writable.
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Draft]:
    """Gives a draft to write, which takes the place of `path` once all of it is on the disk.

    The old file's mode and owner are kept, and a link to it stays a link.
    """
    target = Path(os.path.realpath(path))
    with _explained(path), TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield Draft(file.write)
            file.flush()
            os.fsync(file.fileno())
        if old := _existing(path):
            if hasattr(os, "chown"):
                with suppress(OSError):  # Only root may give a file away.
                    os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)


def _existing(path: Path) -> os.stat_result | None:
    """The file that would be replaced, if there is one. Raises OSError if it may not be."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    # Renaming over a file needs no right to write it, and root has that right in any case.
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError("it is read-only")
    return status


def _is_same(path: Path, other: Path) -> bool:
    return os.path.exists(other) and path.samefile(other)


@contextmanager
def _explained(name: str | Path) -> Iterator[None]:
    """An error names the user's file, and not the draft."""
    try:
        yield
    except OSError as error:
        raise LayoutError(f"cannot write {name}: {error.strerror or error}") from None
