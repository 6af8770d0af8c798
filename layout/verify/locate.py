"""Find the build that a user means: the installed torch, a wheel, or a folder."""

from __future__ import annotations

import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from layout.abi import versions
from layout.abi.folders import torch_folders
from layout.errors import LayoutError
from layout.verify import elf

MAX_UNPACKED = 256 * 2**20
"""Bytes that an archive may unpack to. A real wheel's share is under a tenth of this."""

_HEADER = "include/c10/core/TensorImpl.h"
_LIBRARY = "lib/libc10.so"
_NEEDED = re.compile(
    r"include/(c10|torch/headeronly)/.*[^/]|include/torch/csrc/api/include/torch/version\.h"
    r"|lib/libc10\.so|version\.py|build-version"
)
_FOREIGN = {"lib/libc10.dylib": "macOS", "lib/c10.dll": "Windows"}


class NoBuild(LayoutError):
    """There is nothing at a path that can be checked."""


def locate(path: Path | None, scratch: Path) -> Path:
    """The folder that has `include/` and `lib/`. An archive is unpacked into `scratch`."""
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
    for marker, platform in _FOREIGN.items():
        if (folder / marker).exists():
            raise _foreign(path or folder, platform)
    if (folder / _LIBRARY).is_file() and (machine := elf.foreign_machine(folder / _LIBRARY)):
        raise _foreign(path or folder, machine)
    return folder


def _foreign(path: Path, platform: str) -> NoBuild:
    return NoBuild(f"{path.name} is built for {platform}; only x86-64 Linux is modelled")


def _search(path: Path) -> Path:
    for folder in torch_folders(path):
        if any((folder / marker).is_file() for marker in (_HEADER, _LIBRARY, *_FOREIGN)):
            return folder
    raise NoBuild(
        f"{path} is not a wheel, nor a torch or libtorch folder: "
        f"it has no {_HEADER} and no {_LIBRARY}"
    )


def unpack(archive: Path, destination: Path) -> Path:
    """Unpack what the checks need of a wheel or a libtorch zip, and give the folder."""
    tag = archive.stem.rpartition("-")[2]
    if re.match(r"macosx|win|musllinux|(many)?linux(?!.*x86_64)", tag):
        raise _foreign(archive, tag)
    try:
        with zipfile.ZipFile(archive) as zip_:
            return _Unpacker(archive, zip_, destination).run()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise NoBuild(f"cannot unpack {archive.name}: {error}. Is it complete?") from error


class _Unpacker:
    def __init__(self, archive: Path, zip_: zipfile.ZipFile, destination: Path) -> None:
        self._archive, self._zip, self._destination = archive, zip_, destination
        self._names = set(zip_.namelist())
        self._unpacked = 0

    def run(self) -> Path:
        top = "libtorch/" if any(n.startswith("libtorch/") for n in self._names) else "torch/"
        for marker, platform in _FOREIGN.items():
            if top + marker in self._names:
                raise _foreign(self._archive, platform)
        if not self._names & {top + _HEADER, top + _LIBRARY}:
            raise NoBuild(f"{self._archive.name} is not torch: it has no {top}{_LIBRARY}")
        for name in sorted(self._names):
            if name.startswith(top) and _NEEDED.fullmatch(name.removeprefix(top)):
                self._extract(name)
        folder = self._destination / top
        if top + _LIBRARY in self._names:
            for library in elf.needed(folder / _LIBRARY):  # 1.13 brings its own OpenMP runtime.
                if f"{top}lib/{library}" in self._names:
                    self._extract(f"{top}lib/{library}")
        return folder

    def _extract(self, name: str) -> None:
        if ".." in PurePosixPath(name).parts:
            raise NoBuild(f"{self._archive.name} has a path that leaves its folder: {name}")
        # zipfile reads no more than the stated size, and writes a link as a plain file.
        self._unpacked += self._zip.getinfo(name).file_size + 4096
        if self._unpacked > MAX_UNPACKED:
            raise NoBuild(
                f"{self._archive.name} would unpack to over {MAX_UNPACKED >> 20} MiB of headers "
                "and libc10, far more than any torch"
            )
        self._zip.extract(name, self._destination)
