"""read, on made-up cores."""

import json

import numpy as np
import pytest

import layout
from layout.cli.read import parse_address
from layout.sources import elements
from tools.fuzzing.cores import HEAP

VALUES = [[1.5, 2.0, -3.0], [4.0, 5.0, 6.0]]


@pytest.fixture
def address(process, sim):
    return process.add(sim.tensor(VALUES))


@pytest.mark.parametrize(
    "text",
    [
        " 0x55D0C0DE1230\r\n",
        "94355077337648",
        "$1 = (c10::TensorImpl *) 0x55d0c0de1230",
        "$2 = (c10::TensorImpl *) 0x55d0c0de1230 <c10::UndefinedTensorImpl::_singleton>",
        "0x7ffd1000:\t0x000055d0c0de1230",
        "$3 = {<at::TensorBase> = {impl_ = {\n  target_ = 0x55d0c0de1230}}, <No data fields>}",
        "input=@0x55d0c0de1230",
        "rdi            0x55d0c0de1230      94355077337648",
    ],
)
def test_addresses_as_people_paste_them(text):
    assert parse_address(text) == 0x55D0C0DE1230


def test_the_byte_map_is_followed_by_the_values(address, dump, cli):
    status, out, _ = cli("read", hex(address), "--core", dump())
    assert status == 0
    assert f"TensorImpl at {address:#x}" in out
    assert out.endswith("values:\n[[ 1.5,  2. , -3. ],\n [ 4. ,  5. ,  6. ]]\n")


def test_an_address_that_is_no_tensor_gets_no_diagnosis(address, dump, cli):
    storage = layout.read(address, core=dump()).storage.address
    status, _, err = cli("read", storage, "--core", dump())
    assert (status, "is a c10::StorageImpl" in err) == (2, True)
    status, out, err = cli("read", address + 8, "--core", dump())
    assert (status, out) == (2, "")
    assert f"is byte 8 of the TensorImpl of the tensor at {address:#x}" in err


def test_an_address_in_the_data_gives_its_owners_and_elements(process, dump, sim, cli):
    base = sim.empty((4, 6))
    views = [base, base.transpose(0, 1), base[1:, ::2], base[3]]
    addresses = [process.add(view) for view in views]
    at = layout.read(addresses[0], core=dump()).storage.data_ptr + 4 * (2 * 6 + 4) + 1
    reading = layout.read(at, core=dump())
    assert reading.address == addresses[0]
    assert dict(reading.owners) == dict(zip(addresses, [(2, 4), (4, 2), (1, 2), None], strict=True))
    status, out, _ = cli("read", at, "--core", dump())
    assert (status, len(out.splitlines())) == (0, 4)
    assert out.startswith(f"{at:#x} is in element [2, 4] of the tensor at {addresses[0]:#x}")
    report = json.loads(cli("read", at, "--core", dump(), "--json")[1])
    assert report["owners"][0] == {"address": addresses[0], "element": [2, 4]}


def test_an_element_is_found_where_dimensions_interleave(process, dump, sim):
    tensor = sim.empty((40,))
    tensor.set_sizes_and_strides([4, 4], [5, 3])
    data = layout.read(process.add(tensor), core=dump()).storage.data_ptr
    due = {5 * i + 3 * j: (i, j) for i in range(4) for j in range(4)}
    for place in (0, 1, 6, 7, 9, 16, 24, 25):
        assert layout.read(data + 4 * place, core=dump()).owners[0].element == due.get(place)


def test_autograd_records_that_lead_back_to_their_tensor(process, address, dump):
    process.add_autograd(address, grad=address, base=address)
    reading = layout.read(address, core=dump())
    assert (reading.autograd.grad, reading.autograd.base) == (address, address)
    assert [tensor.role for tensor in layout.scan(core=dump()).tensors] == ["gradient"]


def test_autograd_is_not_followed_where_it_is_unproven(process, address, dump, monkeypatch):
    process.add_autograd(address)
    monkeypatch.setattr(layout.Release, "proves", lambda release, what: False)
    reading = layout.read(address, core=dump())
    assert (reading.autograd, "not proven" in reading.notes[0]) == (None, True)


def test_brief_is_a_line_and_the_values(process, address, dump, cli):
    process.add_autograd(address, has_grad_fn=True)
    line, _, rest = cli("read", address, "--core", dump(), "--brief")[1].partition("\n")
    shape = "float32 on cpu, sizes (2, 3), strides (3, 1)"
    assert line == f"{shape}, requires_grad, grad_fn MulBackward0"
    assert rest.startswith("\nvalues:")


