"""Read from a torch wheel what an extension can depend on: its libraries and its headers."""

import gzip
import json
import re
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from layout.cli.outputs import cache_folder
from layout.extensions import binaries
from tools.releases.fetch import PYTHONS, download

_LIBRARY = re.compile(r"torch/lib/(lib)?(c10|torch|shm)(_(?!.*(test|linalg))\w+)?\.(so|dylib|dll)")
_HEADER = re.compile(r"torch/include/((?:c10|ATen(?!/ops/)|torch|caffe2)/.*\.(?:h|hpp|cuh))")


def survey(version: str, platform: str, pythons: Sequence[str] = PYTHONS) -> dict[str, Any]:
    """The survey of one wheel. It is kept in the cache, and the wheel is not."""
    kept = cache_folder() / "surveys" / f"{version}@{platform}.json.gz"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=kept.parent) as scratch:
            # `===` refuses a build with a suffix, such as `+cpu`, that the host may offer.
            wheel = download(f"torch==={version}", platform, Path(scratch), pythons)
            whole = Path(scratch, kept.name)
            whole.write_bytes(gzip.compress(json.dumps(read_wheel(wheel)).encode(), 1))
            whole.rename(kept)
    return json.loads(gzip.decompress(kept.read_bytes()))


def read_wheel(wheel: Path) -> dict[str, Any]:
    libraries, headers = {}, {}
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if header := _HEADER.fullmatch(name):
                headers[header[1]] = archive.read(name).decode("utf-8", "replace")
            elif _LIBRARY.fullmatch(name):
                libraries[PurePosixPath(name).name] = _library(archive, name)
    return {"libraries": libraries, "headers": headers}


def _library(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    with TemporaryFile() as copy, archive.open(name) as member:
        shutil.copyfileobj(member, copy, 2**20)
        file = binaries.File(copy)
        binary = binaries.read(file)
        return {
            "links": binary.links,
            "exports": sorted(binary.exports),
            "assertions": sorted(set(file.assertions(binary.constants))),
        }
