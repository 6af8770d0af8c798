"""The torch to judge against: real libraries on disk, or a version that the tables hold."""

from __future__ import annotations

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from layout.abi import Release, folders, platforms, release, versions
from layout.abi.folders import PathLike, typed_path
from layout.abi.release import fallback
from layout.errors import LayoutError, UnsupportedRelease
from layout.extensions import binaries, library_names, symbols, tables

_SUFFIXES = {"cpu": None, "cu": "CUDA", "rocm": "ROCm", "xpu": "XPU"}
_LOADER_CACHE = Path("/etc/ld.so.cache")


class Part(NamedTuple):
    """One of torch's own libraries."""

    links: tuple[str, ...]
    exports: Container[str]


class Torch(ABC):
    """One build of torch, as a loader sees it."""

    def __init__(self, version: str, platform: str, string_abi: str | None) -> None:
        self.version, self.platform, self.string_abi = version, platform, string_abi
        self.release: Release | None = None
        """Its layouts. None for a nightly, and for anything else that is not modelled."""
        if (name := versions.supported(version)) and platform in platforms.names():
            self.release = release(f"{name}@{platform}", cxx11_abi=string_abi != symbols.OLD_STRING)
        self.name = self.release.name if self.release else version
        self.is_pinned = False
        """Whether the user chose its platform."""
        self._parts: dict[str, Part | None] = {}

    def part(self, name: str) -> Part | None:
        """None if this build lacks that library, or its symbols are not known."""
        if name not in self._parts:
            self._parts[name] = self._read(name) if name in self._part_names else None
        return self._parts[name]

    def exporter(self, symbol: str) -> str | None:
        """The library that has a symbol."""
        parts = ((name, self.part(name)) for name in sorted(self._part_names))
        return next((name for name, part in parts if part and symbol in part.exports), None)

    def patches(self) -> list[Torch]:
        """The builds that this one may be, newest first."""
        return [self]

    def on(self, platform: str) -> Torch:
        """What a library for `platform` is judged against: the same release, built for there."""
        if platform != self.platform and self.is_pinned:
            raise LayoutError(f"it is for {platform}, but that torch is for {self.platform}")
        is_modelled = platform in platforms.names() and versions.supported(self.version)
        return self._on(platform) if is_modelled and platform != self.platform else self

    @abstractmethod
    def lacks(self, name: str, search_path: Iterable[str] = ()) -> bool:
        """Whether the loader is sure not to find a library, once this torch is imported."""

    @property
    @abstractmethod
    def _part_names(self) -> frozenset[str]: ...

    @abstractmethod
    def _read(self, name: str) -> Part | None: ...

    @abstractmethod
    def _on(self, platform: str) -> Torch: ...


class RealTorch(Torch):
    """A torch or libtorch folder, whoever built it."""

    def __init__(self, folder: Path, c10: Path, cxx11_abi: bool | None) -> None:
        platform, abi = versions.platform_of(c10), None
        if platform.startswith("linux"):
            abi = symbols.NEW_STRING if versions.uses_cxx11_abi(c10) else symbols.OLD_STRING
            if cxx11_abi not in (None, abi == symbols.NEW_STRING):
                raise LayoutError(
                    f"the torch in {folder} has the {abi} std::string; "
                    "for the other, name a release with --torch"
                )
        super().__init__(versions.version_in(folder) or "of no stated version", platform, abi)
        homes = (c10.parent, folder / "lib")  # conda has libraries in both.
        spelled = str.lower if platform.startswith("windows") else str  # As `Binary.links` are.
        self._files = {spelled(path.name): path for home in homes for path in home.glob("*")}

    def lacks(self, name: str, search_path: Iterable[str] = ()) -> bool:
        if library_names.is_torchs(name) or name in self._files:
            return name not in self._files
        if self.platform.startswith("linux") and self.platform == platforms.host():
            return not _is_on_this_machine(name, search_path) and name not in self._loaded
        return library_names.accelerator(name) is not None and name not in self._loaded

    @cached_property
    def _loaded(self) -> set[str]:
        """The libraries that importing torch loads, such as CUDA's."""
        return {
            name for part in filter(None, map(self.part, self._part_names)) for name in part.links
        }

    @cached_property
    def _part_names(self) -> frozenset[str]:
        return frozenset(filter(library_names.is_torchs, self._files))

    def _read(self, name: str) -> Part | None:
        try:
            with self._files[name].open("rb") as stream:
                binary = binaries.read(binaries.File(stream))
        except binaries.Damaged as error:
            raise LayoutError(f"torch's own {self._files[name]}: {error}") from error
        return Part(binary.links, binary.exports) if binary else None

    def _on(self, platform: str) -> Torch:
        return _named(self.version.partition("+")[0], platform, None)


def _is_on_this_machine(name: str, search_path: Iterable[str]) -> bool:
    """Whether Linux's loader finds a library. conda's Python has it look in the prefix too."""
    prefixes = (sys.prefix, sys.base_prefix, "/usr", "")
    usual = (f"{prefix}/{lib}" for prefix in prefixes for lib in ("lib", "lib64"))
    searched = (*search_path, *os.environ.get("LD_LIBRARY_PATH", "").split(":"), *usual)
    if any(folder and os.path.isfile(f"{folder}/{name}") for folder in searched):
        return True
    return _LOADER_CACHE.is_file() and f"/{name}\0".encode() in _LOADER_CACHE.read_bytes()


