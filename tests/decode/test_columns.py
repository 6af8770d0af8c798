"""The bulk decoder, against the one that walks a single object."""

import numpy as np
import pytest

import layout
from layout.api.simulated import source_of
from layout.decode.columns import Records, TensorColumns, gather_with, record_dtype


def columns_of(sim, addresses):
    return TensorColumns(sim.release, gather_with(source_of(sim.machine).read), addresses)


def plain(number):
    return number if isinstance(number, int) else -1


@pytest.mark.parametrize("name", ["TensorImpl", "StorageImpl", "ExtraMeta"])
@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_records_read_each_field_as_its_table_does(release, name):
    struct = release.struct(name)
    rows = np.random.default_rng(0).integers(0, 256, (8, struct.size), np.uint8)
    records = Records(struct, lambda addresses, size: (rows, np.ones(8, bool)), range(1, 9))
    fields = [f for f in struct.walk() if f.path in record_dtype(struct).names and not f.count]
    counts = [] if name == "ExtraMeta" else [release.strong_count, release.weak_count]
    assert len(fields) >= 3
    for field in [*fields, *counts]:
        if field.type != "float":
            assert records[field].tolist() == [field.read(bytes(row)) for row in rows], field.path


def test_columns_agree_with_inspect(each_sim):
    sim, n = each_sim, each_sim.symbol("n", hint=4)
    tensors = [
        sim.empty((2, 3, 4), "int16")[1].transpose(0, 1),
        sim.empty(()),
        sim.empty((n, 3)),
        sim.empty((2, 1, 3, 1, 2, 2, 1), "bool"),
        sim.empty((2, 3), layout="sparse_coo"),
        sim.empty((1, 1, 1, 1, 1, n, 2)),
        sim.empty(3, device="cuda:3"),
        sim.undefined(),
    ]
    columns = columns_of(sim, [tensor.address for tensor in tensors])
    sizes, strides, found = columns.shapes()
    assert found.all()
    for i, snap in enumerate(map(layout.inspect, tensors)):
        padding = [-1] * (7 - len(snap.sizes))
        assert sizes[i].tolist() == [*map(plain, snap.sizes), *padding]
        assert strides[i].tolist() == [*map(plain, snap.strides), *padding]
        assert (columns.ndim[i], columns.numel[i]) == (len(snap.sizes), plain(snap.numel))
        assert columns.storage_offset[i] == snap.storage_offset
        assert (columns.dtype[i], columns.itemsize[i]) == (snap.dtype, snap.itemsize)
        assert columns.device_name(columns.device_code[i]) == (snap.device or "")
        storage_device = columns.device_name(columns.storage_device_code[i])
        assert storage_device == (snap.storage.device if snap.storage else "")
        assert columns.nbytes[i] == (plain(snap.storage.nbytes) if snap.storage else 0)
        assert columns.is_symbolic[i] or columns.is_contiguous[i] == snap.flags["is_contiguous_"]
    assert columns.data_ptr[0] == tensors[0].numpy().ctypes.data


@pytest.mark.parametrize("release", ["2.1", "2.13", "2.13@windows-x86_64"])
def test_a_promoted_number_is_a_number_in_a_table_too(release):
    with layout.Simulator(release) as sim:
        tensor = sim.empty((2,))
        tensor.storage().set_nbytes(sim.sym_int(-(2**63)))
        assert layout.inspect(tensor).storage.nbytes == -(2**63)
        assert layout.table([tensor])["nbytes"].tolist() == [-(2**63)]


def test_symbolic_contiguity_is_not_the_placeholder_flag(each_sim):
    n = each_sim.symbol("n", hint=4)
    packed, gappy = each_sim.empty((n, 3)), each_sim.empty_strided((n, 3), (6, 2))
    assert (packed.is_contiguous(), gappy.is_contiguous()) == (True, False)
    assert gappy.raw.is_contiguous_
    assert not columns_of(each_sim, [packed.address, gappy.address]).is_contiguous[1]


def test_rows_that_cannot_be_read_are_marked(sim, scribble):
    good, wild, huge, wide = (sim.empty([1] * rank) for rank in (2, 6, 2, 9))
    scribble(wild, "sizes_and_strides_.outOfLineStorage_", 8)
    scribble(huge, "sizes_and_strides_.size_", 2**60)
    columns = columns_of(sim, [good.address, wild.address, huge.address, wide.address, 0, 2**63])
    sizes, _, found = columns.shapes(max_rank=8)
    assert columns.tensors.readable.tolist() == [True] * 4 + [False] * 2
    assert columns.ndim.tolist() == [2, 6, -1, 9, 0, 0]
    assert found.tolist() == [True] + [False] * 5
    assert sizes.tolist() == [[1, 1, -1, -1, -1, -1]] + [[-1] * 6] * 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_random_memory_gives_columns_of_the_right_length(release):
    rng = np.random.default_rng(1)

    def gather(addresses, size):
        rows = rng.integers(0, 256, (len(addresses), size), np.uint8)
        return rows * (rng.random(rows.shape) < 0.3), np.ones(len(rows), bool)

    columns = TensorColumns(release, gather, range(1, 301))
    names = "ndim numel is_contiguous dtype device_code storage_device_code nbytes data_ptr"
    assert {getattr(columns, name).shape for name in names.split()} == {(300,)}
    sizes, _, found = columns.shapes(max_rank=32)
    assert sizes.shape[1] <= 32
    assert 0 < found.sum() < 300
