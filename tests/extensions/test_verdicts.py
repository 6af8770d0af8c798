"""Verdicts against named releases, which need no torch."""

import pytest

import layout
from layout.abi import catalog, platforms
from layout.errors import LayoutError
from layout.extensions import tables
from tests.extensions.images import (
    CHECK_FAIL,
    COW,
    CUDA_STREAM,
    LINES_OF_2_12,
    LINES_OF_2_13,
    MSVC_COW,
    MSVC_THREADS,
    OLD_CHECK_FAIL,
    UNDEFINED,
    WRAP,
    built_on,
    elf,
    macho,
    messages,
    pe,
    save,
    wheel,
)

MOVED = ("numel_ moved from 160 to 152", "the dispatch keys moved")
OF_2_12 = ("2.10", "2.11", "2.12")


@pytest.fixture
def judge(tmp_path):
    """The findings on `ext.so`, which may have siblings."""

    def judge(content, release="2.13", **siblings):
        files = {"ext.so": content} | {f"{name}.so": each for name, each in siblings.items()}
        report = layout.fits(save(tmp_path, files), release)
        return next(each for each in report.libraries if each.path.name == "ext.so")

    return judge


def test_every_release_is_in_every_table_with_each_of_its_patches():
    measured = (row["measured"].rpartition(".") for row in catalog.table("releases").values())
    wanted = tuple(f"{name}.{n}" for name, _, last in measured for n in range(int(last) + 1))
    for platform in platforms.names():
        assert tables.table(platform).versions == wanted
    assert sum(each.stat().st_size for each in tables.FOLDER.iterdir()) < 2_800_000


def test_a_library_of_this_release_fits(judge):
    found = judge(built_on(LINES_OF_2_13))
    assert (found.verdict, found.built_for, found.missing) == ("fits", ("2.13", "2.14"), ())


def test_a_library_that_would_load_with_other_offsets_has_a_wrong_layout(judge):
    found = judge(built_on(LINES_OF_2_12))
    assert (found.verdict, found.built_for, found.changes) == ("wrong layout", OF_2_12, MOVED)
    assert [(each.kind, each.count) for each in found.evidence] == [
        ("symbols", 2),
        ("assertions", 2),
    ]


def test_a_missing_symbol_comes_before_a_wrong_layout(judge):
    found = judge(built_on(LINES_OF_2_12, COW))
    assert (found.verdict, found.missing) == ("missing symbols", (COW,))
    assert judge(built_on(LINES_OF_2_12, COW), "2.12").verdict == "fits"


def test_a_weak_symbol_may_be_missing(judge):
    assert judge(built_on(LINES_OF_2_13, weak=[COW])).verdict == "fits"


def test_linking_is_not_fitting(judge):
    found = judge(built_on([]))
    assert (found.verdict, found.built_for) == ("unknown", catalog.supported())


def test_another_release_with_the_same_structs_is_neither_right_nor_wrong(judge):
    assert judge(built_on(LINES_OF_2_13), "2.15").verdict == "unknown"


@pytest.mark.parametrize("lines", [[99_999], [1335, 1799]], ids=["newer", "between"])
def test_a_build_that_is_no_release_is_unknown(judge, lines):
    found = judge(built_on(lines))
    assert (found.verdict, found.built_for, found.changes) == ("unknown", (), ())


def test_a_macro_may_report_its_first_line_or_its_last(judge):
    assert judge(built_on([1339, 1799])).built_for == judge(built_on([1338, 1799])).built_for


def test_a_line_that_is_one_too_low_is_excused_only_beside_the_right_one(judge):
    assert judge(built_on([1338, 1798, 1799])).verdict == "fits"
    assert judge(built_on([1338, 1798])).verdict == "unknown"


def test_assertions_in_an_extensions_own_files_say_nothing(judge):
    constants = messages(LINES_OF_2_13) + messages([7], "/src/include/kernel.h")
    assert judge(elf([UNDEFINED], constants=constants)).verdict == "fits"


