"""Keep each release's c10 headers and library in a cache outside the repository."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.errors import LayoutError
from layout.verify.locate import unpack

PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64", "linux_x86_64")


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "c10-layout"


def fetch(version: str, python: str) -> Path:
    """The `torch` folder of an exact version. The wheel is downloaded once, and not kept."""
    home = cache() / version
    if not (home / "torch").is_dir():
        home.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home.parent) as scratch:
            folder = unpack(_download(version, python, Path(scratch)), Path(scratch))
            home.mkdir(exist_ok=True)
            folder.rename(home / "torch")  # Last, so that an interrupted run leaves no half.
    return home / "torch"


def _download(version: str, python: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", f"torch=={version}", "--no-deps"]
    command += ["--only-binary=:all:", "--no-cache-dir", f"--python-version={python}"]
    command += [f"--dest={folder}", *(f"--platform={each}" for each in PLATFORMS)]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise LayoutError(f"pip could not download torch {version} for Python {python}")
    return next(folder.glob("*.whl"))
