"""Find the build that a user means: the installed torch, a wheel, or a folder."""

from __future__ import annotations

import lzma
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from layout.abi import folders, platforms, versions
from layout.errors import LayoutError
from layout.sources import elf

MAX_UNPACKED = 512 * 2**20
"""Bytes that an archive may unpack to. A real wheel's share is under a fifth of this."""

_NEEDED = re.compile(
    r"include/(c10|ATen|torch|fmt)/.*(?<!_dispatch)(?<!_native)\.h|version\.py|build-version"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class NoBuild(LayoutError):
    """There is nothing at a path that can be checked."""


def locate(path: Path | None, scratch: Path) -> Path:
    """The folder of a build. An archive is unpacked into `scratch`."""
    if path is None:
        folder = versions.installed_folder()
        if folder is None:
            raise NoBuild("torch is not installed; give a wheel, or a torch or libtorch folder")
    elif not path.exists():
        raise NoBuild(f"{path} does not exist")
    elif path.is_file() and path.suffix.lower() in (".whl", ".zip"):
        folder = unpack(path, scratch)
    else:
        folder = _search(path)
    if library := folders.library_in(folder):
        _check(library)
    return folder


def _search(path: Path) -> Path:
    for folder in folders.torch_folders(path):
        if folders.include_in(folder) or folders.library_in(folder):
            return folder
    raise NoBuild(
        f"{path} is not a wheel, nor a torch or libtorch folder: "
        f"it has no include/{folders.HEADER} and no lib/libc10.so"
    )


def _check(library: Path) -> None:
    """Refuse a library that is cut short, is no library, or is for a platform not modelled."""
    read = elf.reader(library)
    try:
        platform = platforms.of_binary(read(0, min(library.stat().st_size, 4096)))
        if platform is None:
            raise LayoutError("it is not a library for Linux, macOS or Windows")
        if platform in platforms.names() and elf.identity(read):
            for segment in elf.program_headers(read):
                read(segment.offset + segment.file_size, 0)
    except LayoutError as error:
        raise NoBuild(f"{library.name} is damaged: {error}") from error
    if platform not in platforms.names():
        modelled = ", ".join(platforms.names())
        raise NoBuild(f"{library.name} is built for {platform}; only {modelled} are modelled")


def unpack(archive: Path, destination: Path) -> Path:
    """Unpack what the checks need of a wheel or a libtorch zip, and give the folder."""
    try:
        with zipfile.ZipFile(archive) as zip_:
            return _Unpacker(archive, zip_, destination).run()
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bzip2 reports damage with no number.
            raise
        raise NoBuild(f"cannot unpack {archive.name}: {error}. Is it complete?") from error


class _Unpacker:
    def __init__(self, archive: Path, zip_: zipfile.ZipFile, destination: Path) -> None:
        self._archive, self._zip, self._destination = archive, zip_, destination
        self._names = set(zip_.namelist())
        self._unpacked = 0

    def run(self) -> Path:
        top = "libtorch/" if any(n.startswith("libtorch/") for n in self._names) else "torch/"
        libraries = {
            name: PurePosixPath(name).name
            for name in self._names
            if re.fullmatch(rf"({top}lib|torch\.libs)/[^/]+\.(so[.\d]*|dylib|dll)", name)
        }
        wanted = [name for name, file in libraries.items() if folders.is_library(file)]
        if not wanted and f"{top}include/{folders.HEADER}" not in self._names:
            raise NoBuild(f"{self._archive.name} is not torch: it has no {top}lib/libc10.so")
        for name in sorted(self._names):
            if name.startswith(top) and _NEEDED.fullmatch(name.removeprefix(top)):
                self._extract(name)
        # A library names those that it links to, and the wheel may bring them, as it does OpenMP.
        for name in wanted:
            data = self._extract(name).read_bytes()
            unseen = libraries.keys() - wanted
            wanted += sorted(each for each in unseen if f"{libraries[each]}\0".encode() in data)
        return self._destination / top

    def _extract(self, name: str) -> Path:
        if ".." in PurePosixPath(name).parts:
            raise NoBuild(f"{self._archive.name} has a path that leaves its folder: {name}")
        # zipfile reads no more than the stated size, and writes a link as a plain file.
        self._unpacked += self._zip.getinfo(name).file_size + 4096
        if self._unpacked > MAX_UNPACKED:
            raise NoBuild(
                f"{self._archive.name} would unpack to over {MAX_UNPACKED >> 20} MiB of headers "
                "and libc10, far more than any torch"
            )
        return Path(self._zip.extract(name, self._destination))