def test_brief_names_the_lazy_bits(process, dump, sim, cli):
    conjugate = sim.tensor([1 + 2j]).conj()
    for tensor, bit in ((conjugate, "conjugate"), (conjugate.imag, "negative")):
        out = cli("read", process.add(tensor), "--core", dump(), "--brief")[1]
        assert out.partition("\n")[0].endswith(f", {bit} bit")


def test_json_matches_the_function(address, dump, cli):
    report = json.loads(cli("read", address, "--core", dump(), "--json")[1])
    assert (report["sizes"], report["values"]) == ([2, 3], VALUES)
    assert report == {"schema": 1, **layout.read(address, core=dump()).to_dict()}
    assert layout.read(address, core=dump(), values=False).values is None


def test_json_stays_json(process, dump, sim):
    address = process.add(sim.tensor([complex("nan+1j"), complex("2-infj")]))
    assert layout.read(address, core=dump()).to_dict()["values"] == [["nan", 1], [2, "-inf"]]


def test_a_word_that_points_at_a_tensor_is_followed(process, address, dump):
    handle = process.allocate(address.to_bytes(8, "little"))
    reading = layout.read(handle, core=dump())
    assert reading.address == address
    assert "is an at::Tensor" in reading.notes[0]


def test_a_sparse_view_is_copied_piece_by_piece(process, dump, sim, monkeypatch):
    monkeypatch.setattr(elements, "_BLOCK", 64)
    whole = np.arange(600).reshape(20, 30)
    tensor = sim.tensor(whole)
    tensor.set_sizes_and_strides([10, 7], [3, 90])
    values = layout.read(process.add(tensor), core=dump()).values
    np.testing.assert_array_equal(values, whole.T[::3, ::3])


def test_a_vast_expansion_prints_but_is_not_copied(process, dump, sim, cli):
    tensor = sim.tensor([7])
    tensor.set_sizes_and_strides([2**50], [0])
    address = process.add(tensor)
    assert cli("read", address, "--core", dump())[1].endswith("[7, 7, 7, ..., 7, 7, 7]\n")
    assert "repeats 8 bytes" in layout.read(address, core=dump()).notes[-1]


def test_device_memory_is_never_read(process, dump, sim):
    reading = layout.read(process.add(sim.empty((2,), device="cuda:0")), core=dump())
    assert reading.values is None
    assert "in the memory of cuda:0" in reading.notes[-1]


def test_save_replaces_a_file_with_the_values(address, dump, cli, tmp_path):
    (tmp_path / "out").write_text("old")
    assert cli("read", address, "--core", dump(), "--save", tmp_path / "out")[0] == 0
    assert np.load(tmp_path / "out").tolist() == VALUES


def test_a_save_that_fails_loses_nothing(process, address, dump, cli, tmp_path):
    storage = process.field(address, "TensorImpl", "storage_")
    process.field(storage, "StorageImpl", "data_ptr_.ptr_.data_", 0xDEAD0000)
    core, out = dump(), tmp_path / "out.npy"
    out.write_text("old")
    for path, reason in [
        (out, "no longer mapped"),
        (core, "that is the core file"),
        (tmp_path, "not a regular file"),
        (tmp_path / "no/out.npy", "there is no folder"),
    ]:
        status, _, err = cli("read", address, "--core", core, "--save", path)
        assert status == 2
        assert reason in err
    assert (out.read_text(), core.read_bytes()) == ("old", process.core())


@pytest.mark.parametrize(
    ("struct", "path", "value", "problem"),
    [
        ("TensorImpl", "sizes_and_strides_.size_", 2**60, "not believable"),
        ("TensorImpl", "extra_meta_", 2**64 - 8, "unreadable"),
        ("TensorImpl", "storage_", None, "StorageImpl"),
        ("TensorImpl", "combined_refcount_", 0, "dead"),
        ("TensorImpl", "vptr", HEAP, "not a vtable"),
        ("StorageImpl", "resizable_", 0x80, "is a bool, but holds 0x80"),
    ],
)
def test_damage_becomes_a_problem(process, address, dump, cli, struct, path, value, problem):
    at = address if struct == "TensorImpl" else process.field(address, "TensorImpl", "storage_")
    process.field(at, struct, path, address if value is None else value)  # None makes a cycle.
    status, out, _ = cli("read", address, "--core", dump(), "--json")
    assert status == 1
    assert problem in " ".join(json.loads(out)["problems"])


@pytest.mark.parametrize("wild", ["0", "0x10", "-8"])
def test_an_address_outside_the_core_is_an_error(dump, cli, wild):
    status, out, err = cli("read", wild, "--core", dump())
    assert (status, out) == (2, "")
    assert "has nothing at" in err
