"""`layout.table`."""

import numpy as np
import pytest

import layout

COLUMNS = (
    *("address", "ndim", "numel", "storage_offset", "dtype", "is_contiguous"),
    *("data_ptr", "storage", "nbytes", "sizes", "strides"),
)


def plain(number):
    return number if isinstance(number, int) else -1


def test_an_empty_list():
    table = layout.table([])
    assert tuple(table) == COLUMNS
    assert {len(column) for column in table.values()} == {0}
    assert table["sizes"].shape == (0, 0)


def test_simulated_tensors(sim):
    base = sim.empty((2, 3), "int16")
    table = layout.table([base, base[1], base[1, 2]])
    assert table["sizes"].tolist() == [[2, 3], [3, -1], [-1, -1]]
    assert table["dtype"].tolist() == ["int16"] * 3
    assert table["storage"].tolist() == [base.storage().address] * 3
    assert (table["data_ptr"] - table["data_ptr"][0]).tolist() == [0, 6, 10]


def test_bad_arguments(sim):
    tensor, dead = sim.empty(2), sim.empty(2)
    dead.destroy()
    for single in (tensor, {"weight": tensor}):
        with pytest.raises(TypeError, match="expected a list of tensors"):
            layout.table(single)
    with pytest.raises(TypeError, match="item 0 is a int"):
        layout.table([tensor.address])
    with pytest.raises(layout.MemoryFault, match="use after free"):
        layout.table([tensor, dead])
    with layout.Simulator() as other, pytest.raises(ValueError, match="another simulator"):
        layout.table([tensor, other.empty(2)])


def test_a_table_that_would_be_nearly_all_padding_is_refused(sim, monkeypatch):
    monkeypatch.setattr("layout.api.table.MAX_CELLS", 1000)
    with pytest.raises(layout.LayoutError, match="padding 4 rows to rank 300"):
        layout.table([sim.empty([1] * 300), *[sim.empty(1)] * 3])


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_kind_agrees_with_inspect_and_with_torch(torch):
    from layout.verify.live.specimens import SPECIMENS

    tensors = [make() for make in SPECIMENS.values()]
    table = layout.table(tensors)
    for i, (kind, tensor) in enumerate(zip(SPECIMENS, tensors, strict=True)):
        snap, row = layout.inspect(tensor), {name: table[name][i].tolist() for name in table}
        padding = [-1] * (300 - len(snap.sizes))
        expected = {
            "address": snap.address,
            "ndim": len(snap.sizes),
            "numel": plain(snap.numel),
            "storage_offset": snap.storage_offset,
            "dtype": snap.dtype,
            "storage": snap.storage.address if snap.storage else 0,
            "nbytes": plain(snap.storage.nbytes) if snap.storage else 0,
            "sizes": [*map(plain, snap.sizes), *padding],
            "strides": [*map(plain, snap.strides), *padding],
        }
        if not snap.flags["sizes_strides_policy_"]:
            expected["is_contiguous"] = tensor.is_contiguous()
        if snap.storage and type(tensor) is torch.Tensor and kind not in ("zero", "nested"):
            expected["data_ptr"] = tensor.data_ptr()
        assert {name: row[name] for name in expected} == expected, kind


@pytest.mark.oracle
def test_many_tensors_equal_the_accessors(torch):
    from tools.benchmarks.table import from_accessors

    tensors = [torch.empty([2] * (i % 8)).transpose(0, -1)[None][: i % 3] for i in range(3000)]
    ours, theirs = layout.table(tensors), from_accessors(tensors)
    assert [name for name in COLUMNS if not np.array_equal(ours[name], theirs[name])] == []


@pytest.mark.oracle
def test_a_generator_is_held_while_it_is_read(torch):
    table = layout.table(torch.empty(i) for i in range(50))
    assert table["numel"].tolist() == list(range(50))


@pytest.mark.oracle
def test_real_tensors_among_other_things(torch, sim):
    with pytest.raises(TypeError, match="expected a list of tensors"):
        layout.table(torch.ones(2, 2))
    for other in (None, sim.empty(1), torch.UntypedStorage(1)):
        with pytest.raises(TypeError, match=f"item 1 is a {type(other).__name__}"):
            layout.table([torch.ones(1), other])


@pytest.mark.oracle
def test_wild_pointers_in_a_real_tensor_crash_nothing(torch):
    tensor, ffi = torch.ones(2, 3), layout.release().ffi
    raw = ffi.cast("TensorImpl *", tensor._cdata)
    saved = ffi.buffer(raw)[:]
    raw.storage_ = ffi.cast("void *", 0xDEAD0000)
    raw.sizes_and_strides_.size_ = 7
    try:
        table, snap = layout.table([tensor, torch.ones(4)]), layout.inspect(tensor)
    finally:
        ffi.buffer(raw)[:] = saved
    assert table["sizes"][:, 0].tolist() == [-1, 4]
    assert table["nbytes"].tolist() == [0, 16]
    assert len(snap.problems) == 2
