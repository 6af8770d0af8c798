"""tools/add-release, with a local folder of wheels in place of the package index."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import layout
from layout.abi import catalog
from layout.verify.build import TorchBuild
from tests.verify.builds import archive, copy_of_installed, files_in, patch, swap
from tools.releases import records
from tools.releases.proposals import proposals

TOOL = Path(__file__).parents[2] / "tools" / "add-release"


def add_release(tmp_path, version):
    env = {
        **os.environ,
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
        "PIP_CONSTRAINT": str(tmp_path / "constraints.txt"),
    }
    (tmp_path / "constraints.txt").write_text("torch<2\n")  # As a host may have.
    command = [sys.executable, TOOL, version, "--check", "compiler", "--records", tmp_path]
    command += ["--platform", "linux-x86_64"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def revised(name, previous):
    """The declarations that start in release `name` and differ from those of `previous`."""
    return {
        struct: catalog.source(struct, name)
        for struct, starts in catalog.revisions().items()
        if name in starts and catalog.revision(struct, previous, "libstdc++")
    }


def code(text):
    return re.sub(r"//.*", "", text).split()


@pytest.mark.parametrize(("previous", "name"), [("2.3", "2.4"), ("2.2", "2.3"), ("2.5", "2.6")])
def test_the_drafts_are_the_files_that_a_release_needed(tmp_path, previous, name):
    build = TorchBuild(tmp_path, None, None, f"{name}.0", layout.release(previous))
    real = records.measured(layout.release(name))
    drafts = {place: text for place, text in proposals(name, build, real) if place.endswith(".h")}
    wanted = {f"cdefs/{struct}/{name}.h": text for struct, text in revised(name, previous).items()}
    assert wanted
    assert {k: code(v) for k, v in drafts.items()} == {k: code(v) for k, v in wanted.items()}


@pytest.mark.oracle
def test_a_new_release_is_fetched_cached_and_drafted(tmp_path):
    folder = copy_of_installed(tmp_path / "torch", version="2.99.0+cpu")
    patch(folder, "c10/core/StorageImpl.h", swap("bool resizable_;", "bool received_cuda_;"))
    info = "torch-2.99.0.dist-info"
    members = files_in(folder, "torch") | {
        "torch/lib/libtorch_cpu.so": "not needed",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.99.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\n",
    }
    archive(tmp_path / "torch-2.99.0-cp311-cp311-manylinux_2_28_x86_64.whl", members)
    done = add_release(tmp_path, "2.99.0")
    assert done.returncode == 1, done.stderr
    assert '"2.99": {"measured": "2.99.0", "cxx11_abi": true' in done.stdout
    draft = done.stdout.partition("==> cdefs/StorageImpl/2.99.h")[2]
    assert re.search(r"bool received_cuda_; .*\n +bool resizable_; ", draft)
    cached = tmp_path / "cache/c10-layout"
    assert [path.name for path in cached.glob("*/torch/lib/*")] == ["libc10.so"]
    assert not [*cached.rglob("*.whl"), *tmp_path.glob("*.json")]


@pytest.mark.oracle
def test_a_supported_release_is_recorded_from_the_cache(tmp_path):
    copy_of_installed(tmp_path / "cache/c10-layout/2.13.0@linux-x86_64/torch", version="2.13.0")
    done = add_release(tmp_path, "2.13")
    assert done.returncode == 0, done.stdout + done.stderr
    written, committed = records.load("2.13", tmp_path), records.load("2.13")
    for abi in ("linux-x86_64 cxx11", "linux-x86_64 pre-cxx11"):
        ours, theirs = written["layouts"][abi], committed["layouts"][abi]
        assert ours["structs"]["ExtraMeta"] == theirs["structs"]["ExtraMeta"]
        assert (ours["enums"], "Node" in ours["structs"]) == (theirs["enums"], False)
    assert written["layouts"]["macos-arm64"] == committed["layouts"]["macos-arm64"]
