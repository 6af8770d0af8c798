import json

import pytest


def test_a_reordering_inside_a_field_that_stayed_put(cli):
    status, out, _ = cli("diff", "2.1", "2.2", "--struct", "c10::tensorimpl")
    assert status == 1
    assert "reordered device_opt_" in out
    assert "moved     device_opt_._M_engaged: 178 -> 180" in out
    assert "ExtraMeta" not in out


def test_no_differences(cli):
    assert cli("diff", "v2.13.0", "2.13") == (0, "torch 2.13 -> 2.13: no differences\n", "")
    assert cli("diff", "1.13", "2.7", "--struct", "SizesAndStrides")[0] == 0


def test_what_only_went_along_with_its_struct_is_left_to_json(cli):
    assert "sizes_and_strides_.size_" not in cli("diff", "2.2", "2.3")[1]
    body = json.loads(cli("diff", "2.2", "2.3", "--json")[1])
    assert (body["schema"], body["old"], body["release"]) == (1, "2.2", "2.3")
    (change,) = (c for c in body["changes"] if c["name"] == "sizes_and_strides_.size_")
    assert (change["kind"], change["old"]["offset"], change["new"]["offset"]) == ("moved", 72, 64)


def test_a_renumbered_run_takes_one_line(cli):
    out = cli("diff", "2.1", "2.2", "--struct", "ScalarType")[1]
    assert out.splitlines()[2:] == [
        "enum ScalarType",
        "  added     Float8_e5m2fnuz=25, Float8_e4m3fnuz=26",
        "  shifted   Undefined to NumOptions: 25..26 -> 27..28",
    ]


def test_the_abi_is_a_difference_unless_it_is_fixed(cli):
    assert "new (cxx11) ABI" in cli("diff", "2.6", "2.7", "--struct", "ExtraMeta")[1]
    assert cli("diff", "2.6", "2.7", "--struct", "ExtraMeta", "--abi", "cxx11")[0] == 0


def test_the_widest_difference_fits_80_columns(cli):
    assert max(map(len, cli("diff", "1.13", "2.16")[1].splitlines())) <= 80


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["2.1", "2.99"], "Supported: 1.13"),
        (["2.1"], "required: NEW"),
        (["2.1", "2.2", "--struct", "Storage"], "did you mean StorageImpl"),
        (["1.13", "2.0", "--struct", "SymbolicShapeMeta"], "arrives in 2.1"),
    ],
)
def test_bad_input(cli, argv, cause):
    status, _, err = cli("diff", *argv)
    assert status == 2
    assert cause in err


def test_a_builds_suffix_is_a_difference(cli):
    status, out, _ = cli("diff", "2.6.0+cu124", "2.6.0+cu126")
    assert (status, "new (cxx11) ABI" in out) == (1, True)


def test_two_platforms_differ_only_where_bytes_do(cli):
    status, out, _ = cli("diff", "2.13", "2.13@macos-arm64")
    assert status == 1
    assert out.startswith("torch 2.13@linux-x86_64 -> 2.13@macos-arm64: ")
    assert "data_ptr_.ptr_.ctx_.deleter: 24 -> 32" in out
    assert "standard library: libstdc++ -> libc++" in out
    assert "renamed" not in out
    assert cli("diff", "2.13", "2.13@macos-arm64", "--struct", "TensorImpl")[0] == 0
    body = json.loads(cli("diff", "2.5", "2.5@darwin", "--abi", "pre-cxx11", "--json")[1])
    assert (body["old_platform"], body["new_platform"]) == ("linux-x86_64", "macos-arm64")
    assert "abi" not in {change["kind"] for change in body["changes"]}


def test_a_new_allocator_is_a_difference(cli):
    assert "posix_memalign -> mimalloc" in cli("diff", "2.9@aarch64", "2.10@aarch64")[1]
