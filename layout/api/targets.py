"""Open the core file or the process that `scan` or `read` was given."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from layout.abi import ReleaseLike
from layout.live.core_file import CoreFile
from layout.live.identify import identify
from layout.live.process import Process
from layout.live.vtables import TargetSource

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def opened(
    core: PathLike | None, pid: int | None, torch: ReleaseLike, library: PathLike | None
) -> Iterator[TargetSource]:
    if core is not None and pid is None:
        target: CoreFile | Process = CoreFile(typed_path(core))
    elif pid is not None and core is None:
        target = Process(operator.index(pid))
    else:
        raise TypeError("give either core= or pid=")
    with closing(target):
        release = identify(target, torch, None if library is None else typed_path(library))
        yield TargetSource(release, target.read, target=target)


def typed_path(path: PathLike) -> Path:
    """A shell leaves the `~` in `--core=~/core` alone."""
    return Path(os.path.expanduser(path))
