"""Keep each release's headers and library in a cache outside the repository."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from layout.abi import platforms
from layout.cli.outputs import cache_folder
from layout.errors import LayoutError
from layout.verify.locate import unpack

PYTHONS = ("3.11", "3.10")
"""Whose wheel to fetch, in order of choice. 1.13 has one for 3.11 only on x86-64 Linux."""


def fetch(version: str, platform: str, pythons: Sequence[str] = PYTHONS) -> Path:
    """The `torch` folder of an exact version. The wheel is downloaded once, and not kept."""
    home = cache_folder() / f"{version}@{platform}"
    if not home.is_dir():
        home.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home.parent) as scratch:
            wheel = download(f"torch=={version}", platform, Path(scratch), pythons)
            # Renamed last, so that an interrupted run leaves no half.
            unpack(wheel, Path(scratch, "unpacked")).parent.rename(home)
    return home / "torch"


def download(wanted: str, platform: str, folder: Path, pythons: Sequence[str] = PYTHONS) -> Path:
    """The wheel for a requirement such as `torch==2.13.0`, put in an empty folder."""
    command = [sys.executable, "-m", "pip", "download", wanted, "--no-deps"]
    command += ["--only-binary=:all:", "--no-cache-dir", f"--dest={folder}"]
    command += [f"--platform={tag}" for tag in platforms.named(platform).wheel_tags]
    # The host's index still applies. Its constraints are about what it installs, and this doesn't.
    env = {**os.environ, "PIP_CONSTRAINT": os.devnull}
    for python in pythons:
        pip = subprocess.run([*command, f"--python-version={python}"], stdout=sys.stderr, env=env)
        if pip.returncode == 0:
            return next(folder.glob("*.whl"))
    raise LayoutError(f"pip could not download {wanted} for {platform}")
