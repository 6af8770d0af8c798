"""Find the libraries that a user means: in a file, a wheel, a folder or the environment."""

from __future__ import annotations

import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from layout.abi import folders
from layout.errors import LayoutError, unknown_name
from layout.extensions import binaries, library_names
from layout.extensions.binaries import Damaged
from layout.sources import elf

MAX_UNPACKED = 8 * 2**30
"""Bytes that one library in a wheel may unpack to."""

_NO_CODE = ("__pycache__", ".git")
_PROJECT_FILES = ("setup.py", "pyproject.toml")
_SITES = ("lib/python*/*-packages", "Lib/site-packages")
_IS_TORCH = "it is torch itself, and not an extension. `c10-layout verify` checks a torch"
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class NothingCompiled(LayoutError):
    """A folder has no library and no wheel."""


class Member(NamedTuple):
    """A library of a package."""

    path: Path
    size: int
    entry: zipfile.ZipInfo | None = None


@dataclass(frozen=True)
class Package:
    """Libraries that come together, and so may supply each other."""

    name: str
    members: tuple[Member, ...]
    wheel: zipfile.ZipFile | None = None

    def open(self, member: Member, progress: Callable[[int], None]) -> BinaryIO:
        """Open a library, and tell `progress` how many of its bytes have been unpacked.

        One in a wheel goes into a temporary file, as its parts lie far apart.
        """
        progress(0)
        if self.wheel is None or member.entry is None:
            return member.path.open("rb")
        if member.size > MAX_UNPACKED:
            raise Damaged(f"it would unpack to over {MAX_UNPACKED >> 30} GiB, which is the limit")
        copy = TemporaryFile()  # noqa: SIM115
        try:
            with self.wheel.open(member.entry) as packed:
                while copy.write(packed.read(2**20)):
                    progress(copy.tell())
        except (*_ZIP_DAMAGE, OSError) as error:
            copy.close()
            raise Damaged(f"it cannot be unpacked: {error}") from error
        return copy


def at(path: Path) -> list[Package | Path]:
    """What a path holds. A wheel stays a path, so that a damaged one spoils no other."""
    if path.is_dir():
        if path.name in ("torch", "libtorch") and folders.library_in(path):
            raise LayoutError(_IS_TORCH)
        if sites := _sites_in(path):
            return [package for site in sites for package in _using_torch(_top_level(site))]
        files = list(_files(path))
        wheels = [each for each in files if _is_wheel(each)]
        if (loose := _on_disk(str(path), files)).members:
            return [loose, *wheels]
        if not wheels:
            raise NothingCompiled("there are no libraries or wheels in this folder")
        return list(wheels)
    if not path.is_file():
        raise LayoutError("it is not a regular file")
    if _is_wheel(path):
        return [path]
    if library_names.is_torchs(path.name):
        raise LayoutError(_IS_TORCH)
    return [Package(path.name, (Member(path, path.stat().st_size),))]


def in_wheel(path: Path, open_files: ExitStack) -> Package:
    try:
        wheel = open_files.enter_context(zipfile.ZipFile(path))
    except _ZIP_DAMAGE as error:
        raise Damaged(f"it cannot be unpacked: {error}. Is it complete?") from error
    entries = [each for each in wheel.infolist() if library_names.is_library(each.filename)]
    if any(re.match(r"(lib)?torch/lib/(lib)?c10\.", each.filename) for each in entries):
        raise LayoutError(_IS_TORCH)
    members = [Member(Path(f"{path}/{each.filename}"), each.file_size, each) for each in entries]
    return Package(path.name, tuple(sorted(members, key=lambda each: each.path)), wheel)


def in_environment() -> list[Package]:
    """Every installed package that has an extension of torch."""
    return list(_using_torch(_installed()))


def named(name: str) -> Package:
    """An installed package, by the name that pip or `import` knows it by."""
    from importlib import metadata

    wanted, installed = _normalized(name), _installed()
    if wanted == "torch":
        raise LayoutError(_IS_TORCH)
    tops, is_installed = {wanted}, False
    for distribution in metadata.distributions(name=name):
        listed = re.findall(r"^\w+", distribution.read_text("RECORD") or "", re.MULTILINE)
        tops |= set(
            map(_normalized, listed + (distribution.read_text("top_level.txt") or "").split())
        )
        is_installed = True
    found = [(top, paths) for top, paths in installed if _normalized(top) in tops]
    if not found and not is_installed:
        known = unknown_name("package", name, sorted({top for top, _ in installed}))
        hint = str(known).partition("; did you mean")
        raise LayoutError(f"no file or installed package has this name{''.join(hint[1:])}")
    return _on_disk(name, [path for _, paths in found for path in paths])


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _sites_in(folder: Path) -> list[Path]:
    """The site-packages that a folder is, or that it has as a venv or a conda prefix does."""
    inside = (each for pattern in _SITES for each in folder.glob(pattern))
    sites = [folder] if folder.name.endswith("-packages") else inside
    return sorted({each.resolve() for each in sites})


