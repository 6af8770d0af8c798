"""`layout.fits`: find what was asked about, read it, and judge it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from layout.abi import Release
from layout.abi.folders import PathLike, typed_path
from layout.errors import LayoutError
from layout.extensions import builds, extension, lookup, packages, pasted, verdicts
from layout.extensions.builds import Torch
from layout.extensions.packages import Package
from layout.extensions.report import Judged, Report, Unreadable

Progress: TypeAlias = Callable[[int, int], None]
"""Is told the bytes that have been read, and their total."""


def fits(path: PathLike | None = None, release: Release | PathLike | None = None) -> Report:
    """Which torch an extension was built for, and whether it is safe on `release`.

    `path` is a library, a wheel, a folder, the name of an installed package, or text with a
    mangled symbol in it. By default it is every extension in this environment. `release` is a
    release's name or a torch folder, by default the installed torch. Nothing is loaded or imported.
    """
    report = check([] if path is None else [path], builds.chosen(release))
    if path is not None and report.errors and not report.packages and not report.symbols:
        raise LayoutError("\n".join(map(str, report.errors)))
    return report


def check(words: Sequence[PathLike], torch: Torch, progress: Progress | None = None) -> Report:
    """As `fits`, for the words of a command line."""
    names, targets = pasted.symbols_and_targets(words)
    errors: list[Unreadable] = []
    with ExitStack() as wheels:
        found = _packages(targets, wheels, errors) if words else packages.in_environment()
        judged = _judge(found, torch, errors, progress or (lambda done, total: None))
    if not words:
        judged = [each for each in judged if any(x.verdict != "no torch" for x in each.libraries)]
    symbols = tuple(lookup.look_up(name, torch) for name in names)
    is_alone = len(targets) == len(found) == 1 and not names
    return Report(torch, tuple(judged), symbols, tuple(errors), names_packages=not is_alone)


def _judge(
    found: Sequence[Package], torch: Torch, errors: list[Unreadable], progress: Progress
) -> list[Judged]:
    done, total = 0, sum(member.size for package in found for member in package.members)

    def within(nbytes: int) -> None:
        progress(done + nbytes, total)

    judged = []
    for package in found:
        extensions: list[extension.Extension] = []
        earlier_errors = len(errors)
        for member in package.members:
            with _noting(member.path, errors), package.open(member, within) as stream:
                extensions += filter(None, [extension.read(member.path, stream)])
            done += member.size
        if extensions or len(errors) == earlier_errors:
            with _noting(Path(package.name), errors):
                judged.append(Judged(package.name, verdicts.judge(extensions, torch)))
    return judged


@contextmanager
def _noting(path: Path, errors: list[Unreadable]) -> Iterator[None]:
    """What is wrong with one file does not stop the others."""
    try:
        yield
    except (LayoutError, OSError) as error:
        errors.append(Unreadable(path, getattr(error, "strerror", None) or str(error)))


def _packages(
    targets: Sequence[PathLike], wheels: ExitStack, errors: list[Unreadable]
) -> list[Package]:
    found: list[Package | Path] = []
    for target in targets:
        with _noting(typed_path(target), errors):
            found += _meant_by(target)
    opened = []
    for each in found:
        if isinstance(each, Package):
            opened.append(each)
        else:
            with _noting(each, errors):
                opened.append(packages.in_wheel(each, wheels))
    return opened


def _meant_by(target: PathLike) -> list[Package | Path]:
    """A word is a path first. A folder of mere sources gives way to the installed package."""
    path = typed_path(target)
    name = target.strip() if isinstance(target, str) else ""
    is_name = re.fullmatch(r"\w[\w.-]*", name, re.ASCII) and not packages.is_compiled(path)
    if not (str(target) and os.path.exists(path)):
        if not is_name:
            raise LayoutError("there is no such file")
        return [packages.named(name)]
    try:
        return packages.at(path)
    except packages.NothingCompiled:
        with suppress(LayoutError):
            if is_name:
                return [packages.named(name)]
        raise
