"""Put the verdicts on a package into sentences."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from layout.abi import catalog, versions
from layout.extensions import library_names, lookup, symbols, tables
from layout.extensions.builds import Torch
from layout.extensions.lookup import Symbol
from layout.extensions.text import phrases
from layout.extensions.verdicts import FAULTS, Library
from layout.render.lines import Line
from layout.wording import joined

_STYLES = {"fits": "green", "stable": "green", "unknown": "yellow", "no torch": "dim"}
_WITNESSES = {
    "symbols": "its symbols",
    "assertions": "its assertion lines",
    "libraries": "its links",
    "siblings": "its siblings",
}
_MOST_NAMED = 4


def package_lines(libraries: Sequence[Library], torch: Torch) -> list[Line]:
    """A headline, a sentence for each finding, what to do, the evidence, and then each library."""
    using = [each for each in libraries if each.verdict != "no torch"]
    if not using:
        return [[("does not use torch" if libraries else "has no compiled library", "")]]
    torch = torch.on(using[0].platform)
    built_for = _shared_releases(using)
    sentences = [*_findings(using, torch), *_advice(using, built_for, torch)]
    lines: list[Line] = [[(f"{_origin(using, built_for)}; {phrases.this_is(torch)}", "bold")]]
    lines += ([(f"  {sentence}", style)] for sentence, style in sentences)
    if witnesses := _evidence(using):
        lines.append([(f"  evidence: {witnesses}", "dim")])
    return [*lines, *_listing(libraries)]


def _shared_releases(libraries: Sequence[Library]) -> tuple[str, ...]:
    """The releases that all of the libraries with any evidence allow."""
    allowed = [each.built_for for each in libraries if each.evidence]
    return tuple(r for r in catalog.supported() if allowed and all(r in each for each in allowed))


def _origin(libraries: Sequence[Library], built_for: Sequence[str]) -> str:
    witnessed = [each for each in libraries if each.evidence]
    if built_for and all(each.is_stable for each in witnessed):
        return f"built for the stable ABI of torch {phrases.span(built_for)}"
    if built_for:
        return f"built for torch {phrases.span(built_for)}"
    if not witnessed:
        return "nothing tells which torch it was built for"
    if all(each.built_for for each in witnessed):
        return "its libraries were built for different releases of torch"
    return (
        f"built for a torch that is none of {phrases.span(catalog.supported())}, such as a nightly"
    )


def _findings(libraries: Sequence[Library], torch: Torch) -> Iterator[tuple[str, str]]:
    """One sentence for all the libraries that have the same thing to be said of them."""
    groups: dict[tuple[str, str], list[Library]] = defaultdict(list)
    for library in sorted(libraries, key=lambda each: (*FAULTS, each.verdict).index(each.verdict)):
        groups[library.verdict, _finding(library, torch)].append(library)
    for (verdict, finding), group in groups.items():
        if verdict == "missing symbols":
            yield from ((each, "red") for each in _will_not_load(group, torch))
            continue
        if len(group) < len(libraries):
            finding = f"{len(group)} of its libraries {finding}"
        elif len(group) > 1:
            finding = f"its {len(group)} libraries {finding}"
        yield finding, _STYLES.get(verdict, "red")
    if lacking := [
        n for each in libraries if each.verdict in FAULTS[:2] for n in each.missing_libraries
    ]:
        yield f"it also needs {_libraries(lacking)}", "red"
    if patches := sorted({each for library in libraries for each in library.fails_on}):
        yield f"but torch {joined(patches)} would not load it, for lack of symbols", "yellow"


def _finding(library: Library, torch: Torch) -> str:
    """What a library would do. It reads rightly after any number of libraries, or none."""
    if library.verdict == "wrong layout":
        loads = "would find every symbol" if library.missing_libraries else "would load"
        changes = ", and ".join(library.changes)
        return f"{loads}, and misread tensors: {changes}"
    if library.verdict == "missing library":
        return f"will not load without {_libraries(library.missing_libraries)}"
    if library.verdict == "unknown":
        return _doubt(library, torch)
    if library.verdict == "stable":
        return "would load, and use only the stable ABI, which hides every struct"
    if library.verdict == "fits":
        return "would load, and read tensors at the right offsets"
    return ""


def _doubt(library: Library, torch: Torch) -> str:
    if library.platform != torch.platform:
        return f"cannot be judged: that takes a torch for {library.platform}"
    if torch.release is None:
        why = f"the layouts of torch {torch.version} are not known here"
    elif not library.built_for:
        why = "nothing tells whether the layouts agree"
    elif torch.name not in library.built_for:
        why = "the build is for another release, and torch promises nothing across releases"
    else:
        why = f"nothing shows that the build is for {torch.name} and for no other"
    return f"would load, but {why}"


def _libraries(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    shown = joined([*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names)
    kinds = set(map(library_names.accelerator, names))
    if len(kinds) == 1 and None not in kinds:
        return f"{kinds.pop()}'s {shown}, which this torch lacks"
    return f"{shown}, which cannot be found"


def _will_not_load(libraries: Sequence[Library], torch: Torch) -> Iterator[str]:
    """Name the first few functions that are missing, and why."""
    missing = {name for library in libraries for name in library.missing}
    named = sorted({symbols.short_name(name): name for name in sorted(missing)}.items())
    opening = "will not load: it needs"
    for short, name in named[:_MOST_NAMED]:
        yield f"{opening} {short}{_why_missing(lookup.known(name, torch.platform), torch)}"
        opening = "  and"
    if more := len(named[_MOST_NAMED:]):
        yield f"  and {more:,} more, which --json lists"


def _why_missing(symbol: Symbol, torch: Torch) -> str:
    if library := torch.exporter(symbol.name):
        return f", which is in {library}, but it does not look there"
    here = versions.nearest(torch.version) if torch.version[:1].isdigit() else torch.name
    if phrases.has_other_abi(symbol, torch) and here in symbol.releases:
        return (
            f" with the {symbol.string_abi} std::string, but this torch has the {torch.string_abi}"
        )
    short = symbols.short_name(symbol.name)
    overloads = tables.table(torch.platform).overloads(symbol.name)
    is_overloaded = any(symbols.short_name(o) == short and torch.exporter(o) for o in overloads)
    which = " in a form that" if is_overloaded else ", which"
    if not symbol.versions:
        return f"{which} no torch from {phrases.span(catalog.supported())} on PyPI has"
    first, last = symbol.releases[0], symbol.releases[-1]
    if here[:1].isdigit() and catalog.order(last) < catalog.order(here):
        return f"{which} torch last had in {last}"
    if here[:1].isdigit() and catalog.order(first) > catalog.order(here):
        return f"{which} torch first had in {first}"
    having = phrases.patch_span(symbol.versions, symbol.platform)
    return f"{which} this build lacks, unlike torch {having}"


def _advice(
    libraries: Sequence[Library], built_for: Sequence[str], torch: Torch
) -> Iterator[tuple[str, str]]:
    broken = [each for each in libraries if each.verdict in FAULTS[:2]]
    abis = {each.string_abi for each in broken} - {None, torch.string_abi}
    lacking = [name for each in libraries for name in each.missing_libraries]
    kind = library_names.accelerator_among(lacking)
    major = next(filter(None, map(library_names.cuda_major, lacking)), None)
    wanted = f"a {kind}{f' {major}' if major else ''} build of torch" if kind else "torch"
    if broken and built_for and torch.name not in built_for:
        theirs = f"{wanted} {phrases.span(built_for)}{_unusual_abi(broken, built_for)}"
        yield f"install {theirs}, or a build of this package for {torch.name}", ""
    elif abis:
        yield f"install a build of this package with the {torch.string_abi} ABI", ""
    elif broken:
        yield "build this package again, against this torch", ""
    elif kind:
        yield f"install {wanted}, or a build of this package for the torch that you have", ""


def _unusual_abi(libraries: Sequence[Library], built_for: Sequence[str]) -> str:
    """What to add to the advice if the right release, taken from PyPI, would fail too."""
    for each in libraries:
        if each.string_abi and not phrases.on_pypi(built_for, each.platform, each.string_abi):
            return f" with the {each.string_abi} ABI, which PyPI's does not have"
    return ""


def _evidence(libraries: Sequence[Library]) -> str:
    """For each kind of witness, what it allows for all the libraries together."""
    parts = []
    for kind, noun in _WITNESSES.items():
        found = [each for library in libraries for each in library.evidence if each.kind == kind]
        if found and (kind != "siblings" or len(libraries) == 1):
            allowed = tables.releases_of(frozenset.intersection(*(each.versions for each in found)))
            parts.append(f"{noun} allow {phrases.span(allowed) or 'no one release'}")
    if abis := sorted({each.string_abi for each in libraries if each.string_abi}):
        parts.append(f"its std::string is {joined(abis)}")
    return "; ".join(parts)


def _listing(libraries: Sequence[Library]) -> Iterator[Line]:
    """Where there are several libraries, a row for each that uses torch."""
    using = [each for each in libraries if each.verdict != "no torch"]
    if len(libraries) < 2:
        return
    top = os.path.commonpath([each.path.absolute().parent for each in using])
    rows = [(each, phrases.span(each.built_for) or "?") for each in using]
    room = max(len(built_for) for _, built_for in rows)
    for library, built_for in rows:
        path = Path(os.path.relpath(library.path, top)).as_posix()
        style = _STYLES.get(library.verdict, "red")
        yield [(f"    {library.verdict:17}", style), (f"{built_for:{room}}  {path}", "")]
