"""Do on paper what the loader does: follow a library's links, and look for each symbol."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from layout.errors import LayoutError
from layout.extensions import extension, library_names, tables
from layout.extensions.builds import Part, Torch
from layout.extensions.extension import Extension


class Siblings:
    """The libraries that come with an extension: in its package, or in folders that it names."""

    def __init__(self, package: Sequence[Extension]) -> None:
        self._exports = {symbol for each in package for symbol in each.binary.exports}
        self._by_name = defaultdict(list)
        for each in package:
            # A renamed copy of CUDA's runtime keeps its soname, but nothing loads it by that.
            is_renamed = library_names.accelerator(each.binary.soname or "")
            soname = None if is_renamed else each.binary.soname
            for name in {each.path.name, each.path.name.lower(), soname}:
                self._by_name[name].append(each)
        self._on_disk: dict[str, Extension | None] = {}
        self._linked: dict[Extension, list[Extension]] = {}

    def find(self, name: str, near: Extension) -> Extension | None:
        """The library that `near` means by a name. Of several, it is the one closest to it.

        It need not be on the loader's path, as a package may load its libraries one by one.
        """
        if library_names.is_torchs(name):
            return None
        if found := self._by_name.get(name):
            return max(found, key=lambda each: len({*each.path.parents} & {*near.path.parents}))
        paths = (f"{folder}/{name}" for folder in (near.path.parent, *_search_path(near)))
        path = next(map(os.path.realpath, filter(os.path.isfile, paths)), None)
        if path and path not in self._on_disk:
            try:
                with open(path, "rb") as stream:
                    self._on_disk[path] = extension.read(Path(path), stream)
            except (LayoutError, OSError):
                self._on_disk[path] = None
        return self._on_disk[path] if path else None

    def linked(self, root: Extension) -> list[Extension]:
        """`root`, and the siblings that load with it."""
        if root not in self._linked:
            self._linked[root] = found = [root]
            for each in found:
                siblings = dict.fromkeys(self.find(name, each) for name in each.binary.links)
                found += [sibling for sibling in siblings if sibling and sibling not in found]
        return self._linked[root]

    def needs(self, library: Extension) -> dict[str, str | None]:
        """The imports that are left for torch to supply.

        A package may load a sibling first, and globally. So one that is not linked can supply
        a name too, unless that name is torch's own.
        """

        def is_supplied(symbol: str) -> bool:
            if any(symbol in each.binary.exports for each in self.linked(library)):
                return True
            platform = library.binary.platform
            return symbol in self._exports and not tables.table(platform).homes(symbol)

        return {s: home for s, home in library.imports.items() if home or not is_supplied(s)}


def _search_path(library: Extension) -> list[str]:
    origin, folders = str(library.path.parent), library.binary.search_path
    return [re.sub(r"\$ORIGIN|\$\{ORIGIN}", lambda _: origin, folder) for folder in folders]


class Missing(NamedTuple):
    """What the loader would not find."""

    symbols: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()


def link(root: Extension, siblings: Siblings, torch: Torch) -> Missing:
    """Load `root` into a process that has imported torch, which makes no symbol global."""
    loaded = siblings.linked(root)
    search_path = [folder for each in loaded for folder in _search_path(each)]
    links = dict.fromkeys(
        name for each in loaded for name in each.binary.links if not siblings.find(name, each)
    )
    scope = _scope(list(links), torch)
    parts = {name: part for name, part in scope.items() if part}

    def is_missing(symbol: str, home: str | None) -> bool:
        if home:
            return home in parts and symbol not in parts[home].exports
        if any(symbol in part.exports for part in parts.values()):
            return False
        if len(parts) < len(scope):  # It may be in a library that is not here.
            return not parts.keys().isdisjoint(
                tables.table(torch.platform).homes_in_any_abi(symbol)
            )
        # macOS looks in every library for a symbol that names none.
        return not (torch.platform.startswith("macos") and torch.exporter(symbol))

    needs = {need for each in loaded for need in siblings.needs(each).items()}
    return Missing(
        tuple(sorted({symbol for symbol, home in needs if is_missing(symbol, home)})),
        tuple(name for name in links if torch.lacks(name, search_path)),
    )


def _scope(links: list[str], torch: Torch) -> dict[str, Part | None]:
    """The libraries of torch that these links reach, directly or through each other."""
    scope: dict[str, Part | None] = {}
    for name in links:
        if name not in scope and library_names.is_torchs(name):
            scope[name] = part = torch.part(name)
            links += part.links if part else ()
    return scope
