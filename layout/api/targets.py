"""Open the core file or the process that `scan` or `read` was given."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from layout.abi import ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.scanning.vtables import TargetSource
from layout.sources.core_file import CoreFile
from layout.sources.identify import identify
from layout.sources.memory import require_linux
from layout.sources.process import Process
from layout.sources.target import Target


@contextmanager
def opened(
    core: PathLike | None, pid: int | None, release: ReleaseLike, library: PathLike | None
) -> Iterator[TargetSource]:
    require_linux()
    if core is not None and pid is None:
        target: CoreFile | Process = CoreFile(typed_path(core))
    elif pid is not None and core is None:
        target = Process(operator.index(pid))
    else:
        raise TypeError("give either core= or pid=")
    with closing(target):
        yield source_of(target, release, None if library is None else typed_path(library))


def source_of(target: Target, release: ReleaseLike, library: Path | None) -> TargetSource:
    found = identify(target, release, library)
    return TargetSource(found, target.read, is_mapped=target.is_mapped, target=target)
