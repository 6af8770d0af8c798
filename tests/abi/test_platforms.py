"""Platforms: their names, their layouts, and what is marked as unproven on them."""

import json
import pickle
import struct

import pytest

import layout
from layout.abi import Release, catalog, classes, platforms, rtti
from layout.abi.release import fallback, release_of
from layout.abi.unproven import BEHAVIOURS

OTHERS = [name for name in platforms.names() if name != platforms.DEFAULT]

ELF = b"\x7fELF\2\1" + bytes(12)
MACH_O = b"\xcf\xfa\xed\xfe"
PE = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"


@pytest.mark.parametrize(
    ("platform", "spellings"),
    [
        (
            "linux-x86_64",
            "linux Linux-64 amd64 manylinux1_x86_64 manylinux_2_17_x86_64.linux_x86_64",
        ),
        ("linux-aarch64", "aarch64 linux/arm64 manylinux_2_28_aarch64 manylinux2014_aarch64"),
        ("macos-arm64", "arm64 darwin mac macOS osx-arm64 macosx_14_0_arm64 apple-silicon"),
        ("windows-x86_64", "win_amd64 Windows win win64 win-64 win32 windows-x64"),
    ],
)
def test_spellings(platform, spellings):
    for spelling in [platform, *spellings.split()]:
        assert layout.release(f"torch==2.13.0 @ {spelling}").platform == platform


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("2.13@macos-amr64", "did you mean macos-arm64"),
        ("2.13@", "choose from linux-x86_64, linux-aarch64, macos-arm64, windows-x86_64"),
        ("2.13@macosx_10_9_x86_64", "macos-x86_64 is not modelled"),
        ("2.13@win_arm64", "windows-arm64 is not modelled"),
        ("2.99@darwin", "torch 2.99 is not supported"),
    ],
)
def test_a_neighbouring_platform_is_never_used(spelling, cause):
    with pytest.raises(layout.UnsupportedRelease, match=cause):
        layout.release(spelling)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("torch@2.13", "2.13"),
        ("torch@2.13@darwin", "2.13@macos-arm64"),
        ("dist/torch-2.9.1+cpu-cp311-cp311-win_amd64.whl", "2.9@windows-x86_64"),
        ("torch-2.10.0-2-cp311-none-macosx_11_0_arm64.whl", "2.10@macos-arm64"),
    ],
)
def test_a_release_prints_as_a_name_that_gives_it_back(spelling, name):
    release = layout.release(spelling)
    assert str(release) == name
    assert layout.release(name) is release is pickle.loads(pickle.dumps(release))


def test_a_platform_alone_means_the_default_release_there():
    assert layout.release("@darwin") is layout.release(f"{layout.release().name}@macos-arm64")


def test_a_pickle_that_names_no_platform_is_for_x86_64_linux():
    stored = b"clayout.abi.release\n_shared\n(V2.6\nI00\ntR."
    assert pickle.loads(stored) is layout.release("2.6@linux-x86_64")


@pytest.mark.parametrize(
    ("spelling", "cxx11_abi"),
    [
        ("2.6.0+cu124", False),
        ("2.6.0+cpu", False),
        ("2.6.0+rocm6.1", False),
        ("2.6.0+cu126", True),
        ("2.6.0+rocm6.2.4", True),
        ("2.6.0+xpu", True),
        ("2.5.1+xpu", False),
        ("2.1.2+cpu.cxx11.abi", True),
        ("2.7.0+cu118", True),
    ],
)
def test_a_suffix_decides_the_string_abi(spelling, cxx11_abi):
    assert layout.release(spelling).cxx11_abi == cxx11_abi
    assert layout.release(spelling, cxx11_abi=not cxx11_abi).cxx11_abi != cxx11_abi


def test_only_libstdcxx_has_an_old_string():
    assert layout.release("2.1@darwin").string_abi is None
    with pytest.raises(layout.UnsupportedRelease, match="macos-arm64 has no pre-cxx11"):
        layout.release("2.1@darwin", cxx11_abi=False)


