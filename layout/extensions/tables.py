"""What each version of torch exports, links and asserts, as `tools/add-release` recorded it.

A platform's table is one file of JSON, packed with xz. Under `versions` it lists the versions,
oldest first. Each other key is a section, which files its names by the versions that have them:

    "exports libc10.so": {"2.3.0-2.12.1": ["_ZN3c104impl3cow23materialize_cow_storage..."]}

So a name is stored once, and a version costs only what it changed.
"""

from __future__ import annotations

import json
import lzma
import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from layout.abi import catalog, platforms
from layout.extensions import symbols

FOLDER = Path(__file__).with_name("data")

Versions: TypeAlias = frozenset[str]
"""Exact versions, such as `2.9.0` and `2.9.1`: a patch can change symbols and lines too."""
Facts: TypeAlias = Mapping[str, Iterable[str]]
"""The names in each section, for one version."""

NONE: Versions = frozenset()
LIBRARIES, ASSERTIONS, LINKS, EXPORTS = "libraries", "assertions", "links {}", "exports {}"


def release_of(version: str) -> str:
    return version.rpartition(".")[0]


def releases_of(versions: Iterable[str]) -> tuple[str, ...]:
    """The releases that these versions belong to, oldest first."""
    return tuple(sorted({release_of(each) for each in versions}, key=catalog.order))


def header_name(path: str) -> str:
    """`c10/core/TensorImpl.h`, wherever the compiler found it, and with whichever slashes."""
    parts: list[str] = []
    for part in re.split(r"[\\/]+", path):
        if part == "..":
            del parts[-1:]
        elif part != ".":
            parts.append(part)
    return f"/{'/'.join(parts)}".rpartition("/include/")[2].lstrip("/")


def readings(place: str, beside: Container[str]) -> list[str]:
    """The lines that an assertion may stand for, given the others in its library.

    One object file can give a line as one less than the others do. Torch 2.16's own
    libtorch_cpu.so for aarch64 has both `ivalue.h:662` and `:663` for one assertion.
    """
    header, _, line = place.rpartition(":")
    following = f"{header}:{int(line) + 1}"
    return [place, following] if following in beside else [place]


class Table:
    """One platform's table."""

    def __init__(self, packed: bytes) -> None:
        sections = json.loads(lzma.decompress(packed))
        self.versions: tuple[str, ...] = tuple(sections.pop("versions"))
        self._groups: dict[str, list[tuple[Versions, list[str]]]] = {
            section: [(self._expand(spans), names) for spans, names in groups.items()]
            for section, groups in sections.items()
        }
        self._indexes: dict[str, dict[str, Versions]] = {}

    def index(self, section: str) -> Mapping[str, Versions]:
        """Each name in a section, with the versions that have it."""
        if section not in self._indexes:
            self._indexes[section] = index = {}
            for versions, names in self._groups.get(section, ()):
                index.update(dict.fromkeys(names, versions))
        return self._indexes[section]

    def names(self, section: str, version: str) -> frozenset[str]:
        """What one version has in a section."""
        groups = self._groups.get(section, ())
        return NONE.union(*(names for versions, names in groups if version in versions))

    def facts(self, version: str) -> Facts:
        return {section: self.names(section, version) for section in self._groups}

    def homes(self, symbol: str) -> dict[str, Versions]:
        """The libraries that have ever exported exactly this name, and in which versions."""
        return {
            library: exports[symbol]
            for library, exports in self._exports.items()
            if symbol in exports
        }

    def homes_in_any_abi(self, symbol: str) -> dict[str, Versions]:
        """As `homes`, for any build. PyPI has each version with only one of the string ABIs."""
        homes = self.homes(symbol)
        if len(NONE.union(*homes.values())) < len(self.versions):
            for twin in self.twins(symbol):
                for library, versions in self.homes(twin).items():
                    homes[library] = homes.get(library, NONE) | versions
        return homes

    def twins(self, symbol: str) -> list[str]:
        """The names that the same function has under the other string ABI."""
        abi = symbols.string_abi([symbol])
        return [
            other
            for other in self.overloads(symbol)
            if symbols.string_abi([other]) != abi
            and symbols.without_abi(other) == symbols.without_abi(symbol)
        ]

    def string_abi(self, symbol: str) -> str | None:
        """The ABI that a name belongs to. An old one does not show that it returns a string."""
        shown = symbols.string_abi([symbol])
        return symbols.OLD_STRING if shown is None and self.twins(symbol) else shown

    def overloads(self, symbol: str) -> Iterator[str]:
        """The other names that start as this one does, which its overloads are among."""
        names = self._sorted_symbols
        for stem in symbols.stems(symbol):
            alike = names[bisect_left(names, stem) : bisect_left(names, stem + chr(sys.maxunicode))]
            yield from (name for name in alike if name != symbol)

    @cached_property
    def headers(self) -> frozenset[str]:
        """The headers that have ever had an assertion."""
        return frozenset(place.rpartition(":")[0] for place in self.index(ASSERTIONS))

    @cached_property
    def _exports(self) -> dict[str, Mapping[str, Versions]]:
        return {each: self.index(EXPORTS.format(each)) for each in self.index(LIBRARIES)}

    @cached_property
    def _sorted_symbols(self) -> list[str]:
        return sorted(name for exports in self._exports.values() for name in exports)

    def _expand(self, spans: str) -> Versions:
        ends = ([self.versions.index(end) for end in span.split("-")] for span in spans.split())
        return NONE.union(*(self.versions[each[0] : each[-1] + 1] for each in ends))


def runs(chosen: Iterable[str], among: Sequence[str]) -> list[list[str]]:
    """The chosen items, split wherever one of `among` is left out."""
    chosen = set(chosen)
    return [list(run) for is_chosen, run in groupby(among, chosen.__contains__) if is_chosen]


def pack(facts: Mapping[str, Facts]) -> bytes:
    """The file for the facts of each version. The same facts always give the same JSON."""
    versions = sorted(facts, key=catalog.order)
    having: dict[tuple[str, str], list[str]] = defaultdict(list)
    for version in versions:
        for section, names in facts[version].items():
            for name in names:
                having[section, name].append(version)

    @cache
    def spans(chosen: tuple[str, ...]) -> str:
        return " ".join(f"{run[0]}-{run[-1]}" for run in runs(chosen, versions))

    sections: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (section, name), chosen in sorted(having.items()):
        sections[section][spans(tuple(chosen))].append(name)
    return lzma.compress(json.dumps({"versions": versions, **sections}, indent=0).encode())


def file_of(platform: str, folder: Path = FOLDER) -> Path:
    return folder / f"{platform}.json.xz"


@cache
def table(platform: str) -> Table:
    """A modelled platform's table. Any other gets the default's, whose assertions hold there."""
    known = platform if platform in platforms.names() else platforms.DEFAULT
    return Table(file_of(known).read_bytes())
