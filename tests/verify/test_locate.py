"""Finding a build, and refusing what is not one."""

import json
import shutil
import struct
import zipfile

import pytest

from layout.abi import platforms, versions
from layout.verify import locate as locating
from layout.verify import toolchain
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
        ("renamed.whl", [f"torch/{HEADER}", "torch/lib/c10.dll"], "c10.dll is damaged"),
        ("numpy-2.0-py3-none-any.whl", ["numpy/__init__.py"], "is not torch"),
        (WHEEL, [f"torch/{HEADER}", "torch/include/c10/../../../../x.h"], "leaves its folder"),
        (WHEEL, ["torch/lib/libc10.so"], "libc10.so is damaged"),
    ],
)
def test_a_wrong_wheel_gets_its_reason(cli, tmp_path, name, members, cause):
    status, out, err = cli("verify", archive(tmp_path / name, dict.fromkeys(members, "x")))
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_wheel_damaged_inside_gets_its_reason(cli, tmp_path, method):
    wheel = tmp_path / WHEEL
    with zipfile.ZipFile(wheel, "w", method) as zip_:
        zip_.writestr(f"torch/{HEADER}", str(list(range(2000))))
    data = wheel.read_bytes()
    wheel.write_bytes(data[:80] + b"\xff" * 40 + data[120:])
    status, out, err = cli("verify", wheel)
    assert (status, out) == (2, "")
    assert f"cannot unpack {WHEEL}" in err


def library(machine, *, segment_size=0):
    """The least that passes for an ELF library, with one segment."""
    header = struct.pack("<6s10xHH12xQ16xH6x", b"\x7fELF\2\1", 3, machine, 64, 1)
    return header + struct.pack("<II5Q8x", 1, 4, 0, 0, 0, segment_size, segment_size)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(library(21), "built for linux-ppc64"), (library(62, segment_size=999), "ends at byte 120")],
    ids=["another processor", "cut short"],
)
def test_a_library_that_cannot_be_checked_is_refused(tmp_path, content, cause):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libc10.so").write_bytes(content)
    with pytest.raises(NoBuild, match=cause):
        locate(tmp_path, tmp_path)


def test_the_libraries_that_c10_links_to_are_unpacked_with_it(tmp_path):
    needed = {
        "torch/lib/libc10.so": library(183) + b"\0libgomp-1.so.1\0",
        "torch.libs/libgomp-1.so.1": b"\0libmore.so\0libc10.so\0",
        "torch/lib/libmore.so": b"",
    }
    wheel = archive(tmp_path / WHEEL, needed | {"torch/lib/libtorch.so": b"\0libc10.so\0"})
    locate(wheel, tmp_path / "scratch")
    assert set(files_in(tmp_path / "scratch", ".")) == {f"./{name}" for name in needed}


@pytest.mark.parametrize(
    ("package", "file"),
    [
        ("lib/python3.11/site-packages/torch", "lib/libc10.so"),
        ("lib/python3/dist-packages/torch", "lib/x86_64-linux-gnu/libc10.so.1.13.0"),
    ],
    ids=["conda", "Debian"],
)
def test_a_build_that_is_spread_over_a_prefix_is_found_whole(tmp_path, package, file):
    headers_only(tmp_path, version=None)
    for path in (tmp_path / package, (tmp_path / file).parent):
        path.mkdir(parents=True, exist_ok=True)
    (tmp_path / package / "version.py").write_text("__version__ = '1.13.0a0'")
    (tmp_path / file).write_bytes(library(62) + b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx11")
    for given in (".", package, file, f"{file}/..", "include"):
        build = TorchBuild.at(locate((tmp_path / given).resolve(), tmp_path / "scratch"))
        assert (build.folder, build.include) == (tmp_path / package, tmp_path / "include")
        assert (build.library, build.release.cxx11_abi) == (tmp_path / file, True)


MACH_O = struct.pack("<II", 0xFEEDFACF, 0x0100000C)
PE = struct.pack("<2s58xI4sH", b"MZ", 64, b"PE", 0x8664)


@pytest.mark.parametrize(
    ("file", "content", "platform", "need"),
    [
        ("libc10.so", library(183), "linux-aarch64", "apt install g++-aarch64-linux-gnu"),
        ("libc10.dylib", MACH_O, "macos-arm64", "pip install ziglang"),
        ("c10.dll", PE, "windows-x86_64", "Microsoft's compiler"),
    ],
    ids=["aarch64", "macOS", "Windows"],
)
def test_another_platforms_wheel_says_what_it_needs(
    cli, tmp_path, monkeypatch, file, content, platform, need
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platforms, "host", lambda: "linux-x86_64")
    monkeypatch.setattr(toolchain, "find_spec", lambda name: None)
    members = {f"torch/{HEADER}": "", f"torch/lib/{file}": content}
    wheel = archive(tmp_path / "renamed.whl", members | {"torch/build-version": "2.9.1"})
    status, out, _ = cli("verify", wheel, "--check", "compiler", "--json")
    body = json.loads(out)
    (check,) = body["checks"]
    assert (status, body["platform"], check["status"]) == (2, platform, "not run")
    assert need in check["summary"]
    assert f"is for {platform}, not for" in cli("verify", wheel, "--torch", "2.9@linux")[2]


def test_other_paths_get_their_reason(cli, tmp_path, monkeypatch):
    wheel = archive(tmp_path / WHEEL, {f"torch/{HEADER}": "x"})
    wheel.write_bytes(wheel.read_bytes()[:-30])
    assert "Is it complete?" in cli("verify", wheel)[2]
    assert "does not exist" in cli("verify", tmp_path / "nothing")[2]
    assert "not a wheel, nor a torch or libtorch folder" in cli("verify", tmp_path)[2]
    monkeypatch.setattr(versions, "installed_folder", lambda: None)
    assert "torch is not installed" in cli("verify")[2]
