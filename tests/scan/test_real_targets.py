"""scan and read, against what a real torch process says of itself."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import layout
from layout.abi import versions

pytestmark = pytest.mark.oracle


@pytest.fixture(params=["gcore", "kernel", "pid"], scope="module")
def target(request, real):
    return (
        {"pid": real.child.pid}
        if request.param == "pid"
        else {"core": getattr(real, request.param)}
    )


@pytest.fixture(scope="module")
def scan(target):
    return layout.scan(**target)


def by_address(scan):
    return {tensor.address: tensor for tensor in scan.tensors}


def test_every_tensor_is_listed_as_torch_describes_it(real, scan):
    report = scan.to_dict()
    assert report["release"] == versions.parse(real.version)
    found = {tensor["address"]: tensor for tensor in report["tensors"]}
    assert sum(name.endswith(".grad") for name in real.plain) == 64
    for name, expected in real.plain.items():
        assert {key: found[expected["address"]][key] for key in expected} == expected, name


def test_every_tensor_has_its_values(real, target):
    for name, tensor in real.plain.items():
        reading = layout.read(tensor["address"], **target)
        assert reading.problems == (), name
        assert (reading.values.dtype, reading.values.shape) == (
            real.values[name].dtype,
            real.values[name].shape,
        )
        np.testing.assert_array_equal(reading.values, real.values[name], err_msg=name)


def test_subclasses_are_found_and_named(real, scan):
    found = by_address(scan)
    assert {name: found[address].type for name, address in real.special.items()} == {
        "sparse": "at::SparseTensorImpl",
        "csr": "at::SparseCsrTensorImpl",
        "mkldnn": "at::OpaqueTensorImpl",
        "quantized": "at::QTensorImpl",
        "nested": "at::native::NestedTensorImpl",
        **dict.fromkeys(["meta", "rank 300", "outrun"], "c10::TensorImpl"),
    }
    assert found[real.special["nested"]].overridden
    assert found[real.special["rank 300"]].sizes == (1,) * 300
    assert "at::OpaqueTensorImpl" in scan.searched_types


def test_dead_tensors_and_stray_words_are_rejected(real, scan):
    assert {t.address for t in scan.tensors if t.sizes == (11, 13)} == set(real.churn)
    assert not [tensor for tensor in scan.tensors if tensor.sizes == (17, 19)]
    assert scan.rejected >= 75


def test_only_the_broken_tensor_has_a_problem(real, scan):
    (broken,) = [tensor for tensor in scan.tensors if tensor.problems]
    assert broken.address == real.special["outrun"]
    assert "outruns its storage" in broken.problems[0]


def test_a_view_pins_its_storage_only_if_nothing_else_needs_it(real, scan):
    pins = {tensor.address for tensor in scan.tensors if tensor.pins_storage}
    assert pins == {real.plain[name]["address"] for name in ("pin", "detached pin")}


def test_memory_is_counted_once(real, scan):
    found = by_address(scan)
    assert (
        found[real.plain["base"]["address"]].storage == found[real.plain["view"]["address"]].storage
    )
    assert [storage.nbytes for storage in scan.storages[:4]] == [6_000_000, 2**21, 2**21, 2**20]
    assert scan.storage_bytes == sum(each.nbytes for each in scan.storages if each.device == "cpu")
    assert scan.totals["device"][1] == ("meta", 1, 0)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sparse", "not a plain"),
        ("meta", "meta tensor"),
        ("outrun", "has problems"),
        ("rank 300", "at most"),
    ],
)
def test_values_that_cannot_be_had_are_explained(real, name, reason):
    reading = layout.read(real.special[name], core=real.kernel)
    assert reading.values is None
    assert reason in reading.notes[-1]


def test_a_quantized_tensor_gives_its_integers(real):
    assert layout.read(real.special["quantized"], core=real.gcore).values.tolist() == [1, 3, 5, 7]


def test_a_large_tensor_prints_as_numpy_would(real, cli):
    _, out, _ = cli("read", real.plain["large"]["address"], "--core", real.kernel)
    assert out.endswith(f"\nvalues:\n{np.array2string(real.values['large'], 80, separator=', ')}\n")


def test_a_kernel_core_cut_before_its_libraries_still_gives_the_heap(real, tmp_path):
    whole = layout.scan(core=real.kernel)
    address = real.plain["base"]["address"]
    data = real.kernel.read_bytes()
    libc10 = Path(real.folder, "lib/libc10.so").read_bytes()[:4096]
    (tmp_path / "cut").write_bytes(data[: min(data.index(libc10), len(data) - 20 * 2**20)])
    cut = layout.scan(core=tmp_path / "cut")
    assert cut.missing_bytes >= 20 * 2**20
    assert cut.searched_types == whole.searched_types
    assert set(cut.tensors) <= set(whole.tensors)
    assert {address, *real.special.values()} <= set(by_address(cut))
    reading = layout.read(address, core=tmp_path / "cut")
    assert reading.problems == ()
    np.testing.assert_array_equal(reading.values, real.values["base"])
    (tmp_path / "cut").unlink()


def test_a_truncated_gcore_has_lost_its_notes(real, tmp_path):
    with real.gcore.open("rb") as whole:
        (tmp_path / "cut").write_bytes(whole.read(2**20))
    with pytest.raises(layout.LayoutError, match=r"truncated.*gcore writes it last"):
        layout.scan(core=tmp_path / "cut")


def test_libc10_alone_is_enough_but_for_names(real, tmp_path):
    shutil.copy(Path(real.folder, "lib/libc10.so"), tmp_path)
    whole, alone = (layout.scan(core=real.kernel, library=each) for each in (None, tmp_path))
    assert [t._replace(type="") for t in alone.tensors] == [
        t._replace(type="") for t in whole.tensors
    ]
    assert by_address(alone)[real.special["sparse"]].type == "unnamed class"
    reading = layout.read(real.plain["view"]["address"], core=real.kernel, library=tmp_path)
    assert reading.problems == ()
    np.testing.assert_array_equal(reading.values, real.values["view"])


def test_another_library_is_refused(real, target):
    with pytest.raises(layout.LayoutError, match="is not the libc10 that"):
        layout.scan(**target, library=Path(real.folder, "lib/libshm.so"))


def test_the_commands_need_neither_torch_nor_gdb(real):
    script = "import sys; sys.modules['torch'] = None; import layout.cli; layout.cli.main()"
    command = [sys.executable, "-c", script, "scan", "--core", real.gcore, "--json"]
    report = json.loads(subprocess.check_output(command, env={"PATH": ""}))
    assert set(real.churn) <= {tensor["address"] for tensor in report["tensors"]}


def test_a_process_that_keeps_changing_can_be_scanned(real):
    real.child.stdin.write(b"change\n")
    real.child.stdin.flush()
    try:
        for _ in range(3):
            scan = layout.scan(pid=real.child.pid)
            assert set(real.churn) <= set(by_address(scan))
            assert "not a consistent snapshot" in scan.notes[0]
    finally:
        real.child.stdin.write(b"rest\n")
        real.child.stdin.flush()
    assert real.child.stdout.readline() == b"at rest\n"
