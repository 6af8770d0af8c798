"""Finding a build, and refusing what is not one."""

import shutil
import zipfile

import pytest

from layout.abi import versions
from layout.verify import locate as locating
from layout.verify.build import TorchBuild
from layout.verify.locate import NoBuild, locate
from tests.verify.builds import archive, files_in

HEADER = "include/c10/core/TensorImpl.h"
WHEEL = "torch-2.9.1-cp311-cp311-manylinux_2_28_x86_64.whl"


def headers_only(folder, version="2.9.1+cpu"):
    (folder / HEADER).parent.mkdir(parents=True)
    (folder / HEADER).touch()
    if version:
        (folder / "build-version").write_text(f"{version}\n")
    return folder


@pytest.mark.parametrize(
    ("made", "given"),
    [
        ("my torch", "my torch"),
        ("libtorch", "."),
        ("torch", "."),
        ("libtorch", "libtorch/include"),
        ("venv/lib/python3.12/site-packages/torch", "venv"),
    ],
)
def test_a_folder_is_found_from_nearby(tmp_path, made, given):
    folder = headers_only(tmp_path / made)
    assert locate(tmp_path / given, tmp_path / "scratch") == folder


@pytest.mark.parametrize(
    ("version", "chosen", "name", "is_known"),
    [
        ("2.9.1+cpu", None, "2.9", True),
        ("2.9.1", "v2.8.0", "2.8", False),
        ("2.14.0.dev20260101+cu130", None, "2.14", False),
        ("2.14.0a0+git1234567", None, "2.14", False),
        ("3.4.0", None, "2.16", False),
        ("1.12.1", None, "1.13", False),
        (None, "2.3", "2.3", False),
    ],
)
def test_the_release_comes_from_the_build(tmp_path, version, chosen, name, is_known):
    build = TorchBuild.at(headers_only(tmp_path, version), chosen)
    assert (build.release.name, build.is_known, build.library) == (name, is_known, None)


def test_a_build_that_states_no_version_needs_one(cli, tmp_path):
    status, _, err = cli("verify", headers_only(tmp_path, version=None))
    assert status == 2
    assert "--torch" in err


@pytest.mark.oracle
def test_a_bare_library_gives_its_version_and_abi(tmp_path):
    (tmp_path / "lib").mkdir()
    library = shutil.copy(versions.installed_folder() / "lib/libc10.so", tmp_path / "lib")
    assert locate(tmp_path / library, tmp_path) == tmp_path
    assert TorchBuild.at(tmp_path).version == "2.13.0"
    assert TorchBuild.at(tmp_path, "2.1").release.cxx11_abi  # PyPI's 2.1 has the old one.


@pytest.mark.parametrize(("name", "top"), [(WHEEL, "torch"), ("libtorch-cpu.zip", "libtorch")])
def test_only_what_is_needed_is_unpacked(tmp_path, name, top):
    needed = {f"{top}/{HEADER}": b"header", f"{top}/version.py": b"__version__ = '2.9.1'"}
    others = [f"{top}/__init__.py", f"{top}/lib/libtorch_cpu.so", "../outside", "/absolute"]
    wheel = archive(tmp_path / name, needed | dict.fromkeys(others, b"x"))
    assert locate(wheel, tmp_path / "scratch") == tmp_path / "scratch" / top
    assert set(files_in(tmp_path, ".")) == {f"./{name}", *(f"./scratch/{n}" for n in needed)}


def test_a_link_in_a_wheel_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo(f"torch/{HEADER}")
    link.external_attr = 0o120777 << 16
    folder = locate(archive(tmp_path / WHEEL, {link: "../../elsewhere"}), tmp_path / "scratch")
    assert not (folder / HEADER).is_symlink()


def test_a_wheel_that_swells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(locating, "MAX_UNPACKED", 2**20)
    with pytest.raises(NoBuild, match="over 1 MiB"):
        locate(archive(tmp_path / WHEEL, {f"torch/{HEADER}": bytes(2**21)}), tmp_path / "scratch")
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize(
    ("name", "members", "cause"),
    [
        ("torch-2.9.1-cp311-none-macosx_11_0_arm64.whl", [], "macosx_11_0_arm64; only x86-64"),
        ("torch-2.9.1-cp311-cp311-win_amd64.whl", [], "win_amd64; only x86-64"),
        ("torch-2.9.1-cp311-cp311-manylinux_2_28_aarch64.whl", [], "aarch64; only x86-64"),
        ("renamed.whl", [f"torch/{HEADER}", "torch/lib/c10.dll"], "Windows; only x86-64"),
        ("numpy-2.0-py3-none-any.whl", ["numpy/__init__.py"], "is not torch"),
        (WHEEL, [f"torch/{HEADER}", "torch/include/c10/../../../../x"], "leaves its folder"),
        (WHEEL, ["torch/lib/libc10.so"], "libc10.so is damaged"),
    ],
)
def test_a_wrong_wheel_gets_its_reason(cli, tmp_path, name, members, cause):
    status, out, err = cli("verify", archive(tmp_path / name, dict.fromkeys(members, "x")))
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.oracle
def test_a_library_for_another_processor_is_refused(tmp_path):
    library = bytearray((versions.installed_folder() / "lib/libc10.so").read_bytes())
    library[18] = 183  # e_machine: EM_AARCH64
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libc10.so").write_bytes(library)
    with pytest.raises(NoBuild, match="built for AArch64"):
        locate(tmp_path, tmp_path)


def test_other_paths_get_their_reason(cli, tmp_path, monkeypatch):
    wheel = archive(tmp_path / WHEEL, {f"torch/{HEADER}": "x"})
    wheel.write_bytes(wheel.read_bytes()[:-30])
    assert "Is it complete?" in cli("verify", wheel)[2]
    assert "does not exist" in cli("verify", tmp_path / "nothing")[2]
    assert "not a wheel, nor a torch or libtorch folder" in cli("verify", tmp_path)[2]
    monkeypatch.setattr(versions, "installed_folder", lambda: None)
    assert "torch is not installed" in cli("verify")[2]
