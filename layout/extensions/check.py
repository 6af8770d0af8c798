"""`layout.fits`: find what was asked about, read it, and judge it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from layout.abi import Release
from layout.abi.folders import PathLike, typed_path
from layout.errors import LayoutError
from layout.extensions import builds, extension, lookup, packages, verdicts
from layout.extensions.builds import Torch
from layout.extensions.packages import Package
from layout.extensions.report import Judged, Report, Unreadable


def fits(path: PathLike | None = None, release: Release | PathLike | None = None) -> Report:
    """Which torch an extension was built for, and whether it is safe on `release`.

    `path` is a library, a wheel, a folder, the name of an installed package, or text with a
    mangled symbol in it. By default it is every extension in this environment. `release` is a
    release's name or a torch folder, by default the installed torch. Nothing is loaded or imported.
    """
    report = check([] if path is None else [path], builds.chosen(release))
    if path is not None and report.errors and not report.packages:
        raise LayoutError("\n".join(map(str, report.errors)))
    return report


def check(
    targets: Sequence[PathLike], torch: Torch, progress: Callable[[int, int], None] | None = None
) -> Report:
    """As `fits`, for several. `progress` is told the bytes that are read, and their total."""
    if names := _pasted_symbols(targets):
        return Report(torch, symbols=tuple(lookup.look_up(name, torch) for name in names))
    errors: list[Unreadable] = []
    judged = []
    with ExitStack() as wheels:
        found = _packages(targets, wheels, errors)
        done, total = 0, sum(member.size for package in found for member in package.members)
        for package in found:
            extensions: list[extension.Extension] = []
            earlier_errors = len(errors)
            for member in package.members:
                if progress:
                    progress(done, total)
                done += member.size
                with _noting(member.path, errors), package.open(member) as stream:
                    extensions += filter(None, [extension.read(member.path, stream)])
            if extensions or len(errors) == earlier_errors:
                with _noting(Path(package.name), errors):
                    judged.append(Judged(package.name, verdicts.judge(extensions, torch)))
    if not targets:
        judged = [each for each in judged if any(x.verdict != "no torch" for x in each.libraries)]
    is_plain = len(targets) == len(judged) == 1 and len(found) == 1
    return Report(torch, tuple(judged), errors=tuple(errors), names_packages=not is_plain)


@contextmanager
def _noting(path: Path, errors: list[Unreadable]) -> Iterator[None]:
    """What is wrong with one file does not stop the others."""
    try:
        yield
    except (LayoutError, OSError) as error:
        errors.append(Unreadable(path, getattr(error, "strerror", None) or str(error)))


def _pasted_symbols(targets: Sequence[PathLike]) -> list[str]:
    """An error that is pasted without quotes arrives as many words, of which some are paths."""
    words = [each for each in targets if isinstance(each, str) and not os.path.exists(each)]
    names = lookup.symbols_in(" ".join(words))
    if names == words and names and names[0].startswith("torch_"):  # As many a package does.
        return [name for name in names if lookup.known(name, "linux-x86_64").versions]
    return names


def _packages(
    targets: Sequence[PathLike], wheels: ExitStack, errors: list[Unreadable]
) -> list[Package]:
    found: list[Package | Path] = [] if targets else [*packages.in_environment()]
    for target in targets:
        with _noting(path := typed_path(target), errors):
            if os.path.exists(path) and str(target):
                found += packages.at(path)
            elif isinstance(target, str) and re.fullmatch(r"[\w.-]+", target.strip(), re.ASCII):
                found.append(packages.named(target.strip()))
            else:
                raise LayoutError("there is no such file, and no mangled symbol in these words")
    opened = []
    for each in found:
        if isinstance(each, Package):
            opened.append(each)
        else:
            with _noting(each, errors):
                opened.append(packages.in_wheel(each, wheels))
    return opened
