"""One build of torch on disk, and the release that it is compared against."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from layout.abi import Release, catalog, release, versions
from layout.abi.release import release_of
from layout.errors import UnsupportedRelease
from layout.verify import elf


@dataclass(frozen=True)
class TorchBuild:
    """A torch or libtorch folder. Any of its parts may be missing."""

    folder: Path
    include: Path | None
    """The folder that holds `c10/`."""
    library: Path | None
    """libc10.so."""
    version: str | None
    """What the build says that it is, such as `2.13.0+cpu`."""
    release: Release
    """What to compare it against, with the `std::string` ABI of its library."""

    @classmethod
    def at(
        cls, folder: Path, torch: Release | str | None = None, cxx11_abi: bool | None = None
    ) -> TorchBuild:
        """The build in `folder`, against release `torch` or else the nearest to its own."""
        folder = folder.resolve()
        include, library = folder / "include", folder / "lib" / "libc10.so"
        version = versions.version_in(folder)
        if version is None and library.is_file():
            version = catalog.measured_version(elf.build_id(library))
        if torch is None:
            if version is None:
                raise UnsupportedRelease(
                    f"nothing in {folder} states its version; name the release with --torch"
                )
            torch = versions.nearest(version)
        chosen = release_of(str(torch), library) if library.is_file() else release(torch)
        return cls(
            folder,
            include if (include / "c10" / "core" / "TensorImpl.h").is_file() else None,
            library if library.is_file() else None,
            version,
            release(chosen, cxx11_abi=cxx11_abi),
        )

    @property
    def is_known(self) -> bool:
        """Whether the build says that it is the release that it is compared against."""
        return versions.supported(self.version) == self.release.name
