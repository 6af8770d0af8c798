"""Release names, the default release, and the ABI."""

import os
import subprocess
import sys

import pytest

import layout
from layout.abi import platforms, versions

NEW_ABI = b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIc"
OLD_ABI = b"_ZN3c105ErrorC1ENS_14SourceLocationESs\0_ZNSt7__cxx1112basic_stringIc"


@pytest.mark.parametrize(
    "spelling",
    ["2.13", "v2.13.0", "2.13.0+cu128", "torch==2.13.0", " 2.13.1\n", "torch == 2.13.*", "'2.13'"],
)
def test_spellings(spelling):
    assert layout.release(spelling) is layout.release("2.13")
    assert layout.release(spelling).name == "2.13"


@pytest.mark.parametrize(
    "spelling",
    ["2.99", "1.12.1", "2.14.0.dev20260101+cpu", "2.14.0a0+git12ab", "2.13.0rc1", "2", "", "new"],
)
def test_a_neighbour_is_never_used(spelling):
    with pytest.raises(layout.UnsupportedRelease, match=r"1\.13, 2\.0, .* 2\.16.*verify"):
        layout.release(spelling)


def test_a_number_is_ambiguous():
    with pytest.raises(TypeError, match=r"2\.10 is the same as 2\.1"):
        layout.release(2.10)


def test_falling_back_from_an_unsupported_torch_warns(monkeypatch):
    monkeypatch.setattr(versions, "installed_version", lambda: "2.99.0")
    with pytest.warns(UserWarning, match="'2.99.0' is not supported"):
        layout.Simulator()


def test_releases_are_in_order():
    assert [each.name for each in layout.releases()][:18] == ["1.13"] + [
        f"2.{minor}" for minor in range(17)
    ]


@pytest.mark.oracle
def test_the_default_is_the_installed_torch():
    import torch

    assert layout.release() is layout.release(torch.__version__)
    assert layout.release().cxx11_abi == torch.compiled_with_cxx11_abi()


@pytest.mark.parametrize(
    ("version", "library", "heading", "has_note"),
    [
        ("2.6.0+cpu", None, "torch 2.6@linux-x86_64 (pre-cxx11 ABI): 56 bytes", False),
        ("2.6.0+cpu", OLD_ABI, "torch 2.6@linux-x86_64 (pre-cxx11 ABI): 56 bytes", False),
        ("2.6.0+cpu", NEW_ABI, "torch 2.6@linux-x86_64 (cxx11 ABI): 104 bytes", False),
        ("2.6.0.dev20241001", OLD_ABI, f"torch {layout.releases()[-1]}@{platforms.host()}", True),
    ],
    ids=["no library", "old string", "new string", "nightly"],
)
def test_the_installed_torch_is_read_but_not_imported(
    tmp_path, version, library, heading, has_note
):
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('imported')")
    (tmp_path / "torch/version.py").write_text(f"__version__ = '{version}'\n")
    if library:
        (tmp_path / "torch/lib/libc10.so").write_bytes(library)
    search = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    done = subprocess.run(
        [sys.executable, "-m", "layout", "struct", "ExtraMeta"],
        env={**os.environ, "PYTHONPATH": search},
        capture_output=True,
        text=True,
        check=True,
    )
    assert heading in done.stdout
    assert (f"{version!r} is not supported" in done.stderr) == has_note
