"""Published extensions, and the torch that each was built for, by its makers' word."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from layout.cli.outputs import cache_folder
from tools.releases.fetch import download

LINUX, WINDOWS, MACOS, ARM = "linux-x86_64", "windows-x86_64", "macos-arm64", "linux-aarch64"

# For each release of torch: torchvision, torchaudio and fbgemm-gpu-cpu.
_BUILT_FOR = {
    "1.13": ("0.14.0 0.14.1", "0.13.0 0.13.1", ""),
    "2.0": ("0.15.1 0.15.2", "2.0.1 2.0.2", "0.4.1"),
    "2.1": ("0.16.0 0.16.1 0.16.2", "2.1.0 2.1.1 2.1.2", "0.5.0"),
    "2.2": ("0.17.0 0.17.1 0.17.2", "2.2.0 2.2.1 2.2.2", "0.6.0"),
    "2.3": ("0.18.0 0.18.1", "2.3.0 2.3.1", "0.7.0"),
    "2.4": ("0.19.0 0.19.1", "2.4.0 2.4.1", "0.8.0"),
    "2.5": ("0.20.0 0.20.1", "2.5.0 2.5.1", "1.0.0"),
    "2.6": ("0.21.0", "2.6.0", "1.1.0"),
    "2.7": ("0.22.0 0.22.1", "2.7.0 2.7.1", "1.2.0"),
    "2.8": ("0.23.0", "2.8.0", "1.3.0"),
    "2.9": ("0.24.0 0.24.1", "2.9.0 2.9.1", "1.4.0 1.4.2"),
    "2.10": ("0.25.0", "2.10.0", "1.5.0"),
    "2.11": ("0.26.0", "2.11.0", "1.6.0"),
    "2.12": ("0.27.0 0.27.1", "", "1.7.0"),
    "2.13": ("0.28.0", "", "1.8.0"),
    "2.14": ("0.29.0 0.29.1 0.29.2", "", "1.9.0"),
}
_UNDATED = ("torchaudio", "2.11.1", LINUX)
"""It asks for torch 2.11 or later, and yet calls functions that 2.12's headers do not declare."""
_ON_EVERY_PLATFORM = {
    "torchvision": "0.14.1 0.15.2 0.17.2 0.19.1 0.21.0 0.23.0 0.25.0 0.27.1 0.28.0 0.29.0",
    "torchaudio": "2.1.2 2.3.1 2.5.1 2.7.1 2.9.1 2.11.0",
}
_SHARE = {
    ("fbgemm-gpu-cpu", "1.7.0", LINUX),
    ("torchvision", "0.17.2", LINUX),
    ("torchvision", "0.27.1", MACOS),
    ("torchvision", "0.25.0", WINDOWS),
    ("torchvision", "0.28.0", WINDOWS),
    ("torchaudio", "2.11.0", LINUX),
}


class Wheel(NamedTuple):
    project: str
    version: str
    platform: str
    release: str | None

    def __str__(self) -> str:
        return f"{self.project}-{self.version}@{self.platform}"

    def fetch(self) -> Path:
        """The file. It is downloaded once."""
        home = cache_folder() / "extensions" / str(self)
        if not home.is_dir():
            home.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=home.parent) as scratch:
                wanted = f"{self.project}=={self.version}"
                download(wanted, self.platform, Path(scratch, "whole")).parent.rename(home)
        return next(home.glob("*.whl"))


def wheels(everything: bool) -> list[Wheel]:
    """All of them, or a share that has each format and each kind of verdict."""
    found = [Wheel(*_UNDATED, release=None)]
    for release, row in _BUILT_FOR.items():
        for project, versions in zip(
            ("torchvision", "torchaudio", "fbgemm-gpu-cpu"), row, strict=True
        ):
            for version in versions.split():
                is_everywhere = version in _ON_EVERY_PLATFORM.get(project, "").split()
                platforms = (LINUX, ARM, MACOS, WINDOWS) if is_everywhere else (LINUX,)
                found += [Wheel(project, version, each, release) for each in platforms]
    return [each for each in found if everything or each[:3] in _SHARE]
