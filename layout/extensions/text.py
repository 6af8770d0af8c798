"""Put the verdicts into sentences."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from layout.abi import catalog, platforms, release, versions
from layout.extensions import library_names, lookup, symbols, tables
from layout.extensions.builds import NamedTorch, Torch
from layout.extensions.lookup import Symbol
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
    lines: list[Line] = [[(f"{_origin(using, built_for)}; {_this_is(torch)}", "bold")]]
    lines += ([(f"  {sentence}", style)] for sentence, style in sentences)
    if witnesses := _evidence(using):
        lines.append([(f"  evidence: {witnesses}", "dim")])
    return [*lines, *_listing(libraries)]


def symbol_lines(symbol: Symbol, torch: Torch) -> list[Line]:
    torch = torch.on(symbol.platform)
    has = f"which has it in {symbol.found_in}" if symbol.found_in else "which lacks it"
    sentences = [_where(symbol), f"{_this_is(torch)}, {has}"]
    if symbol.found_in:
        sentences.append(
            "so the error came from another torch, or from a library that does not link that one"
        )
    elif symbol.versions and _has_other_abi(symbol, torch):
        sentences[-1] += f": its std::string is {torch.string_abi}"
        sentences.append(f"install a build of the package with the {torch.string_abi} ABI")
    elif symbol.versions:
        sentences.append("`c10-layout fits PACKAGE` tells which of them the package was built for")
    return [[(symbol.demangled, "bold")], *([(f"  {each}", "")] for each in sentences)]


def _where(symbol: Symbol) -> str:
    """Which releases have a symbol, and under which ABI."""
    if not symbol.versions:
        if symbol.demangled == symbol.name and symbol.name.startswith(("_Z", "?")):
            return "this is not a whole mangled name; was it cut short?"
        if not symbols.is_torchs(symbol.name):
            return "this name is not in one of torch's namespaces"
        return f"no torch from {_span(catalog.supported())} on PyPI has it"
    where = f"torch {_versions(symbol.versions, symbol.platform)} has it"
    where += f", in {joined(symbol.libraries, 'or')}"
    if not symbol.platform.startswith("linux"):
        return where
    if symbol.string_abi is None:
        return f"{where}, with either std::string ABI"
    platform = symbol.platform if symbol.platform in platforms.names() else platforms.DEFAULT
    wheels = [
        name
        for name in symbol.releases
        if release(f"{name}@{platform}").string_abi == symbol.string_abi
    ]
    on_pypi = f"as PyPI's {_span(wheels, 'and')} is" if wheels else "as none of PyPI's is"
    return f"{where}, if it is built with the {symbol.string_abi} std::string, {on_pypi}"


def _has_other_abi(symbol: Symbol, torch: Torch) -> bool:
    return bool(symbol.string_abi and torch.string_abi and symbol.string_abi != torch.string_abi)


def _span(releases: Sequence[str], word: str = "or") -> str:
    """`2.11 or 2.12`, or `2.3 to 2.12`."""
    return _ranges(tables.runs(releases, catalog.supported()), word)


def _ranges(runs: list[list[str]], word: str) -> str:
    parts = [[f"{run[0]} to {run[-1]}"] if len(run) > 2 else run for run in runs]
    return joined([each for part in parts for each in part], word)


def _versions(chosen: Sequence[str], platform: str) -> str:
    """As `_span`, but a patch is named where the others of its release are not chosen."""
    every = tables.table(platform).versions
    split = tables.releases_of(set(every) - set(chosen))

    def spelled(version: str) -> str:
        return version if tables.release_of(version) in split else tables.release_of(version)

    runs = [list(dict.fromkeys(map(spelled, run))) for run in tables.runs(chosen, every)]
    return _ranges(runs, "and")


def _this_is(torch: Torch) -> str:
    place = "" if torch.platform in (platforms.host(), platforms.DEFAULT) else f"@{torch.platform}"
    if isinstance(torch, NamedTorch):
        return f"judged against torch {torch.version}{place}"
    return f"this is torch {torch.name}{place}"


def _shared_releases(libraries: Sequence[Library]) -> tuple[str, ...]:
    """The releases that all of the libraries with any evidence allow."""
    allowed = [each.built_for for each in libraries if each.evidence]
    return tuple(r for r in catalog.supported() if allowed and all(r in each for each in allowed))


def _origin(libraries: Sequence[Library], built_for: Sequence[str]) -> str:
    witnessed = [each for each in libraries if each.evidence]
    if built_for and all(each.is_stable for each in witnessed):
        return f"built for the stable ABI of torch {_span(built_for)}"
    if built_for:
        return f"built for torch {_span(built_for)}"
    if not witnessed:
        return "nothing tells which torch it was built for"
    if all(each.built_for for each in witnessed):
        return "its libraries were built for different releases of torch"
    return f"built for a torch that is none of {_span(catalog.supported())}, such as a nightly"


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
    if _has_other_abi(symbol, torch) and here in symbol.releases:
        return (
            f" with the {symbol.string_abi} std::string, but this torch has the {torch.string_abi}"
        )
    short = symbols.short_name(symbol.name)
    overloads = tables.table(torch.platform).overloads(symbol.name)
    is_overloaded = any(symbols.short_name(o) == short and torch.exporter(o) for o in overloads)
    which = " in a form that" if is_overloaded else ", which"
    if not symbol.versions:
        return f"{which} no torch from {_span(catalog.supported())} on PyPI has"
    first, last = symbol.releases[0], symbol.releases[-1]
    if here[:1].isdigit() and catalog.order(last) < catalog.order(here):
        return f"{which} torch last had in {last}"
    if here[:1].isdigit() and catalog.order(first) > catalog.order(here):
        return f"{which} torch first had in {first}"
    return f"{which} this build lacks, and torch {_versions(symbol.versions, symbol.platform)} has"


def _advice(
    libraries: Sequence[Library], built_for: Sequence[str], torch: Torch
) -> Iterator[tuple[str, str]]:
    broken = [each for each in libraries if each.verdict in FAULTS[:2]]
    abis = {each.string_abi for each in broken} - {None, torch.string_abi}
    lacking = [name for each in libraries for name in each.missing_libraries]
    kind = next(filter(None, map(library_names.accelerator, lacking)), None)
    major = next(filter(None, map(library_names.cuda_major, lacking)), None)
    wanted = f"a {kind}{f' {major}' if major else ''} build of torch" if kind else "torch"
    if broken and built_for and torch.name not in built_for:
        yield (
            f"install {wanted} {_span(built_for)}, or a build of this package for {torch.name}",
            "",
        )
    elif abis:
        yield f"install a build of this package with the {torch.string_abi} ABI", ""
    elif broken:
        yield "build this package again, against this torch", ""
    elif kind:
        yield f"install {wanted}, or a build of this package for the torch that you have", ""


def _evidence(libraries: Sequence[Library]) -> str:
    """For each kind of witness, what it allows for all the libraries together."""
    parts = []
    for kind, noun in _WITNESSES.items():
        found = [each for library in libraries for each in library.evidence if each.kind == kind]
        if found and (kind != "siblings" or len(libraries) == 1):
            allowed = tables.releases_of(frozenset.intersection(*(each.versions for each in found)))
            parts.append(f"{noun} allow {_span(allowed) or 'no one release'}")
    if abis := sorted({each.string_abi for each in libraries if each.string_abi}):
        parts.append(f"its std::string is {joined(abis)}")
    return "; ".join(parts)


def _listing(libraries: Sequence[Library]) -> Iterator[Line]:
    """Where there are several libraries, a row for each that uses torch."""
    using = [each for each in libraries if each.verdict != "no torch"]
    if len(libraries) < 2:
        return
    top = os.path.commonpath([each.path.absolute().parent for each in using])
    rows = [(each, _span(each.built_for) or "?") for each in using]
    room = max(len(span) for _, span in rows)
    for library, span in rows:
        path = Path(os.path.relpath(library.path, top)).as_posix()
        style = _STYLES.get(library.verdict, "red")
        yield [(f"    {library.verdict:17}", style), (f"{span:{room}}  {path}", "")]
