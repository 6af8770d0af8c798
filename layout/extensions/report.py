"""All that `fits` found."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from layout.extensions import text
from layout.extensions.builds import Torch
from layout.extensions.lookup import Symbol
from layout.extensions.verdicts import FAULTS, Library
from layout.render.lines import Line, plain


class Judged(NamedTuple):
    """A package's libraries."""

    name: str
    libraries: tuple[Library, ...]


class Unreadable(NamedTuple):
    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass(frozen=True, repr=False)
class Report:
    torch: Torch
    """What the libraries were judged against."""
    packages: tuple[Judged, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    errors: tuple[Unreadable, ...] = ()
    names_packages: bool = True
    """Whether the text says which package each part is about."""

    @property
    def libraries(self) -> tuple[Library, ...]:
        return tuple(library for package in self.packages for library in package.libraries)

    @property
    def exit_status(self) -> int:
        """1 if something will not load or has a wrong layout; else 2 if a file is unreadable."""
        if any(each.verdict in FAULTS for each in self.libraries):
            return 1
        if any(each.found_in is None for each in self.symbols):
            return 1
        return 2 if self.errors else 0

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def lines(self) -> list[Line]:
        blocks = [text.symbol_lines(each, self.torch) for each in self.symbols]
        for name, libraries in self.packages:
            title: list[Line] = [[(name, "bold")]] if self.names_packages else []
            blocks.append([*title, *text.package_lines(libraries, self.torch)])
        of_other_releases = (s.releases and self.torch.name not in s.releases for s in self.symbols)
        if not self.packages and any(of_other_releases):
            blocks.append([[("`c10-layout fits PACKAGE` tells what a package needs", "dim")]])
        if not blocks and not self.errors:
            return [[("found no extension of torch", "")]]
        return [line for block in blocks for line in ([], *block)][1:]

    def __repr__(self) -> str:
        return plain([*self.lines(), *([(f"error: {each}", "")] for each in self.errors)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "release": self.torch.release.name if self.torch.release else None,
            "platform": self.torch.platform,
            "ok": self.ok,
            "torch": self.torch.version,
            "string_abi": self.torch.string_abi,
            "libraries": [
                {"package": name, **library.to_dict()}
                for name, libraries in self.packages
                for library in libraries
            ],
            "symbols": [each.to_dict() for each in self.symbols],
            "errors": [{"path": str(path), "reason": reason} for path, reason in self.errors],
        }
