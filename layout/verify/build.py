"""One build of torch on disk, and the release that it is compared against."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from layout.abi import Release, catalog, folders, release, versions
from layout.abi.release import release_of
from layout.errors import UnsupportedRelease
from layout.sources import elf


@dataclass(frozen=True)
class TorchBuild:
    """A torch or libtorch folder, or a prefix that one is installed in. Any part may be missing."""

    folder: Path
    include: Path | None
    """The folder that holds `c10/`."""
    library: Path | None
    """libc10.so, libc10.dylib or c10.dll."""
    version: str | None
    """What the build says that it is, such as `2.13.0+cpu`."""
    release: Release
    """What to compare it against, with the platform and `std::string` ABI of its library."""

    @classmethod
    def at(
        cls, folder: Path, torch: Release | str | None = None, cxx11_abi: bool | None = None
    ) -> TorchBuild:
        """The build in `folder`, against release `torch` or else the nearest to its own."""
        folder = folder.resolve()
        library = folders.library_in(folder)
        library = library and library.resolve()
        version = versions.version_in(folder) or catalog.measured_version(build_id(library))
        name, platform = versions.split("" if torch is None else str(torch))
        if torch is None or (platform and not name):
            if version is None:
                raise UnsupportedRelease(
                    f"nothing in {folder} states its version; name the release with --torch"
                )
            name = version if versions.supported(version) else versions.nearest(version)
            torch = f"{name}@{platform}" if platform else name
        chosen = release_of(str(torch), library) if library else release(torch)
        if platform not in (None, chosen.platform):
            raise UnsupportedRelease(f"this build is for {chosen.platform}, not for {platform}")
        chosen = release(chosen, cxx11_abi=cxx11_abi)
        return cls(folder, folders.include_in(folder), library, version, chosen)

    @property
    def is_known(self) -> bool:
        """Whether the build says that it is the release that it is compared against."""
        return versions.supported(self.version) == self.release.name


def build_id(library: Path | None) -> str | None:
    """What tells one Linux library from every other."""
    return elf.build_id(elf.reader(library)) if library else None
