"""What `cdefs/` holds: the releases, and which revision of each file applies to one."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

_ROOT = files("layout_cdefs")


def order(release: str) -> tuple[int, ...]:
    """A sort key for release names, so that 2.9 comes before 2.10."""
    return tuple(int(part) for part in release.split("."))


@cache
def table(name: str) -> dict[str, Any]:
    """One of the JSON tables, such as `releases`, `platforms` or `traits`."""
    return dict(json.loads(_ROOT.joinpath(f"{name}.json").read_text("utf-8")))


def supported() -> tuple[str, ...]:
    """The names of the supported releases, oldest first."""
    return tuple(sorted(table("releases"), key=order))


@cache
def revisions() -> dict[str, tuple[str, ...]]:
    """For each struct and enum, its files' names: the release in which each starts to apply.

    A name such as `2.2@libc++` applies only with that standard library.
    """
    return {
        folder.name: tuple(file.name[:-2] for file in folder.iterdir() if file.name.endswith(".h"))
        for folder in _ROOT.iterdir()
        if folder.is_dir() and folder.name not in ("platform", "__pycache__")
    }


def newest(starts: Any, release: str) -> str | None:
    """Of the releases in `starts`, the newest that is not after `release`."""
    return max((s for s in starts if order(s) <= order(release)), key=order, default=None)


def revision(name: str, release: str, standard_library: str) -> str | None:
    """The file that declares a struct or enum in `release`, if there is one."""
    files = revisions().get(name, ())
    starts = {each: each for each in files if "@" not in each} | {
        each.partition("@")[0]: each for each in files if each.endswith(f"@{standard_library}")
    }
    start = newest(starts, release)
    return start and starts[start]


@cache
def source(folder: str, revision: str) -> str:
    """The text of one declaration file."""
    return _ROOT.joinpath(folder).joinpath(f"{revision}.h").read_text("utf-8")


def measured_version(build_id: str | None) -> str | None:
    """The version of a libc10 that was measured, such as `2.13.0`."""
    rows = table("releases").values()
    return next((row["measured"] for row in rows if build_id in row["build_ids"]), None)