class NamedTorch(Torch):
    """PyPI's wheel of a version, or the build that a suffix such as `+cpu` or `+cu126` names."""

    def __init__(self, version: str, platform: str, cxx11_abi: bool | None) -> None:
        usual = release(f"{version}@{platform}")
        own = release(usual, cxx11_abi=cxx11_abi) if usual.string_abi else usual
        self._cxx11_abi, self._table = cxx11_abi, tables.table(platform)
        self._has_wheels_abi = own == release(f"{own.name}@{platform}")
        recorded = [each for each in self._table.versions if tables.release_of(each) == own.name]
        if not recorded:
            raise UnsupportedRelease(f"the symbols of torch {own} have not been recorded")
        exact = [each for each in re.findall(r"\d+\.\d+\.\d+", version)[:1] if each in recorded]
        self._versions = exact or recorded
        self._suffix = "".join(version.lower().partition("+")[1:])
        super().__init__((exact[0] if exact else own.name) + self._suffix, platform, own.string_abi)

    def lacks(self, name: str, search_path: Iterable[str] = ()) -> bool:
        accelerator = library_names.accelerator(name)
        if accelerator not in (None, self._accelerator):
            return True
        if library_names.is_torchs(name):  # The tables have no build with another accelerator.
            return accelerator in (None, self._wheels_accelerator) and name not in self._part_names
        wanted = library_names.cuda_major(name)
        return bool(wanted and self._cuda_major and wanted != self._cuda_major)

    def patches(self) -> list[Torch]:
        cxx11_abi = self.string_abi != symbols.OLD_STRING
        return [_named(v + self._suffix, self.platform, cxx11_abi) for v in self._versions[::-1]]

    @cached_property
    def _part_names(self) -> frozenset[str]:
        return self._names(tables.LIBRARIES)

    def _read(self, name: str) -> Part | None:
        if self.lacks(name):
            return None
        links = sorted(
            each for each in self._names(tables.LINKS.format(name)) if not self.lacks(each)
        )
        exports = self._names(tables.EXPORTS.format(name))
        if self._has_wheels_abi:
            return Part(tuple(links), exports)
        return Part(tuple(links), _InOtherAbi(exports, self._table, self.string_abi))

    def _on(self, platform: str) -> Torch:
        return _named(self.version, platform, self._cxx11_abi)

    def _names(self, section: str) -> frozenset[str]:
        return self._table.names(section, self._versions[-1])

    @cached_property
    def _wheels_accelerator(self) -> str | None:
        return library_names.accelerator_among(self._part_names)

    @cached_property
    def _accelerator(self) -> str | None:
        named = (kind for start, kind in _SUFFIXES.items() if self._suffix.startswith(start, 1))
        return next(named, self._wheels_accelerator)

    @cached_property
    def _cuda_major(self) -> str | None:
        if named := re.match(r"\+cu(\d\d)", self._suffix):
            return named[1]
        links = (
            name for each in self._part_names for name in self._names(tables.LINKS.format(each))
        )
        return next(filter(None, map(library_names.cuda_major, links)), None)


_named = cache(NamedTorch)


@dataclass(frozen=True)
class _InOtherAbi:
    """What a library exports if it is built with the string ABI that PyPI's does not have."""

    exports: frozenset[str]
    table: tables.Table
    abi: str | None

    def __contains__(self, symbol: object) -> bool:
        names = [str(symbol), *self.table.twins(str(symbol))]
        is_of_this_abi = self.table.string_abi(names[0]) in (None, self.abi)
        return is_of_this_abi and not self.exports.isdisjoint(names)


def chosen(torch: Release | PathLike | None, cxx11_abi: bool | None = None) -> Torch:
    """The build that a release's name or a folder means. By default, the installed one."""
    if torch is None:
        folder = versions.installed_folder()
        if folder and (c10 := folders.library_in(folder)):
            return RealTorch(folder, c10, cxx11_abi)
        torch = fallback()
    if isinstance(torch, Release):
        abi = torch.cxx11_abi if cxx11_abi is None and torch.string_abi else cxx11_abi
        return NamedTorch(torch.name, torch.platform, abi)
    if not isinstance(torch, str | os.PathLike):
        release(torch)  # It says why a number will not do.
    if not versions.supported(str(torch)) and os.path.isdir(path := typed_path(torch)):
        return _in_folder(path, cxx11_abi)
    version, platform = versions.split(str(torch))
    version = version.strip().strip("'\"") or release().name
    named = NamedTorch(version, platform or platforms.DEFAULT, cxx11_abi)
    named.is_pinned = platform is not None
    return named


def _in_folder(path: Path, cxx11_abi: bool | None) -> Torch:
    for folder in folders.torch_folders(path):
        if c10 := folders.library_in(folder):
            real = RealTorch(folder, c10, cxx11_abi)
            real.is_pinned = True
            return real
    raise LayoutError(f"{path} is not a torch or libtorch folder: it has no lib/libc10.so")