def is_compiled(path: Path) -> bool:
    """Whether a file is named as a library or a wheel is."""
    return _is_wheel(path) or library_names.is_library(path.name)


def _is_wheel(path: Path) -> bool:
    return path.suffix.lower() in (".whl", ".zip")


def _installed() -> list[tuple[str, list[Path]]]:
    """Each name that can be imported, and its files and folders. Nothing is imported to ask."""
    # Python puts the working folder first, and that is no installation.
    folders = sys.path[1:] if sys.path[:1] in ([""], [os.getcwd()]) else sys.path
    return [
        package
        for folder in dict.fromkeys(Path(each).resolve() for each in folders)
        if folder.is_dir() and folder.name not in ("lib-dynload", "DLLs")
        if not (folder / "os.py").exists()
        for package in _top_level(folder)
    ]


def _top_level(site: Path) -> list[tuple[str, list[Path]]]:
    """`name`, `name.libs` and `name.cpython-311.so` belong together."""
    found = defaultdict(list)
    for path in sorted(site.iterdir()):
        name = path.name.partition(".")[0]
        if path.suffix == ".dist-info":
            if source := _editable_source(path):
                found[name.partition("-")[0]].append(source)
        elif name.isidentifier() and name != "torch" and not _is_a_copy(path):
            found[name].append(path)
    return list(found.items())


def _is_a_copy(path: Path) -> bool:
    """Whether this is a project's venv or `build`, which repeat what is installed in place."""
    is_build = path.name == "build" and any(isfile(path.parent / each) for each in _PROJECT_FILES)
    return is_build or isfile(path / "pyvenv.cfg")


def _editable_source(dist_info: Path) -> Path | None:
    """The project of an editable install, unless a `.pth` file has put it on the path already."""
    with suppress(OSError, ValueError, KeyError):
        origin = json.loads((dist_info / "direct_url.json").read_bytes())
        if origin["dir_info"]["editable"]:
            from urllib.request import url2pathname

            source = Path(url2pathname(origin["url"].removeprefix("file://")))
            if not any(
                Path(each).is_relative_to(source) for each in sys.path if "-packages" not in each
            ):
                return source
    return None


def _using_torch(tops: list[tuple[str, list[Path]]]) -> Iterator[Package]:
    for name, paths in tops:
        package = _on_disk(name, paths)
        if any(_may_use_torch(member.path) for member in package.members):
            yield package


def _may_use_torch(path: Path) -> bool:
    """A quick look, since an environment has hundreds of libraries that have nothing of torch."""
    try:
        with path.open("rb") as stream:
            file = binaries.File(stream)
            kind = binaries.format_of(file.read(0, min(file.size, 4)))
            if kind == "elf":
                return bool(re.search(rb"c10|torch|N2at", elf.section(file.read, ".dynstr")))
            binary = binaries.read(file) if kind else None
    except (LayoutError, OSError):
        return True  # The proper reading will say what is wrong with it.
    return binary is not None and any(map(library_names.is_torchs, binary.links))


def _files(path: Path, left_out: Container[str] = ()) -> Iterator[Path]:
    """The libraries and wheels at or under a path, but not those of a venv there."""
    if not path.is_dir():
        yield path
    for folder, inner, names in os.walk(path):
        if "pyvenv.cfg" in names and folder != str(path):
            inner.clear()
            continue
        inner[:] = sorted(each for each in inner if each not in _NO_CODE and each not in left_out)
        for name in sorted(names):
            if name.endswith(".whl") or library_names.is_library(name):
                yield Path(folder, name)


def _on_disk(name: str, paths: Iterable[Path]) -> Package:
    """The libraries at or under these paths. One with several names is taken once."""
    unique: dict[Path, Path] = {}
    for top in paths:
        for path in _files(top, left_out=["build"] if _is_a_copy(top / "build") else []):
            is_library = library_names.is_library(path.name) and path.is_file()
            if is_library and not library_names.is_torchs(path.name):
                unique.setdefault(path.resolve(), path)
    return Package(name, tuple(Member(path, path.stat().st_size) for path in unique.values()))
