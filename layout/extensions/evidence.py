"""Which versions of torch a library can have been built for, by each kind of evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from typing import Literal

from layout.abi import platforms
from layout.extensions import library_names, tables
from layout.extensions.extension import Extension
from layout.extensions.linking import Siblings
from layout.extensions.tables import NONE, Table, Versions


@dataclass(frozen=True)
class Evidence:
    """What one kind of witness allows."""

    kind: Literal["symbols", "assertions", "libraries", "siblings"]
    count: int
    """How many symbols, lines of headers, libraries of torch or siblings there were to go by."""
    versions: Versions

    @property
    def releases(self) -> tuple[str, ...]:
        return tables.releases_of(self.versions)


def of_package(
    package: Sequence[Extension], siblings: Siblings
) -> dict[Extension, tuple[Evidence, ...]]:
    """Each library's evidence. Those that are built together speak for each other if they agree."""
    homes = defaultdict(list)
    for each in package:
        homes[_home(each.path)].append(each)
    groups = [*homes.values(), *map(siblings.linked, package)]
    own = {each: _own(each, siblings.needs(each)) for each in set().union(*groups)}
    together: dict[Extension, set[Extension]] = defaultdict(set)
    for group in groups:
        witnesses = [each for each in group if own[each]]
        for each in witnesses:
            together[each].update(witnesses)
    found = {}
    for each in package:
        found[each], others = own[each], together[each] - {each}
        theirs = allowed_by([witness for other in others for witness in own[other]])
        if NONE < (allowed := allowed_by(own[each])) & theirs < allowed:
            found[each] += (Evidence("siblings", len(others), theirs),)
    return found


def _home(path: Path) -> Path:
    """The wheel or the Python package that a library is in. A loose library stands alone."""
    homes = (each for each in path.parents if isfile(each) or isfile(each / "__init__.py"))
    return [path, *homes][-1]


def _own(library: Extension, needs: Mapping[str, str | None]) -> tuple[Evidence, ...]:
    """The evidence in a library that needs these symbols of torch."""
    if not needs:
        return ()
    table, found = tables.table(library.binary.platform), []
    links = set(filter(library_names.is_torchs, library.binary.links))
    is_modelled = library.binary.platform in platforms.names()
    if is_modelled:
        found.append(Evidence("symbols", len(needs), _by_symbols(table, needs, links)))
    places = {each for each in library.assertions if each.rpartition(":")[0] in table.headers}
    if places:
        found.append(Evidence("assertions", len(places), _by_assertions(table, places)))
    if is_modelled and (allowed := _by_libraries(table, links)) != _every(table):
        found.append(Evidence("libraries", len(links), allowed))
    return tuple(found)


def allowed_by(evidence: Sequence[Evidence]) -> Versions:
    return frozenset.intersection(*(each.versions for each in evidence)) if evidence else NONE


def _every(table: Table) -> Versions:
    return frozenset(table.versions)


def _common(table: Table, allowed: Iterator[Versions]) -> Versions:
    return _every(table).intersection(*set(allowed))


def _by_symbols(table: Table, needs: Mapping[str, str | None], links: set[str]) -> Versions:
    """A wheel that lacks a library, such as CUDA's, cannot speak against that one's symbols."""
    having = table.index(tables.LIBRARIES)
    lacking_a_link = _every(table) - _common(table, (having.get(name, NONE) for name in links))

    def allowed(symbol: str, home: str | None) -> Versions:
        homes = table.homes_in_any_abi(symbol)
        if home:
            return homes.get(home, NONE) | _every(table) - having.get(home, NONE)
        can_tell = NONE.union(*(having[name] for name in homes))
        return NONE.union(*homes.values()) | lacking_a_link - can_tell

    return _common(table, (allowed(symbol, home) for symbol, home in needs.items()))


def _by_assertions(table: Table, places: set[str]) -> Versions:
    having = table.index(tables.ASSERTIONS)

    def allowed(place: str) -> Versions:
        return NONE.union(*(having.get(each, NONE) for each in tables.readings(place, places)))

    return _common(table, map(allowed, places))


def _by_libraries(table: Table, links: set[str]) -> Versions:
    """A version is ruled out if it has CUDA, and yet lacks one of the libraries that are linked."""
    having = table.index(tables.LIBRARIES)
    with_cuda = NONE.union(*(v for name, v in having.items() if library_names.accelerator(name)))
    without_cuda = _every(table) - with_cuda
    return _common(table, (having[name] | without_cuda for name in links if name in having))
