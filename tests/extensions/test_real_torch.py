"""Verdicts against a torch on disk. tools/check-fits goes on to published wheels."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import layout
from layout.abi import versions
from layout.errors import LayoutError
from layout.extensions import builds, tables
from tests.extensions import images
from tests.extensions.images import COW, LINES_OF_2_12, LINES_OF_2_13, built_on, elf, save
from tools.extensions import own
from tools.releases import assertions

ERROR = f"_ZN3c105ErrorC1ENS_14SourceLocationE{images.NEW}"
LIBC10 = elf(links=[], exports=[ERROR, images.CHECK_FAIL, images.UNDEFINED, "_ZN3c103newEv"])


def a_torch(folder, version, lib="lib"):
    files = {"version.py": f"__version__ = '{version}'".encode(), f"{lib}/libc10.so": LIBC10}
    return save(folder, files)


def judge(tmp_path, content, torch):
    return layout.fits(save(tmp_path / "ext", {"x.so": content}), torch).libraries[0]


@pytest.mark.parametrize("version", ["2.14.0.dev20261001+cpu", "2.8.0a0+5228986c39.nv25.06", "9.1"])
def test_a_nightly_is_judged_by_its_symbols_and_nothing_is_said_of_layouts(tmp_path, version):
    torch = a_torch(tmp_path / "torch", version)
    assert judge(tmp_path, built_on(LINES_OF_2_12, "_ZN3c103newEv"), torch).verdict == "unknown"
    assert judge(tmp_path, built_on(LINES_OF_2_12), torch).verdict == "unknown"
    assert judge(tmp_path, built_on(LINES_OF_2_12, COW), torch).missing == (COW,)
    assert f"this is torch {version}" in str(layout.fits(tmp_path / "ext", torch))


def test_the_json_of_a_nightly_names_no_release(cli, tmp_path):
    torch = a_torch(tmp_path / "torch", "2.14.0.dev20261001")
    report = json.loads(cli("fits", COW, "--json", "--torch", torch)[1])
    assert (report["release"], report["torch"]) == (None, "2.14.0.dev20261001")


def test_a_real_torch_cannot_be_given_another_string_abi(cli, tmp_path):
    argv = ("fits", images.CHECK_FAIL, "--torch", a_torch(tmp_path / "torch", "2.13.0"), "--abi")
    assert (cli(*argv, "cxx11")[0], cli(*argv, "pre-cxx11")[0]) == (0, 2)


def test_windows_finds_a_library_in_any_case_and_the_driver_is_not_torchs_to_bring(tmp_path):
    files = {"lib/c10.dll": images.pe({}, exports=["?f@@YAXXZ"]), "lib/nvJitLink_120_0.dll": b""}
    torch = save(tmp_path / "torch", {"version.py": b"__version__ = '2.13.0+cu126'", **files})
    links = {name: [] for name in ("nvJitLink_120_0.dll", "nvcuda.dll", "cudart64_13.dll")}
    found = judge(tmp_path, images.pe({"c10.dll": ["?f@@YAXXZ"], **links}), torch)
    assert found.missing_libraries == ("cudart64_13.dll",)


def test_condas_torch_keeps_its_libraries_in_the_prefix(tmp_path):
    a_torch(tmp_path / "env/lib/python3.12/site-packages/torch", "2.13.0.post300", "../../..")
    assert judge(tmp_path, built_on(LINES_OF_2_13), tmp_path / "env").verdict == "fits"
    assert judge(tmp_path, built_on(LINES_OF_2_12), tmp_path / "env").verdict == "wrong layout"


def test_torch_is_no_extension_and_a_plain_folder_is_no_torch(tmp_path):
    with pytest.raises(LayoutError, match="is torch itself"):
        layout.fits(a_torch(tmp_path / "torch", "2.13.0"), "2.13")
    with pytest.raises(LayoutError, match="not a torch or libtorch folder"):
        layout.fits(tmp_path, save(tmp_path / "plain", {"x": b""}))


@pytest.mark.oracle
@pytest.mark.needs("linux")
def test_an_extension_that_is_compiled_here_fits_and_reads_rightly(tmp_path):
    library = own.compile_against(versions.installed_folder(), tmp_path / "x.so")
    (found,) = layout.fits(library).libraries
    assert (found.verdict, own.what_it_reads(library)) == ("fits", own.TRUTH)
    assert layout.fits(library, "2.12").libraries[0].verdict == "wrong layout"


@pytest.mark.oracle
@pytest.mark.needs("linux")
def test_what_will_load_is_what_dlopen_loads(tmp_path):
    torch = f"-L{versions.installed_folder() / 'lib'}"

    def link(name, symbol, *flags, defines="f"):
        source = (
            f'void use(void) asm("{symbol}"); void f(void) asm("{defines}"); void f() {{ use(); }}'
        )
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-Wl,--no-as-needed", torch, *flags]
        subprocess.run([*command, "-o", tmp_path / name], input=source.encode(), check=True)

    here = (f"-L{tmp_path}", "-Wl,-rpath,$ORIGIN")
    link("libfine.so", images.CHECK_FAIL, "-lc10", defines="_ZN2at4helpEv")
    link("libgone.so", COW, "-lc10")
    link("libabsent.so", "abort")
    link("old_string.so", images.OLD_CHECK_FAIL, "-lc10")
    link("unlinked.so", images.WRAP, "-ltorch")
    link("linked_through_another.so", images.CHECK_FAIL, "-ltorch_python")
    link("supplied.so", "_ZN2at4helpEv", "-lfine", *here)
    link("through_a_sibling.so", "abort", "-lgone", *here)
    link("without_a_library.so", images.CHECK_FAIL, "-lc10", "-labsent", *here)
    (tmp_path / "libabsent.so").unlink()
    libraries = layout.fits(tmp_path).libraries
    loader = [sys.executable, Path(own.__file__).with_name("loader.py")]
    output = subprocess.check_output([*loader, *(each.path for each in libraries)])
    refusals = list(map(json.loads, output.splitlines()))
    for library, refusal in zip(libraries, refusals, strict=True):
        named = library.missing + library.missing_libraries
        assert [name in refusal for name in named] == ([True] if refusal else []), library
    assert sorted(map(bool, refusals)) == [False] * 3 + [True] * 5


@pytest.mark.oracle
@pytest.mark.needs("linux")
def test_the_table_has_the_installed_torchs_lines_and_c10s_symbols():
    include, table = versions.installed_folder() / "include", tables.table("linux-x86_64")
    headers = {p.relative_to(include).as_posix(): p.read_text() for p in include.glob("c10/**/*.h")}
    recorded = {
        each for each in table.names(tables.ASSERTIONS, "2.13.0") if each.startswith("c10/")
    }
    assert assertions.places(headers) == recorded
    exports = builds.chosen(None).part("libc10.so").exports
    assert table.names(tables.EXPORTS.format("libc10.so"), "2.13.0") == {
        each for each in exports if tables.symbols.is_torchs(each)
    }
