"""Name releases and builds of torch."""

from __future__ import annotations

from collections.abc import Sequence

from layout.abi import catalog, platforms, release
from layout.extensions import tables
from layout.extensions.builds import NamedTorch, Torch
from layout.extensions.lookup import Symbol
from layout.wording import joined


def has_other_abi(symbol: Symbol, torch: Torch) -> bool:
    return bool(symbol.string_abi and torch.string_abi and symbol.string_abi != torch.string_abi)


def span(releases: Sequence[str], word: str = "or") -> str:
    """`2.11 or 2.12`, or `2.3 to 2.12`."""
    return _ranges(tables.runs(releases, catalog.supported()), word)


def _ranges(runs: list[list[str]], word: str) -> str:
    parts = [[f"{run[0]} to {run[-1]}"] if len(run) > 2 else run for run in runs]
    return joined([each for part in parts for each in part], word)


def patch_span(chosen: Sequence[str], platform: str) -> str:
    """As `span`, but a patch is named where the others of its release are not chosen."""
    every = tables.table(platform).versions
    split = tables.releases_of(set(every) - set(chosen))

    def spelled(version: str) -> str:
        return version if tables.release_of(version) in split else tables.release_of(version)

    runs = [list(dict.fromkeys(map(spelled, run))) for run in tables.runs(chosen, every)]
    return _ranges(runs, "and")


def this_is(torch: Torch) -> str:
    place = "" if torch.platform in (platforms.host(), platforms.DEFAULT) else f"@{torch.platform}"
    if isinstance(torch, NamedTorch):
        return f"judged against torch {torch.version}{place}"
    return f"this is torch {torch.name}{place}"


def on_pypi(releases: Sequence[str], platform: str, abi: str) -> list[str]:
    """Those of these releases whose wheels on PyPI have this string ABI."""
    platform = platform if platform in platforms.names() else platforms.DEFAULT
    return [name for name in releases if release(f"{name}@{platform}").string_abi == abi]
