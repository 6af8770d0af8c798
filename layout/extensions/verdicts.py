"""Give each library of a package its verdict."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from layout.abi import catalog, release
from layout.extensions import differences, evidence, linking, symbols, tables
from layout.extensions.builds import Torch
from layout.extensions.evidence import Evidence
from layout.extensions.extension import Extension

Verdict: TypeAlias = Literal[
    "missing symbols", "wrong layout", "missing library", "unknown", "fits", "stable", "no torch"
]
FAULTS = ("missing symbols", "wrong layout", "missing library")


@dataclass(frozen=True)
class Library:
    """What was found out about one library."""

    path: Path
    platform: str
    verdict: Verdict
    built_for: tuple[str, ...] = ()
    """The releases that all of its evidence allows."""
    missing: tuple[str, ...] = ()
    """The mangled symbols that the loader would not find, for it or for a sibling that it links."""
    missing_libraries: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    """The few differences of layout that matter most, in words."""
    string_abi: str | None = None
    evidence: tuple[Evidence, ...] = ()
    is_stable: bool = False
    """Whether all that it needs of torch is the stable C interface."""
    fails_on: tuple[str, ...] = ()
    """Patches that would not load it, if it was judged against a release with several."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "platform": self.platform,
            "verdict": self.verdict,
            "built_for": list(self.built_for),
            "missing": list(self.missing),
            "missing_libraries": list(self.missing_libraries),
            "changes": list(self.changes),
            "string_abi": self.string_abi,
            "is_stable": self.is_stable,
            "fails_on": list(self.fails_on),
            "evidence": [
                {"kind": each.kind, "count": each.count, "releases": list(each.releases)}
                for each in self.evidence
            ],
        }


def judge(package: Sequence[Extension], torch: Torch) -> tuple[Library, ...]:
    siblings = linking.Siblings(package)
    found = evidence.of_package(package, siblings)
    return tuple(_judge(each, found[each], siblings, torch) for each in package)


def _judge(
    library: Extension, found: tuple[Evidence, ...], siblings: linking.Siblings, torch: Torch
) -> Library:
    platform, needs = library.binary.platform, siblings.needs(library)
    if not any(each.links_torch or siblings.needs(each) for each in siblings.linked(library)):
        return Library(library.path, platform, "no torch")
    is_stable = bool(needs) and all(map(symbols.is_stable, needs))
    facts = Library(
        library.path,
        platform,
        "unknown",
        built_for=tables.releases_of(evidence.allowed_by(found)),
        string_abi=None if is_stable else library.string_abi,
        evidence=found,
        is_stable=is_stable,
    )
    torch = torch.on(platform)
    if torch.platform != platform:
        return facts
    tried = {each.version: linking.link(library, siblings, each) for each in torch.patches()}
    missing = min(tried.values(), key=lambda each: len(each.symbols))
    changes, agrees = _compare(facts, needs, torch) if needs and not is_stable else ((), False)
    verdicts: dict[Verdict, object] = {
        "missing symbols": missing.symbols,
        "wrong layout": changes,
        "missing library": missing.libraries,
        "no torch": not needs,
        "stable": is_stable,
        "fits": agrees and _is_more_than_linking(facts),
        "unknown": True,
    }
    return replace(
        facts,
        verdict=next(verdict for verdict, holds in verdicts.items() if holds),
        missing=missing.symbols,
        missing_libraries=missing.libraries,
        changes=changes,
        fails_on=() if missing.symbols else tuple(v for v, each in tried.items() if each.symbols),
    )


def _compare(library: Library, needs: Iterable[str], torch: Torch) -> tuple[tuple[str, ...], bool]:
    """What it is certain to misread, and whether it is certain to have this torch's layouts."""
    changes: tuple[str, ...] = ()
    agrees = False
    if (run := torch.release) and (built_for := library.built_for):
        structs = differences.structs_used(needs)
        order = catalog.supported().index
        nearest_first = sorted(built_for, key=lambda name: abs(order(name) - order(run.name)))
        each = [
            differences.misreadings(
                release(f"{name}@{run.platform}", cxx11_abi=run.cxx11_abi), run, structs
            )
            for name in nearest_first
        ]
        changes = each[0] if all(each) else ()
        agrees = run.name in built_for and not any(each)
    if library.string_abi and torch.string_abi and library.string_abi != torch.string_abi:
        changes += (f"its std::string is {library.string_abi}, but torch's is {torch.string_abi}",)
    return changes, agrees


def _is_more_than_linking(library: Library) -> bool:
    """Without assertions, one release must be left. Not the last: the next may be like it."""
    if any(each.kind == "assertions" for each in library.evidence):
        return True
    return len(library.built_for) == 1 and library.built_for[0] != catalog.supported()[-1]