def test_the_release_is_found_under_the_string_abi_that_pypi_does_not_have(judge):
    new, old = (judge(elf([name, COW]), "2.5") for name in (CHECK_FAIL, OLD_CHECK_FAIL))
    assert new.built_for == old.built_for
    assert {"2.5", "2.12"} < set(new.built_for)
    assert (new.string_abi, new.missing) == ("cxx11", (CHECK_FAIL,))
    assert (old.string_abi, old.missing) == ("pre-cxx11", ())
    other_build = layout.release("2.5", cxx11_abi=True)
    assert judge(elf([CHECK_FAIL]), other_build).missing == ()
    assert judge(elf([OLD_CHECK_FAIL]), other_build).missing == (OLD_CHECK_FAIL,)
    assert judge(elf(["_ZNK3c106Device3strEv"]), "2.6.0+cu126").verdict == "missing symbols"


def test_another_string_abi_is_a_wrong_layout_even_if_every_symbol_is_there(judge):
    found = judge(elf([UNDEFINED, "_ZNSs6appendEPKcm"], constants=messages(LINES_OF_2_13)))
    assert found.verdict == "wrong layout"
    assert found.changes == ("its std::string is pre-cxx11, but torch's is cxx11",)


def test_the_stable_abi_needs_only_its_symbols(judge):
    stable = elf(["aoti_torch_get_dim", "torch_library_impl", "_ZNSs6appendEPKcm"], ["libtorch.so"])
    assert [judge(stable, each).verdict for each in ("2.10", "2.16")] == ["stable"] * 2
    assert judge(stable, "2.9").missing == ("torch_library_impl",)


@pytest.mark.parametrize(
    ("release", "lacking"),
    [
        ("2.13.0+cpu", ("libc10_cuda.so", "libcudart.so.13")),
        ("2.13.0+rocm7.1", ("libc10_cuda.so", "libcudart.so.13")),
        ("2.13.0+cu126", ("libcudart.so.13",)),
        ("2.13", ()),
    ],
)
def test_cudas_libraries_are_missing_and_their_symbols_are_not(judge, release, lacking):
    links = ["libc10.so", "libc10_cuda.so", "libcudart.so.13", "libother.so"]
    found = judge(built_on(LINES_OF_2_13, CUDA_STREAM, links=links), release)
    assert (found.missing, found.missing_libraries) == ((), lacking)
    assert found.verdict == ("missing library" if lacking else "fits")


def test_a_renamed_copy_of_cudas_runtime_does_not_stand_in_for_it(judge):
    library = built_on(LINES_OF_2_13, links=["libc10.so", "libcudart.so.12"])
    found = judge(library, "2.13+cu130", renamed=elf(links=[], soname="libcudart.so.12"))
    assert found.missing_libraries == ("libcudart.so.12",)


def test_a_cpu_symbol_is_still_missed_when_cudas_library_is_too(judge):
    library = built_on(LINES_OF_2_12, CUDA_STREAM, COW, links=["libc10.so", "libc10_cuda.so"])
    assert judge(library, "2.13+cpu").missing == (COW,)


def test_a_library_that_only_one_release_had_names_it(judge):
    assert judge(elf([UNDEFINED], ["libc10.so", "libtorch_cuda_cu.so"])).built_for == ("1.13",)


def test_a_symbol_has_to_be_in_a_library_that_is_linked(judge, tmp_path):
    assert judge(built_on(LINES_OF_2_13, WRAP)).missing == (WRAP,)
    assert "is in libtorch_python.so, but it does not" in str(layout.fits(tmp_path, "2.13"))
    assert judge(built_on(LINES_OF_2_13, WRAP, links=["libtorch_python.so"])).verdict == "fits"


@pytest.mark.parametrize("links", [["libc10.so"], ["libc10.so", "libhelp.so.1"]])
def test_a_sibling_supplies_a_name_in_torchs_namespace(judge, links):
    name = "_ZN2at6plugin4helpEv"
    library = built_on(LINES_OF_2_13, name, links=links)
    assert judge(library).missing == (name,)
    assert judge(library, helper=elf(links=[], exports=[name], soname="libhelp.so.1")).missing == ()


