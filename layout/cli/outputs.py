"""Write the commands' output files. An existing file is replaced only by a whole new one."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from layout.abi.folders import typed_path
from layout.errors import LayoutError


class Draft(NamedTuple):
    """A new file that can only be written to. Given the real file, numpy would miss a full disk."""

    write: Callable[[bytes], int]


def cache_folder() -> Path:
    """Where c10-layout keeps the files that it can make or fetch again. It may not exist yet."""
    return typed_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").absolute() / "c10-layout"


def destination(name: str, source: str | None = None, source_is: str = "") -> Path:
    """The path to write, checked before any work. It is absolute, as a script may `chdir`."""
    path = typed_path(name).absolute()
    with _explained(name):
        if name.endswith(("/", os.sep)):
            raise OSError("that names a folder")
        if _existing(path) and source and _is_same(path, typed_path(source)):
            raise OSError(f"that is {source_is}")
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir():
            raise OSError(f"there is no folder {folder}")
        with _draft_in(folder):  # Only trying shows that a folder is writable.
            pass
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Draft]:
    """Replace `path` with a draft, once all that the block wrote to it is on the disk.

    The old file's mode and owner are kept, and a link to it stays a link.
    """
    target = Path(os.path.realpath(path))
    with _explained(path):
        old = _existing(path)
        # Until it has the old file's mode, a draft must not show what that file kept private.
        with _draft_in(target.parent, 0o600 if old else 0o666) as (draft, file):
            yield Draft(file.write)
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows cannot rename a file that is open.
            if old := _existing(path):
                if hasattr(os, "chown"):
                    with suppress(OSError):  # Only root may give a file away.
                        os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            draft.replace(target)


@contextmanager
def _draft_in(folder: Path, mode: int = 0o666) -> Iterator[tuple[Path, BinaryIO]]:
    """Open a new file, and remove it afterwards unless it has been renamed.

    `tempfile` will not do on Windows. In a folder that cannot be written it tries billions of
    names, and a file from one of its folders can be read only by its owner.
    """
    path = folder / f".c10-layout-{os.urandom(8).hex()}.draft"
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield path, file
    finally:
        with suppress(OSError):
            path.unlink()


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
    """Turn an OSError into a message that names the user's file, and not the draft."""
    try:
        yield
    except OSError as error:
        raise LayoutError(f"cannot write {name}: {error.strerror or error}") from None
