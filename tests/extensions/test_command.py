"""What `c10-layout fits` takes, and what it prints."""

import io
import json
import subprocess
import sys

import pytest

import layout
from layout.abi import versions
from layout.errors import LayoutError
from layout.extensions import builds, packages, symbols
from layout.extensions.check import check
from tests.extensions.images import (
    CHECK_FAIL,
    COW,
    CUDA_STREAM,
    LINES_OF_2_12,
    LINES_OF_2_13,
    MSVC_COW,
    OLD_CHECK_FAIL,
    UNDEFINED,
    built_on,
    elf,
    pe,
    save,
    wheel,
)

GOOD, WRONG, BROKEN = built_on(LINES_OF_2_13), built_on(LINES_OF_2_12), built_on(LINES_OF_2_12, COW)
PLAIN = elf(["malloc"], ["libc.so.6"])


@pytest.fixture
def fits(cli):
    return lambda *argv: cli("fits", "--torch", "2.13", *argv)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An environment with only what a test puts in it."""
    site = tmp_path / "venv/lib/python3.11/site-packages"
    files = {
        "good/__init__.py": b"raise SystemExit('imported')",
        "good/_C.so": GOOD,
        "old_cuda.cpython-311-x86_64-linux-gnu.so": WRONG,
        "old_thing-1.0.dist-info/METADATA": b"Name: old-thing\nVersion: 1.0\n",
        "old_thing-1.0.dist-info/RECORD": b"old_cuda.cpython-311-x86_64-linux-gnu.so,,\n",
        "plain/_speedups.so": PLAIN,
        "torch/lib/libextra.so": BROKEN,
    }
    view = type("sys", (), {"path": ["", str(save(site, files))]})
    monkeypatch.setattr(packages, "sys", view)
    monkeypatch.syspath_prepend(site)
    return site


def test_a_wheel_is_summed_up_and_then_listed(fits, tmp_path):
    files = {"p/a.so": BROKEN, "p/b.so": WRONG, "p/c/d.so": WRONG, "p.libs/z.so.1": PLAIN}
    status, out, _ = fits(wheel(tmp_path / "p.whl", files))
    assert status == 1
    assert out.splitlines() == [
        "built for torch 2.10 to 2.12; judged against torch 2.13",
        "  will not load: it needs c10::impl::cow::materialize_cow_storage, "
        "which torch last had in 2.12",
        "  2 of its libraries would load, and misread tensors: "
        "numel_ moved from 160 to 152, and the dispatch keys moved",
        "  install torch 2.10 to 2.12, or a build of this package for 2.13",
        "  evidence: its symbols allow 2.3 to 2.12; its assertion lines allow 2.10 to 2.12; "
        "its std::string is cxx11",
        "    missing symbols  2.10 to 2.12  a.so",
        "    wrong layout     2.10 to 2.12  b.so",
        "    wrong layout     2.10 to 2.12  c/d.so",
    ]


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (GOOD, 0, "would load, and read tensors at the right offsets"),
        (PLAIN, 0, "does not use torch"),
        (built_on([]), 0, "would load, but nothing shows"),
        (built_on([99_999]), 0, "built for a torch that is none of 1.13 to "),
        (elf(["torch_library_impl"], ["libtorch.so"]), 0, "the stable ABI of torch 2.10 to "),
        (elf([OLD_CHECK_FAIL]), 1, "pre-cxx11 std::string, but this torch has the cxx11"),
        (elf([UNDEFINED], ["libc10.so", "libc10_hip.so"]), 1, "install a ROCm build of torch"),
        (elf(["_ZN3c106detail14torchCheckFailEv"]), 1, "torchCheckFail in a form that no torch"),
        (elf(["_ZNK2at7Context20blasPreferredBackendEv"]), 1, "in a form that torch last had"),
        (pe({"c10.dll": ["??0MessageLogger@c10@@QEAA@PEBDHH_N@Z"]}), 1, "Logger in a form that"),
    ],
    ids=range(10),
)
def test_each_finding_has_its_words_and_its_status(fits, tmp_path, content, status, words):
    result = fits(save(tmp_path, {"x.so": content}) / "x.so")
    assert result[0] == status
    assert words in result[1]


def test_the_advice_warns_if_the_right_release_has_the_other_string_abi_on_pypi(fits, tmp_path):
    gone = "_ZN3c104cuda9SetDeviceEi"
    for name, warning in (
        (CHECK_FAIL, " with the cxx11 ABI, which PyPI's does not have"),
        (OLD_CHECK_FAIL, ""),
    ):
        library = elf([name, gone], ["libc10_cuda.so"])
        out = fits(save(tmp_path, {"x.so": library}))[1]
        assert f"install torch 2.1 or 2.2{warning}, or a build of this package for 2.13" in out


def test_progress_is_told_while_one_large_library_is_unpacked(tmp_path):
    size, told = len(GOOD) + 3 * 2**20, []
    path = wheel(tmp_path / "p.whl", {"x.so": GOOD.ljust(size, b"\0")})
    check([path], builds.chosen("2.13"), lambda *both: told.append(both))
    assert told == [(done, size) for done in (*range(0, size, 2**20), size)]


def test_json(fits, tmp_path):
    path = wheel(tmp_path / "p.whl", {"p/a.so": BROKEN, "p/b.so": GOOD[:99]})
    report = json.loads(fits(path, "--json")[1])
    (library,), (error,) = report["libraries"], report["errors"]
    assert (report["schema"], report["release"], error["path"]) == (1, "2.13", str(path / "p/b.so"))
    assert (library["path"], library["missing"]) == (str(path / "p/a.so"), [COW])
    assert library["evidence"][1] == {
        "kind": "assertions",
        "count": 2,
        "releases": library["built_for"],
    }


def test_a_damaged_file_does_not_stop_the_others(fits, tmp_path):
    whole = wheel(tmp_path / "a.whl", {"x.so": GOOD}).read_bytes()
    spoiled = whole[:60] + bytes(40) + whole[100:]
    files = {"b.whl": whole[:-30], "c.whl": spoiled, "d.so": GOOD[:-1], "e.so": b"", "f.so": GOOD}
    status, out, err = fits(save(tmp_path, files), tmp_path / "absent.so")
    assert (status, out.count("right offsets"), len(err.splitlines())) == (2, 2, 5)
    for words in ("b.whl: it cannot be unpacked", "d.so: it is cut short", "e.so: it is not a lib"):
        assert words in err
    assert fits(save(tmp_path, {"g.so": WRONG}))[0] == 1
    with pytest.raises(LayoutError, match="cut short"):
        layout.fits(tmp_path / "d.so", "2.13")


def test_a_wheel_cannot_write_outside_or_unpack_without_end(fits, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    path = wheel(tmp_path / "in/p.whl", {"../../up.so": GOOD, "/abs/x.so": GOOD + bytes(10**5)})
    monkeypatch.setattr(packages, "MAX_UNPACKED", 10**5)
    status, out, err = fits(path)
    assert (status, "right offsets" in out, "which is the limit" in err) == (2, True, True)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["in", "p.whl"]


def test_names_from_a_file_stay_text(fits, tmp_path):
    library = elf(["_ZN3c109\x1b[2J[red]Ev"], ["libc10.so", "libcudart.so.\x1b[1m"])
    files = {"\x1b]0;t\a.so": library, "[b]x.so": GOOD, "\x1b[3J.so": b""}
    _, out, err = fits(wheel(tmp_path / "p.whl", files), "--torch", "2.13+cpu")
    assert not set(out + err) & {"\x1b", "\a"}
    assert all(each in out for each in (r"\x1b[2J[red]", "[b]x.so", r"so.\x1b[1m"))


def test_the_environment_is_searched_without_importing_it(fits, site):
    status, out, _ = fits()
    blocks = [block.splitlines() for block in out.split("\n\n")]
    assert (status, [block[0] for block in blocks]) == (1, ["good", "old_cuda"])
    assert fits(site.parents[2])[1] == fits(site)[1] == out


def test_an_editable_install_is_found_but_not_its_build_folder(fits, site, tmp_path):
    project = save(tmp_path / "my project", {"setup.py": b"", "m/x.so": GOOD, "build/x.so": WRONG})
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    save(site, {"mine-1.dist-info/direct_url.json": json.dumps(origin).encode()})
    assert [each.path for each in layout.fits("mine", "2.13").libraries] == [project / "m/x.so"]


def test_a_project_on_the_path_is_searched_without_its_venv_and_its_build(site, tmp_path):
    files = {"m/x.so": GOOD, "build/x.so": WRONG, "env/pyvenv.cfg": b"", "env/lib/x.so": WRONG}
    packages.sys.path[1] = str(save(tmp_path / "project", {"pyproject.toml": b"", **files}))
    assert [each.verdict for each in layout.fits(None, "2.13").libraries] == ["fits"]


def test_a_folder_of_sources_does_not_hide_the_installed_package(site, tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "clone", {"good/__init__.py": b"", "docs/a.md": b""}))
    assert [each.path for each in layout.fits("good", "2.13").libraries] == [site / "good/_C.so"]
    with pytest.raises(LayoutError, match="no libraries or wheels in this folder"):
        layout.fits("docs", "2.13")


@pytest.mark.parametrize("name", ["old-thing", "Old_Thing", "old_cuda", " old-thing "])
def test_a_package_goes_by_its_name_for_pip_or_for_import(site, name):
    assert [each.verdict for each in layout.fits(name, "2.13").libraries] == ["wrong layout"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("godo", "no file or installed package has this name; did you mean good?"),
        ("torch", "is torch itself"),
        ("absent.so", "absent.so: there is no such file"),
        ("", "no such file"),
    ],
)
def test_what_cannot_be_found_is_an_error(fits, site, word, message):
    status, out, err = fits(word)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "words",
    [
        [COW],
        [f"ImportError: /env/flash_attn_2_cuda.so: undefined symbol: {COW}"],
        ["ImportError:", ".", "undefined", "symbol:", f"'{COW}'."],
        [f"undefined symbol: {COW[:30]}\r\n{COW[30:]}\r\nDuring handling"],
    ],
    ids=["alone", "quoted", "unquoted", "wrapped"],
)
def test_a_symbol_is_looked_up_however_it_is_pasted(fits, words):
    status, out, _ = fits(*words)
    assert status == 1
    assert out.splitlines()[:3] == [
        "c10::impl::cow::materialize_cow_storage(c10::StorageImpl&)",
        "  it is in libc10.so of torch 2.3 to 2.12, with either std::string ABI",
        "  judged against torch 2.13, which lacks it",
    ]


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: DLL load failed while importing _C: The specified module could not be found.",
        "libcudart.so.12: cannot open shared object file: No such file or directory",
    ],
)
def test_an_error_with_no_symbol_gets_one_answer_with_or_without_quotes(fits, error):
    status, out, err = fits(error)
    assert (status, out, err.count("\n"), "names no symbol" in err) == (2, "", 1, True)
    assert fits(*error.split()) == (status, out, err)


@pytest.mark.parametrize(
    "error",
    ["ImportError: {}: undefined symbol: {}", "dlopen({}, 0x0002): Symbol not found: {}", "{} {}"],
)
def test_the_library_in_an_error_is_checked_too_if_it_is_here(fits, tmp_path, error):
    words = error.format(save(tmp_path, {"x.so": BROKEN}) / "x.so", COW).split()
    out = fits(*words)[1]
    assert ("it is in libc10.so" in out, "built for torch 2.10 to 2.12" in out) == (True, True)
    (tmp_path / "x.so").unlink()
    _, out, err = fits(*words)
    assert (out.splitlines()[-1].startswith("`c10-layout fits PACKAGE`"), err) == (True, "")


def test_a_symbol_of_cudas_asks_for_that_build_and_not_for_another_release(fits):
    assert "it is not a CUDA build" in fits(CUDA_STREAM, "--torch", "2.13+cpu")[1]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_an_error_can_come_through_a_pipe(fits, monkeypatch, encoding):
    log = f"GET /?me@here \xff\r\nOSError: x.so: undefined symbol: \x1b[1m{COW}\x1b[0m\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log.encode(encoding))))
    assert fits("-") == fits(COW)


@pytest.mark.parametrize(
    ("text", "platform", "library"),
    [
        (f"Symbol not found: _{COW}\n  Referenced from: x.so", "macos-arm64", "libc10.dylib"),
        (f"The procedure entry point {MSVC_COW} could not be", "windows-x86_64", "c10.dll"),
    ],
    ids=["macos", "windows"],
)
def test_the_mangling_tells_the_platform(text, platform, library):
    (found,) = layout.fits(text, "2.12").symbols
    assert (found.platform, found.found_in, found.releases[-1]) == (platform, library, "2.12")
    assert "c10::impl::cow::materialize_cow_storage(" in found.demangled


@pytest.mark.parametrize(
    ("symbol", "status", "words"),
    [
        (OLD_CHECK_FAIL, 1, "with the pre-cxx11 std::string (on PyPI: 1.13 to 2.6)"),
        ("_ZNK3c106Device3strEv", 1, "which lacks it: its std::string is cxx11"),
        (CHECK_FAIL, 0, "which has it in libc10.so"),
        ("torch_library_impl", 0, "which has it in libtorch_cpu.so"),
        (COW[:-9], 1, "was it cut short?"),
        ("undefined symbol: ncclCommRegister", 1, "not in one of torch's namespaces"),
    ],
    ids=range(6),
)
def test_what_is_said_of_a_symbol(fits, symbol, status, words):
    result = fits(symbol)
    assert result[0] == status
    assert words in result[1]


def test_a_name_that_would_demangle_to_gigabytes_is_left_alone():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1f1AIiiE" + "".join(f"S_IS{each}_S{each}_E" for each in digits)
    assert symbols.demangled(name) == name
    assert symbols.demangled(name[:20]) == "f(A<int, int>, A<A<int, int>, A<int, int>>)"


@pytest.mark.parametrize(
    ("symbol", "short"),
    [
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", "at::TensorBase::data_ptr"),
        ("_ZN3c10lsERSoRKNS_6SymIntE", "c10::operator<<"),
        ("_ZTVN5torch8autograd4NodeE", "vtable for torch::autograd::Node"),
        ("_ZNK3c106Device3strB5cxx11Ev", "c10::Device::str"),
        (MSVC_COW, "c10::impl::cow::materialize_cow_storage"),
    ],
)
def test_short_names(symbol, short):
    assert symbols.short_name(symbol) == short


def test_with_no_torch_the_newest_release_is_used_and_that_is_said(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "installed_folder", lambda: None)
    status, out, err = cli("fits", save(tmp_path, {"x.so": WRONG}))
    newest = layout.releases()[-1].name
    assert (status, err) == (1, f"note: no torch is installed, so this uses {newest}\n")
    assert f"judged against torch {newest}" in out


def test_no_other_command_loads_the_tables_and_this_one_loads_no_torch(tmp_path):
    script = (
        "import sys; from layout.cli import main\n"
        "main(['diff', '2.12', '2.13']); assert 'layout.extensions' not in sys.modules\n"
        "assert main(['fits', sys.argv[1], '--torch', '2.13']) == 0\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, save(tmp_path, {"x.so": GOOD})]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
