"""The live check: real tensors decode to what torch's API says, and torch accepts our bytes."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from layout.abi import platforms
from layout.verify import children
from layout.verify.build import TorchBuild
from layout.verify.result import CheckResult, Mismatch

NAME = "live"

TIMEOUT = 300
"""Seconds that the child may take. Under an emulator, importing torch is slow."""

_CHILD = ("-m", "layout.verify.live.child")


def check(build: TorchBuild) -> CheckResult:
    return check_and_find(build)[0]


def check_and_find(build: TorchBuild) -> tuple[CheckResult, dict[str, Any]]:
    """Import the build in a child process, where a wrong byte can crash nothing that matters.

    On Windows this also gives the places where it found each struct's fields.
    """
    if reason := why_not_importable(build):
        return CheckResult(NAME, "not run", reason), {}
    with TemporaryDirectory(prefix="c10-layout-") as scratch:
        log = Path(scratch, "log.jsonl")
        log.write_text('{"doing": "starting"}\n')
        ending = _run_child(build, log)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    return _result(lines, ending), next((line["found"] for line in lines if "found" in line), {})


def _result(lines: list[dict[str, Any]], ending: str) -> CheckResult:
    mismatches = tuple(
        Mismatch(**line["mismatch"], steps=(line["doing"],)) for line in lines if "mismatch" in line
    )
    last = lines[-1]
    if "not run" in last:
        return CheckResult(NAME, "not run", last["not run"])
    if "summary" in last:
        return CheckResult(NAME, "mismatch" if mismatches else "agree", last["summary"], mismatches)
    summary = f"the probe stopped while {last['doing']}: {ending}"
    return CheckResult(NAME, "mismatch" if mismatches else "failed", summary, mismatches)


def why_not_importable(build: TorchBuild) -> str | None:
    folder, platform = build.folder, build.release.platform
    if platform != platforms.host():
        return f"needs this torch to be installed, and verify to be run, on {platform}"
    if not (folder / "__init__.py").is_file():
        return "needs an installed torch, not a wheel, libtorch or headers alone"
    if not any((folder / f"_C{suffix}").is_file() for suffix in EXTENSION_SUFFIXES):
        return "this torch was not built for Python {}.{}".format(*sys.version_info)
    return None


def _run_child(build: TorchBuild, log: Path) -> str:
    """Run the child process, and say how it ended, for use if its log stops short."""
    release = build.release
    arguments = (str(build.folder), str(release), str(int(release.cxx11_abi)), str(log))
    # It runs in the scratch folder, so that nothing in the user's is imported, or dumped there.
    command = [sys.executable, *_CHILD, *arguments]
    ended = children.run(command, TIMEOUT, cwd=log.parent, env=_environment(build))
    if ended.status is None:
        return f"it did not finish in {TIMEOUT} seconds"
    if ended.signal:
        return f"it crashed ({ended.signal})"
    return ended.stderr.strip().rpartition("\n")[2] or f"exit status {ended.status}"


def _environment(build: TorchBuild) -> dict[str, str]:
    """Give the child's environment, with the folder of torch's libraries if that is elsewhere.

    conda keeps torch's libraries in its prefix, where only its own Python would look.
    """
    env = dict(os.environ)
    if build.library and build.library.parent != build.folder / "lib":
        paths = str(build.library.parent), env.get("LD_LIBRARY_PATH")
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    return env
