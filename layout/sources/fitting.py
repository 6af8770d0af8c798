"""Decide, by probing, which release's layout an imported torch has.

A release is probed as itself. A nightly or a source build, such as `2.6.0a0+ecf3bae`, was made
between releases and may have the layout of either, so its neighbours are probed too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from layout.abi import catalog, folders, versions
from layout.abi.release import Release, release_of
from layout.decode.source import Source
from layout.errors import UnsupportedRelease
from layout.sources import probes
from layout.sources.memory import ProcessMemory
from layout.wording import joined

_DIFFERENCES_LISTED = 5


class Fit(NamedTuple):
    source: Source
    notes: tuple[str, ...] = ()
    """For a build that is not a release: what it is read as, and what is in doubt."""


def fit(torch: Any, version: str) -> Fit:
    """Find the release that reads the probe tensors as torch does, or raise UnsupportedRelease."""
    library, read = folders.library_in(Path(torch.__file__).parent), ProcessMemory().read
    is_release = not versions.is_prerelease(version)
    names = [version] if is_release else _neighbours(version)
    sources = [Source.of_process(release_of(name, library), read) for name in names]
    findings = [list(probes.probe_facts(torch, source)) for source in sources]
    fitting = [source for source, facts in zip(sources, findings, strict=True) if _hold(facts)]
    if not fitting:
        refuse_unless(findings[0], *(source.release for source in sources))
    if is_release:
        return Fit(fitting[0])
    closer = [source for source in fitting if _reads_symbolic_shapes(torch, source)]
    releases = [source.release for source in closer or fitting]
    doubts = ["fields that the probe tensors leave empty"]
    if not closer:
        doubts.append("symbolic shapes")
    if differing := _differing(releases):
        doubts.append(f"the parts in which those releases differ ({', '.join(differing)})")
    notes = (
        f"torch {version} is not a release: the probes fit {_names(releases)}, "
        f"so it is read as {releases[0].name}",
        f"the probes could not confirm {joined(doubts, 'or')}; `c10-layout verify` can",
    )
    return Fit((closer or fitting)[0], notes)


def refuse_unless(facts: Iterable[probes.Fact], *releases: Release) -> None:
    """Raise UnsupportedRelease unless all the facts hold. They are those of the first release."""
    wrong = {(fact.struct, fact.field): fact for fact in facts if not fact.holds}
    if wrong:
        lines = [
            f"\n  {struct}::{field} reads as {decoded}, but should be {real}"
            for struct, field, decoded, real in wrong.values()
        ]
        raise UnsupportedRelease(
            f"this build is not laid out as torch {_names(releases, 'or')} is, "
            "so it will not be read. `c10-layout verify` reports its real layout."
            + "".join(lines[:_DIFFERENCES_LISTED])
        )


def _neighbours(version: str) -> list[str]:
    """The release that the version names, then the one before it and the one after."""
    names = catalog.supported()
    at = names.index(versions.nearest(version))
    return [names[i] for i in (at, at - 1, at + 1) if 0 <= i < len(names)]


def _hold(facts: Iterable[probes.Fact]) -> bool:
    return all(fact.holds for fact in facts)


def _reads_symbolic_shapes(torch: Any, source: Source) -> bool:
    try:
        return _hold(probes.symbolic_facts(torch, source))
    except Exception:  # Torch's way to make one is private, and an unknown build may change it.
        return False


def _differing(releases: Sequence[Release]) -> list[str]:
    """The structs and enums that are not the same in all of these releases."""
    first, *others = (
        {name: dict(release.enum(name)) for name in release.enum_names}
        | {s.name: [(f.path, f.bit_offset) for f in s] for s in release.structs_in_order()}
        for release in releases
    )
    return sorted(name for name in first if any(first[name] != each.get(name) for each in others))


def _names(releases: Sequence[Release], word: str = "and") -> str:
    return joined([release.name for release in releases], word)
