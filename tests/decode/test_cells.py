import pytest

import layout
from layout.decode.cells import cells
from layout.decode.meanings import meaning
from layout.decode.snapshot import Region


def states(snapshot, index=0):
    found = cells(snapshot.release, snapshot.regions[index])
    return {cell.field.path: cell.state for cell in found}


@pytest.mark.parametrize("release", layout.releases(), ids=str)
def test_cells_cover_every_bit_once(release):
    with layout.Simulator(release) as sim:
        n = sim.symbol("n", 2)
        shapes = [(), (2, 3), (1,) * 7, (n, 2), (n,) * 6]
        regions = [r for shape in shapes for r in layout.inspect(sim.empty(shape)).regions]
    for region in regions:
        end = 0
        for cell in cells(release, region):
            if cell.state != "group":
                assert cell.field.bit_offset == end, (region.kind, cell)
                end += cell.field.bit_width
        assert end == 8 * len(region.data)


def test_the_rank_picks_the_member_of_the_union(sim):
    s = sim.sizes_and_strides()
    s.resize(2)
    live = [path for path, state in states(layout.inspect(s)).items() if state == "live"]
    assert live == ["size_", *(f"inlineStorage_[{i}]" for i in (0, 1, 5, 6))]
    s.resize(6)
    snapshot = layout.inspect(s)
    live = [path for path, state in states(snapshot).items() if state == "live"]
    assert live == ["size_", "outOfLineStorage_"]
    roles = [cell.role for cell in cells(sim.release, snapshot.regions[1])]
    assert roles[5:7] == ["size[5]", "stride[0]"]


def test_absent_optionals_and_unused_vector_room_are_dead(sim):
    assert states(layout.inspect(sim.undefined()))["device_opt_._M_payload"] == "dead"
    snapshot = layout.inspect(sim.empty("n=2,3"))
    assert states(snapshot)["device_opt_._M_payload"] == "live"
    index = [region.kind for region in snapshot.regions].index("SymbolicShapeMeta")
    slots = [states(snapshot, index)[f"sizes_.InlineElts[{i}]"] for i in range(5)]
    assert slots == ["live", "live", "dead", "dead", "dead"]


@pytest.mark.parametrize(
    ("struct", "path", "value", "text"),
    [
        ("TensorImpl", "storage_", 0, "null"),
        ("TensorImpl", "storage_", 0x1000, "<0x1000>"),
        ("TensorImpl", "numel_", -3, "-3"),
        ("TensorImpl", "data_type_", 6, "float32"),
        ("TensorImpl", "data_type_", 999, "invalid"),
        ("TensorImpl", "key_set_", 0, "no keys"),
        ("TensorImpl", "key_set_", 0x9400010001, "CPU, ADInplaceOrView, AutogradCPU, AutocastCPU"),
        ("TensorImpl", "combined_refcount_", 2 << 32 | 3, "strong 3, weak 2"),
        ("TensorImpl", "combined_refcount_", 1 << 63 | 1, "strong 1, weak 0, PyObject"),
        ("StorageImpl", "data_ptr_.device_", 0x0301, "cuda:3"),
        ("StorageImpl", "data_ptr_.device_", 0x0070, "invalid"),
        ("StorageImpl", "resizable_", 1, "true"),
        ("StorageImpl", "resizable_", 2, "invalid"),
        ("StorageImpl", "size_bytes_", -(2**62), str(-(2**62))),
        ("StorageImpl", "size_bytes_", 0xA000000000001000, "tag 101, <0x1000>"),
        ("StorageImpl", "size_bytes_", 0x8000000000001000, "bad tag"),
        ("SymFloat", "data_", 0x3FF8000000000000, "1.5"),
        ("SymbolicShapeMeta", "available_", 0, "none yet"),
        ("SymbolicShapeMeta", "available_", 3, "numel_, is_contiguous_"),
        ("SymbolicShapeMeta", "mutables_", 0, "opaque"),
    ],
)
def test_meanings(struct, path, value, text):
    release = layout.release("2.13")
    table = release.struct(struct)
    data = bytearray(table.size)
    table[path].write(data, value)
    assert meaning(release, table[path], bytes(data), lambda to: f"<{to:#x}>") == text


def test_a_lone_sym_int_is_read_as_one():
    release = layout.release("2.13")
    (cell,) = cells(release, Region("SymInt", "", 8, bytes(8), release.struct("SymInt")))
    assert cell.field.type == "SymInt"
