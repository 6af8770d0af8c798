import json
import re

import pytest

import layout
from tools.releases import records


@pytest.mark.parametrize(
    "spelling", ["TensorImpl", "c10::TensorImpl", "tensorimpl", "C10::TENSORIMPL"]
)
def test_names_as_people_write_them(cli, spelling):
    status, out, _ = cli("struct", spelling, "--torch", "2.13")
    assert (status, out.splitlines()[0]) == (
        0,
        "TensorImpl in torch 2.13@linux-x86_64 (cxx11 ABI): 176 bytes",
    )


def test_holes_padding_and_cache_lines(cli):
    out = cli("struct", "StorageImpl", "--torch", "2.9")[1]
    assert re.search(r" 42 +6 +\(tail padding\)\n +48 +8 +SymInt size_bytes_", out)
    assert re.search(r" 63 +1 +\(hole\)\n +--- cache line 1 starts at 64 ---", out)
    assert "2 cache lines, 2 holes (7 bytes), no tail padding" in out
    assert "4 bytes of tail padding" in cli("struct", "VersionCounter", "--torch", "2.9")[1]


def test_bit_fields_and_explanations(cli):
    out = cli("struct", "TensorImpl", "--torch", "2.13")[1]
    assert re.search(r"165:0 +1b +bool is_contiguous_ +row-major", out)
    assert re.search(r"167:7 +1b +\(hole\)", out)
    assert "cache line 2 starts at 128, 16 bytes back" in out


def test_every_struct_fits_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in layout.release("2.16").struct_names:
        assert max(map(len, cli("struct", name, "--torch", "2.16")[1].splitlines())) <= 80, name


@pytest.mark.parametrize("name", ["1.13", "2.2", "2.16"])
def test_json_counts_from_the_outermost_struct(cli, name):
    real = records.measured(layout.release(name)).structs["TensorImpl"]
    body = json.loads(cli("struct", "TensorImpl", "--torch", name, "--json")[1])
    assert (body["schema"], body["release"], body["size"]) == (1, name, real.size)
    assert [(f["name"], f["bit_offset"], f["bit_width"]) for f in body["fields"]] == [
        (f.name, f.bit_offset, f.bit_width) for f in real
    ]
    nested = next(f for f in body["fields"] if f["name"] == "sizes_and_strides_")["fields"]
    assert [f["bit_offset"] for f in nested] == [
        f.bit_offset for f in real["sizes_and_strides_"].fields
    ]


def test_the_abi_can_be_chosen(cli):
    assert ": 56 bytes" in cli("struct", "ExtraMeta", "--torch", "2.6")[1]
    assert ": 104 bytes" in cli("struct", "ExtraMeta", "--torch", "2.6", "--abi", "cxx11")[1]


def test_without_a_name_it_lists_them(cli):
    assert re.search(r"SizesAndStrides +88 ", cli("struct", "--torch", "2.0")[1])
    assert json.loads(cli("struct", "--torch", "2.0", "--json")[1])["structs"]["SymInt"] == 8


def test_history_is_one_table(cli):
    out = cli("struct", "StorageImpl", "--history", "size_bytes_is_symbolic_")[1]
    assert re.search(r"\n2\.1 +64 +1 byte +renamed from size_bytes_is_symbolic_\n", out)
    assert re.search(r"\n2\.3 +56 +1 byte +moved\n", out)
    body = json.loads(cli("struct", "TensorImpl", "--history", "weakcount_", "--json")[1])
    assert (body["history"]["2.9"]["offset"], body["history"]["2.10"]) == (12, None)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["TensorImp"], "did you mean TensorImpl"),
        (["SymBool", "--torch", "1.13"], "arrives in 2.0"),
        (["TensorImpl", "--torch", "2.99"], "c10-layout verify"),
        (["TensorImpl", "--history", "nmel_"], "did you mean numel_"),
        (["--history", "numel_"], "needs a struct"),
        (["TensorImpl", "--history", "numel_", "--torch", "2.1"], "takes no --torch"),
    ],
)
def test_bad_input(cli, argv, cause):
    status, out, err = cli("struct", *argv)
    assert (status, out) == (2, "")
    assert cause in err


def test_a_history_on_another_platform(cli):
    argv = ["struct", "SymbolicShapeMeta", "--history", "numel_", "--torch", "@macos", "--json"]
    body = json.loads(cli(*argv)[1])
    real = records.measured(layout.release("2.13@macos")).structs["SymbolicShapeMeta"]
    assert body["platform"] == "macos-arm64"
    assert body["history"]["2.13"]["offset"] == real["numel_"].offset


def test_an_unknown_name_is_quoted_as_it_was_typed(cli):
    assert "unknown struct 'at::Tensor'; did you mean TensorImpl" in cli("struct", "at::Tensor")[2]
