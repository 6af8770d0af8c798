"""Which of PyTorch's source files has a method, for a reader to open beside a replay.

`cdefs/upstream.json` lists what each file defines. `SymInt::` stands for every member that is not
listed elsewhere, and `@ 2.0-2.8` limits an entry to those releases.
"""

from __future__ import annotations

from functools import cache

from layout.abi import catalog
from layout.abi.release import Release


def upstream_file(release: Release, method: str, branch: str = "") -> str:
    """A path in PyTorch's repository. It is empty for what is not PyTorch's, such as `malloc`."""
    files, function = _files(release.name), method.removeprefix("sim.")
    owner = method.partition("::")[0].removeprefix("~")
    names = f"{method}, {branch}", method, f"Tensor::{function}", f"at::{function}", f"{owner}::"
    return next((files[name] for name in names if name in files), "")


@cache
def _files(release: str) -> dict[str, str]:
    files = {}
    for file, entries in catalog.table("upstream").items():
        for entry in entries:
            name, _, span = entry.partition(" @ ")
            first, _, last = span.partition("-")
            bounds = [catalog.order(each or release) for each in (first, release, last)]
            if bounds == sorted(bounds):
                files[name] = file
    return files