@pytest.mark.parametrize(
    ("file", "head", "name"),
    [
        ("libc10.so", ELF + struct.pack("<H", 183), "2.9@linux-aarch64"),
        ("libc10.dylib", MACH_O + struct.pack("<I", 0x0100000C), "2.9@macos-arm64"),
        ("c10.dll", PE + struct.pack("<H", 0x8664), "2.9@windows-x86_64"),
        ("libc10.so", ELF + struct.pack("<H", 21), None),
        ("libc10.dylib", MACH_O + struct.pack("<I", 0x01000007), None),
        ("c10.dll", PE + struct.pack("<H", 0xAA64), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_builds_library_decides_its_platform(tmp_path, file, head, name):
    (tmp_path / file).write_bytes(head)
    if name:
        assert str(release_of("2.9.1", tmp_path / file)) == name
    else:
        with pytest.raises(layout.UnsupportedRelease, match="is not modelled"):
            release_of("2.9.1", tmp_path / file)


@pytest.mark.parametrize(
    ("system", "machine", "name"),
    [
        ("darwin", "arm64", "macos-arm64"),
        ("win32", "AMD64", "windows-x86_64"),
        ("linux", "aarch64", "linux-aarch64"),
        ("freebsd14", "amd64", "linux-x86_64"),
    ],
)
def test_with_no_torch_the_host_decides(monkeypatch, system, machine, name):
    monkeypatch.setattr("sys.platform", system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert fallback().platform == name
    assert layout.release("2.13").platform == "linux-x86_64"


@pytest.mark.parametrize("platform", OTHERS)
@pytest.mark.parametrize("name", ["1.13", "2.1", "2.13", "2.16"])
def test_the_simulator_writes_what_the_decoder_reads(name, platform):
    with layout.Simulator(f"{name}@{platform}") as sim:
        plain = layout.inspect(sim.empty((2, 3)).transpose(0, 1))
        symbolic = layout.inspect(sim.empty((sim.symbol("n", 4), 3)))
    assert (plain.sizes, plain.strides, str(plain.device)) == ((3, 2), (1, 3), "cpu")
    assert (str(symbolic.sizes[0]), plain.release.platform) == ("n", platform)
    assert not plain.problems
    assert not symbolic.problems


# The names are from the wheels' own libraries.
@pytest.mark.parametrize(
    ("platform", "name", "stored"),
    [
        ("linux", classes.CONSTANT_NODE, "N3c1019ConstantSymNodeImplIlEE"),
        ("macos", classes.CONSTANT_NODE, "N3c1019ConstantSymNodeImplIxEE"),
        ("windows", classes.CONSTANT_NODE, ".?AV?$ConstantSymNodeImpl@_J@c10@@"),
        ("windows", classes.TENSOR, ".?AUTensorImpl@c10@@"),
        ("windows", classes.VERSION_COUNTER, ".?AUVersionCounter@VariableVersion@c10@@"),
    ],
)
def test_a_vtable_leads_to_the_name_that_the_real_library_stores(platform, name, stored):
    release = layout.release(f"2.13@{platform}")
    data, vptr = rtti.vtable(release, name, 0)
    assert f"{stored}\0".encode() in data
    assert rtti.class_name(release, lambda at, size: data[at : at + size], vptr) == name


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (
            ".?AU?$OpaqueTensorImpl@V?$intrusive_ptr@UW@native@at@@@c10@@@at@@",
            "at::OpaqueTensorImpl",
        ),
        (".?AU?$Boxed@H@myext@@", "myext::Boxed"),
        (".?AUMine@?A0x1234abcd@ext@@", "ext::(anonymous)::Mine"),
        ("TensorImpl", None),
    ],
)
def test_microsofts_names(stored, name):
    release = layout.release("2.13@windows")
    data, vptr = rtti.vtable(release, classes.TENSOR, 0)
    data = data[: data.index(b".?A")] + stored.encode() + bytes(32)
    assert rtti.class_name(release, lambda at, size: data[at : at + size], vptr) == name


def test_apples_flag_bit_is_no_part_of_a_names_address():
    release = layout.release("2.13@macos")
    data, vptr = rtti.vtable(release, classes.TENSOR, 0)
    data = data[:31] + b"\x80" + data[32:]
    assert rtti.class_name(release, lambda at, size: data[at : at + size], vptr) == classes.TENSOR


@pytest.mark.parametrize("platform", platforms.names())
def test_what_is_marked_unproven_exists(platform):
    unused = set(catalog.table("unproven")[platform]) - set(BEHAVIOURS)
    for release in layout.releases(platform):
        for what in release.unproven.keys() - set(BEHAVIOURS):
            type_, _, field = what.partition(".")
            assert type_ in (*release.struct_names, *release.opaque_types), (what, release)
            assert not field or field in release.struct(type_), (what, release)
            unused.discard(what)
    assert not unused


@pytest.fixture
def doubted(monkeypatch):
    """2.13 on aarch64, were a field of ExtraMeta and the whole of Device unproven."""
    rows = {"ExtraMeta.backend_meta_": {"why": "no way in"}, "Device": {"why": "too small"}}
    rows["SymInt"] = {"through": "2.12", "why": "over"}
    monkeypatch.setitem(catalog.table("unproven"), "linux-aarch64", rows)
    marks = Release("2.13", True, "linux-aarch64").unproven
    monkeypatch.setitem(vars(layout.release("2.13@aarch64")), "unproven", marks)
    return "2.13@aarch64"


def test_every_output_marks_what_is_unproven(cli, doubted):
    table = cli("struct", "ExtraMeta", "--torch", doubted)[1]
    marked = [line.split("UNPROVEN")[0].split()[-1] for line in table.splitlines() if "UNP" in line]
    assert marked == ["*backend_meta_", "_M_payload"]
    assert "Unproven: backend_meta_: no way in." in table
    body = json.loads(cli("struct", "ExtraMeta", "--torch", doubted, "--json")[1])
    assert body["unproven"] == {
        "backend_meta_": "no way in",
        "fake_device_._M_payload": "too small",
    }
    assert "too small" in cli("diff", "2.13", doubted, "--struct", "TensorImpl")[1]
    assert "on linux-aarch64: TensorImpl::device_opt_" in cli("show", "2", "--torch", doubted)[1]
    for format_ in ("c", "ctypes", "json"):
        text = cli("export", "--format", format_, "--torch", doubted)[1]
        assert "no way in" in text
    assert layout.release(doubted).proves("SymInt")
    assert not layout.release(doubted).proves("Device.index_")


@pytest.mark.parametrize(
    ("command", "platform", "caveat"),
    [
        ("show 2,3", "macos-arm64", "the macOS library has not been run"),
        ("lesson storage", "macos-arm64", "the macOS library has not been run"),
        ("show n,3", "windows-x86_64", "has not been run on symbols"),
        ("lesson symint", "windows-x86_64", "has not been run on symbols"),
        ("show 2,3", "windows-x86_64", None),
        ("show n,3", "linux-aarch64", None),
    ],
)
def test_a_simulation_says_which_of_its_steps_are_unproven(cli, command, platform, caveat):
    status, out, _ = cli(*command.split(), "--torch", f"2.13@{platform}")
    assert (status, f"2.13@{platform}" in out, "unproven" in out) == (0, True, bool(caveat))
    assert (caveat or "") in " ".join(out.split())


def test_the_pytest_marker_takes_platforms(pytester):
    pytester.makepyfile(
        """
        import pytest

        @pytest.mark.c10_releases("2.13", "2.13@darwin", "2.13@macos-arm64", "2.9@win_amd64")
        def test_deleter_is_first(c10_sim):
            assert c10_sim.release.struct("ContextPtr")["deleter"].offset == 0
        """
    )
    result = pytester.runpytest_inprocess("-p", "no:xdist", "-p", "no:hypothesispytest")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["FAILED *2.13@macos-arm64*"])
