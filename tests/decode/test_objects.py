"""Healthy simulated objects, in every release. The key sets are those of real CPU tensors."""

import dataclasses
import json

import pytest

import layout
from layout.decode.snapshot import Symbolic

REAL_CPU_KEYS = {
    "1.13": 0x12800004001,
    "2.0": 0x25000008001,
    "2.3": 0x12800008001,
    "2.8": 0x12800010001,
    "2.13": 0x9400010001,
}


@pytest.mark.parametrize(("release", "key_set"), REAL_CPU_KEYS.items())
def test_key_sets_are_named(release, key_set):
    with layout.Simulator(release) as sim:
        snap = layout.inspect(sim.empty(3))
    assert snap.key_set == key_set
    assert snap.dispatch_keys == ("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")


@pytest.mark.parametrize(("release", "real_version"), [("1.13", 0), ("2.0", 0), ("2.1", 1)])
def test_the_version_after_a_resize(release, real_version):
    with layout.Simulator(release) as sim:
        assert layout.inspect(sim.empty(2).resize_(3)).version == real_version


def test_a_view(each_sim):
    base = each_sim.empty((2, 3, 4), "int16")
    base.bump_version()
    snap = layout.inspect(base[1].transpose(0, 1))
    assert (snap.sizes, snap.strides, snap.storage_offset, snap.numel) == ((4, 3), (1, 4), 12, 12)
    assert (snap.type, snap.dtype, snap.itemsize) == ("c10::TensorImpl", "int16", 2)
    assert (snap.device, snap.version, snap.use_count) == ("cpu", 1, 1)
    assert snap.flags["is_contiguous_"] is False
    assert snap.flags["is_non_overlapping_and_dense_"] is True
    assert (snap.storage.nbytes, snap.storage.use_count) == (48, 2)
    assert snap.storage.data_ptr == base.numpy().ctypes.data
    assert (snap.release, snap.problems, snap.notes) == (each_sim.release, (), ())


def test_ranks_on_both_sides_of_the_inline_limit(each_sim):
    for rank in (0, 5, 6, 300):
        sizes = (*[1] * rank, 2, 3)[2:]
        snap = layout.inspect(each_sim.empty(sizes))
        assert (snap.sizes, snap.strides, snap.problems) == (sizes, (*[6] * rank, 3, 1)[2:], ())


def test_devices(each_sim):
    cuda, meta = (layout.inspect(each_sim.empty(3, device=name)) for name in ("cuda:3", "meta"))
    assert (cuda.device, cuda.storage.device, cuda.problems) == ("cuda:3", "cuda:3", ())
    assert cuda.dispatch_keys == ("CUDA", "ADInplaceOrView", "AutogradCUDA", "AutocastCUDA")
    assert (meta.device, meta.storage.data_ptr, meta.problems) == ("meta", 0, ())


def test_tensors_without_storage(each_sim):
    for name, subclass in [
        ("sparse_coo", "at::SparseTensorImpl"),
        ("sparse_csr", "at::SparseCsrTensorImpl"),
        ("mkldnn", "at::OpaqueTensorImpl"),
    ]:
        snap = layout.inspect(each_sim.empty((2, 3), layout=name))
        assert (snap.type, snap.sizes, snap.storage, snap.problems) == (subclass, (2, 3), None, ())
        assert subclass in snap.notes[0]
        assert "override the stored strides: a C++ subclass" in snap.notes[1]
    snap = layout.inspect(each_sim.undefined())
    assert (snap.dtype, snap.device, snap.storage, snap.problems) == ("undefined", None, None, ())


@pytest.mark.parametrize("ones", [0, 5])
def test_symbolic_shapes(each_sim, ones):
    n = each_sim.symbol("n", hint=4)
    tensor = each_sim.empty_strided([*[1] * ones, 3, n], [*[1] * ones, n, 1])
    snap = layout.inspect(tensor)
    assert (snap.sizes[ones:], snap.strides[ones:]) == ((3, Symbolic("n")), (Symbolic("n"), 1))
    assert isinstance(snap.numel, Symbolic)
    assert (snap.storage.nbytes, snap.problems) == (Symbolic("12*n"), ())
    assert "symbolic ones are behind extra_meta_" in snap.notes[0]
    tensor.sym_numel()
    assert layout.inspect(tensor).numel == Symbolic("3*n")


def test_values(each_sim):
    n = each_sim.symbol("n", hint=4)
    assert layout.inspect(each_sim.sym_int(-(2**62))).value == -(2**62)
    assert layout.inspect(each_sim.sym_float(1.5)).value == 1.5
    assert layout.inspect(n + 1).value == Symbolic("n + 1")
    if each_sim.release.traits.has_sym_bool:
        assert layout.inspect(each_sim.sym_bool(True)).value is True
        assert layout.inspect(n.sym_lt(9)).value == Symbolic("n < 9")
    if each_sim.release.traits.promotes_negative:
        snap = layout.inspect(each_sim.sym_int(-(2**63)))
        assert (snap.value, snap.problems) == (-(2**63), ())
        assert [region.kind for region in snap.regions] == ["SymInt", "ConstantSymNodeImpl"]


def test_sizes_and_strides(each_sim):
    shape = each_sim.sizes_and_strides()
    shape.set_sizes(range(1, 8))
    shape.set_strides(range(11, 18))
    snap = layout.inspect(shape)
    assert (snap.sizes, snap.strides) == (tuple(range(1, 8)), tuple(range(11, 18)))


def test_a_node(sim):
    assert layout.inspect(sim.symbol("n").to_sym_node()).value == Symbolic("n")


def test_a_snapshot_is_frozen_and_outlives_its_simulator():
    with layout.Simulator("2.13") as sim:
        tensor = sim.empty((2, sim.symbol("n", hint=3)))
        before = bytes(tensor)
        snap = layout.inspect(tensor)
        assert bytes(tensor) == before
    assert json.loads(json.dumps(snap.to_dict()))["sizes"] == [2, "n"]
    assert "sizes (2, n)" in str(snap)
    with pytest.raises(dataclasses.FrozenInstanceError):
        snap.numel = 1
    with pytest.raises(layout.MemoryFault, match="closed"):
        layout.inspect(tensor)


@pytest.mark.parametrize("other", [None, 3, [1], "tensor"])
def test_other_objects_are_refused(other):
    with pytest.raises(TypeError, match="expected a torch tensor or storage"):
        layout.inspect(other)
