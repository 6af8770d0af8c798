"""Record what a version of torch exports, links and asserts, in the tables that `fits` reads."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from layout.errors import LayoutError
from layout.extensions import symbols, tables
from tools.releases import assertions

FOLDER = tables.FOLDER

_UNNAMEABLE = re.compile(r"__nv_|_GLOBAL__N_")
"""CUDA's kernels, made from lambdas and anonymous namespaces that no extension can name."""
_GUARD = "#if !defined(TORCH_STABLE_ONLY)"
"""Packaging puts this line above a header, after torch's own libraries have been compiled."""


def patches(version: str) -> list[str]:
    """`2.9.0` and `2.9.1`, for `2.9.1`."""
    name, _, patch = version.rpartition(".")
    return [f"{name}.{each}" for each in range(int(patch) + 1)]


def facts(survey: Mapping[str, Any]) -> tables.Facts:
    places = assertions.places(survey["headers"])
    if unexplained := unexplained_assertions(survey, places):
        raise LayoutError(f"torch's libraries assert where no macro was found: {unexplained}")
    found = {tables.LIBRARIES: list(survey["libraries"]), tables.ASSERTIONS: places}
    for name, library in survey["libraries"].items():
        found[tables.LINKS.format(name)] = library["links"]
        found[tables.EXPORTS.format(name)] = [
            symbol
            for symbol in library["exports"]
            if symbols.is_torchs(symbol) and not _UNNAMEABLE.search(symbol)
        ]
    return found


def unexplained_assertions(survey: Mapping[str, Any], places: set[str]) -> list[str]:
    """Check the reading of the headers against what the compiler put in torch's own libraries."""
    seen = set()
    for library in survey["libraries"].values():
        for path, line in library["assertions"]:
            parts = tables.header_name(path).split("/")
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            if name := next((end for end in ends if end in survey["headers"]), None):
                shift = int(survey["headers"][name].startswith(_GUARD))
                seen.add(f"{name}:{line + shift}")
    return sorted(each for each in seen if places.isdisjoint(tables.readings(each, seen)))


def record(platform: str, new: Mapping[str, tables.Facts], folder: Path) -> Path:
    """Put the facts of some versions into a platform's table, and keep those of the others."""
    file, kept = tables.file_of(platform, folder), {}
    if file.exists():
        table = tables.Table(file.read_bytes())
        kept = {version: table.facts(version) for version in table.versions}
    file.write_bytes(tables.pack({**kept, **new}))
    return file