def test_a_library_fails_with_the_sibling_that_it_links(judge, tmp_path):
    assert judge(elf(links=["core.so"]), core=built_on(LINES_OF_2_12, COW)).missing == (COW,)
    assert layout.fits(tmp_path / "ext.so", "2.13").libraries[0].missing == (COW,)


def test_the_libraries_of_one_build_speak_for_each_other_and_loose_ones_do_not(tmp_path):
    files = {"p/a.so": built_on(LINES_OF_2_12), "p/b.so": built_on([])}

    def verdicts(path):
        return [each.verdict for each in layout.fits(path, "2.13").libraries]

    assert verdicts(save(tmp_path / "loose", files)) == ["wrong layout", "unknown"]
    assert verdicts(save(tmp_path / "p", {**files, "p/__init__.py": b""})) == ["wrong layout"] * 2
    assert verdicts(wheel(tmp_path / "p.whl", files)) == ["wrong layout"] * 2
    mixed = wheel(tmp_path / "q.whl", {**files, "p/c.so": built_on(LINES_OF_2_13)})
    assert verdicts(mixed) == ["wrong layout", "unknown", "fits"]


def test_a_library_without_torch_is_no_fault(judge):
    assert judge(elf(["malloc", "_ZN5other1fEv"], ["libcudart.so.9"])).verdict == "no torch"


def test_windows(judge):
    header = r"C:\\env\\Lib\\site-packages\\torch\\include\\ATen/../c10/core/TensorImpl.h"
    imports = {"torch_cpu.dll": [MSVC_THREADS], "mine.dll": ["?f@at@@YAHXZ"]}
    old, new = (messages(lines, header) for lines in (LINES_OF_2_12, LINES_OF_2_13))
    assert (judge(pe(imports, new)).verdict, judge(pe(imports, old)).changes) == ("fits", MOVED)
    assert judge(pe({"c10.dll": [MSVC_COW]})).missing == (MSVC_COW,)
    assert judge(pe({"c10.dll": [MSVC_THREADS]})).missing == (MSVC_THREADS,)
    cuda = pe({**imports, "c10_cuda.dll": ["?device_count@cuda@c10@@YACXZ"]}, new)
    assert (judge(cuda).verdict, judge(cuda).built_for) == ("missing library", ("2.13", "2.14"))
    assert judge(cuda, "2.13+cu130").verdict == "fits"


def test_macos(judge):
    imports = {"libc10.dylib": [UNDEFINED]}
    assert judge(macho(imports, messages(LINES_OF_2_13), anywhere=[WRAP])).verdict == "fits"
    assert judge(macho(imports, messages(LINES_OF_2_12))).changes == MOVED
    assert judge(macho(imports, anywhere=[COW])).missing == (COW,)


def test_a_platform_that_is_not_modelled_is_dated_and_not_judged(judge):
    found = judge(built_on(LINES_OF_2_12, COW, machine=21))
    assert (found.platform, found.verdict, found.built_for) == ("linux-ppc64", "unknown", OF_2_12)


def test_a_platform_that_was_asked_for_has_to_be_the_librarys(judge):
    with pytest.raises(LayoutError, match="is for linux-x86_64, but that torch is for macos"):
        judge(built_on(LINES_OF_2_13), "2.13@macos-arm64")


def test_the_patches_of_a_release_can_differ(judge, tmp_path):
    added = "_ZN2at7Context20blasPreferredBackendEv"  # It was const in 2.4.0.
    library = elf([added], ["libtorch.so"])
    found = [judge(library, each).missing for each in ("2.4.0", "2.4.1", "2.4")]
    assert found == [(added,), (), ()]
    assert "but torch 2.4.0 would not load it" in str(layout.fits(tmp_path, "2.4"))
    assert "of torch 2.4.1 to " in str(layout.fits(added, "2.4"))
    assert "judged against torch 2.4\n" in str(layout.fits(tmp_path, "2.4.9"))


def test_a_field_that_this_torch_never_had_is_not_called_gone(judge):
    changes = judge(built_on(LINES_OF_2_12), "2.9").changes
    assert changes == ("this torch's TensorImpl has no combined_refcount_",)
