"""Answer for a symbol from an error message: which releases have it, and under which string ABI."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from layout.abi import platforms
from layout.extensions import symbols, tables
from layout.extensions.builds import Torch


@dataclass(frozen=True)
class Symbol:
    """What the tables know of one symbol."""

    name: str
    demangled: str
    platform: str
    versions: tuple[str, ...]
    """The versions that have it, if they are built with its string ABI."""
    libraries: tuple[str, ...]
    string_abi: str | None
    """None if it is the same under both."""
    found_in: str | None
    """The library that has it in the torch that is judged against."""

    @property
    def releases(self) -> tuple[str, ...]:
        return tables.releases_of(self.versions)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "demangled": self.demangled,
            "platform": self.platform,
            "releases": list(self.releases),
            "versions": list(self.versions),
            "libraries": list(self.libraries),
            "string_abi": self.string_abi,
            "found_in": self.found_in,
        }


def look_up(spelling: str, torch: Torch) -> Symbol:
    """Its mangling tells which system a symbol is from, and macOS puts `_` before it."""
    name = re.sub(r"^_(?=_Z|aoti_torch_|torch_|THP)", "", spelling)
    if name.startswith("?"):
        system = "windows"
    elif name != spelling or "St3__1" in name:
        system = "macos"
    else:
        system = "linux" if name.startswith("_Z") else ""
    platform = torch.platform if torch.platform.startswith(system) else platforms.parse(system)
    found = known(name, platform)
    if (there := torch.on(platform)).platform != platform:
        return found
    exporters = (each.exporter(name) for each in there.patches())
    return replace(found, found_in=next(filter(None, exporters), None))


def known(name: str, platform: str) -> Symbol:
    """What the tables alone say."""
    table = tables.table(platform)
    homes = table.homes_in_any_abi(name)
    having = tables.NONE.union(*homes.values())
    return Symbol(
        name,
        symbols.demangled(name),
        platform,
        tuple(version for version in table.versions if version in having),
        tuple(sorted(homes)),
        table.string_abi(name) if platform.startswith("linux") else None,
        None,
    )
