"""The files that commands write. One that is there already is replaced only by a whole new one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi.folders import typed_path


def destination(name: str, source: str | None, source_is: str) -> Path:
    """Checked before the work starts, and absolute, as a script may change directory."""
    path = typed_path(name).resolve()
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {name}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {name}: it is not a regular file")
    if source and path.exists() and path.samefile(typed_path(source)):
        raise ValueError(f"cannot write {name}: that is {source_is}")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the place of `path`."""
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        draft.replace(path)
