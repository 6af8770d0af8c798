"""`layout.inspect` on real tensors and storages."""

import contextlib
import errno
import gc
import json
import weakref

import numpy as np
import pytest

import layout
from layout.decode.snapshot import Symbolic
from layout.sources import probes, this_torch
from tests.sources import sandbox

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def kinds(torch):
    from layout.verify.live.specimens import SPECIMENS

    return SPECIMENS


@pytest.fixture
def unprobed():
    this_torch._probed.cache_clear()


def test_a_view(torch):
    base = torch.zeros(2, 3, 4, dtype=torch.int16).add_(1)
    view = base[1].t()
    snap = layout.inspect(view)
    assert (snap.sizes, snap.strides, snap.storage_offset, snap.numel) == ((4, 3), (1, 4), 12, 12)
    assert (snap.dtype, snap.device, snap.version) == ("int16", "cpu", 1)
    assert (snap.address, snap.flags["is_contiguous_"]) == (view._cdata, False)
    assert (snap.storage.nbytes, snap.storage.data_ptr) == (48, base.data_ptr())


def test_every_kind_is_healthy_untouched_and_as_torch_says(torch, kinds):
    for kind, make in kinds.items():
        tensor = make()
        attributes, snap = set(vars(tensor)), layout.inspect(tensor)
        layout.table([tensor])
        assert layout.inspect(tensor).regions == snap.regions, kind
        assert set(vars(tensor)) == attributes, kind
        assert snap.problems == (), kind
        assert [fact for fact in probes.facts(torch, tensor, snap) if not fact.holds] == [], kind
        assert json.loads(json.dumps(snap.to_dict()))["address"] == tensor._cdata
        assert max(map(len, str(snap).splitlines())) <= 80, kind


def test_the_first_look_leaves_no_trace(torch, sim, kinds):
    tensor = torch._lazy_clone(torch.ones(3))
    for look in (layout.inspect, lambda t: layout.table([t]), sim.from_torch):
        look(tensor)
    region = layout.inspect(tensor).storage.regions[0]
    assert region.struct["pyobj_slot_.pyobj_"].read(region.data) == 0
    assert torch._C._is_cow_tensor(tensor)
    assert tensor.untyped_storage().resizable()
    assert layout.inspect(kinds["symbolic"]()).numel == Symbolic("not computed yet")
    reference = weakref.ref(tensor)
    del tensor
    gc.collect()
    assert reference() is None


def test_no_code_of_a_subclass_runs(torch):
    class Hostile(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *args, **kwargs):
            raise AssertionError

        @property
        def _cdata(self):
            return 8

    tensor = torch.Tensor._make_subclass(Hostile, torch.ones(2, 3))
    assert layout.inspect(tensor).sizes == (2, 3)
    assert layout.table([tensor])["numel"].tolist() == [6]
    assert layout.inspect(torch.nn.UninitializedParameter()).sizes == (0,)


@pytest.mark.parametrize(
    ("kind", "subclass", "note"),
    [
        ("sparse COO", "at::SparseTensorImpl", "stored strides: a C++ subclass"),
        ("sparse CSR", "at::SparseCsrTensorImpl", "stored strides: a C++ subclass"),
        ("mkldnn", "at::OpaqueTensorImpl", "stored strides: a C++ subclass"),
        ("torch.quint2x4", "at::QTensorImpl", "base of the subclass at::QTensorImpl"),
        ("nested", "at::native::NestedTensorImpl", "stored sizes and strides: a C++ subclass"),
        ("jagged", "c10::TensorImpl", "stored sizes and strides: a Python subclass"),
        ("fake", "c10::TensorImpl", "override the stored device"),
        ("symbolic", "c10::TensorImpl", "override the stored sizes"),
    ],
)
def test_subclasses_and_overrides_are_named(kinds, kind, subclass, note):
    snap = layout.inspect(kinds[kind]())
    assert snap.type == subclass
    assert note in "\n".join(snap.notes)


def test_symbolic_sizes_have_their_expressions(kinds):
    tensor = kinds["symbolic of rank 7"]()[1:]
    snap = layout.inspect(tensor)
    assert list(map(str, snap.sizes)) == list(map(str, tensor.shape))
    assert list(map(str, snap.strides)) == list(map(str, tensor.stride()))
    assert snap.storage_offset == Symbolic(str(tensor.storage_offset()))
    assert (snap.sizes[2], snap.storage.nbytes.hint) == (1, 4 * 2 * 3 * 4 * 5 * 6 * 7)
    assert "= -" not in str(snap)


def test_tensors_inside_transforms(torch):
    seen = []

    def look(tensor):
        seen.append(layout.inspect(tensor))
        return tensor.sum()

    for transform in (torch.vmap, torch.func.grad, torch.func.functionalize):
        transform(look)(torch.ones(2, 3))
    assert [(snap.sizes, snap.problems) for snap in seen] == [((3,), ())] + [((2, 3), ())] * 2


def test_storages(torch):
    tensor = torch.ones(3)
    for storage in (tensor.untyped_storage(), tensor.storage()):
        snap = layout.inspect(storage)
        assert (snap.nbytes, snap.data_ptr, snap.device) == (12, tensor.data_ptr(), "cpu")
        assert (snap.type, snap.problems) == ("c10::StorageImpl", ())
    for storage in (
        torch.UntypedStorage(0),
        torch.UntypedStorage(5).share_memory_(),
        torch.UntypedStorage(7, device="meta"),
    ):
        snap = layout.inspect(storage)
        assert (snap.nbytes, snap.problems) == (storage.nbytes(), ())


def test_a_storage_resized_to_nothing(torch):
    tensor = torch.ones(2, 3)
    tensor.untyped_storage().resize_(0)
    snap = layout.inspect(tensor)
    (problem,) = snap.problems
    assert problem.startswith("the shape outruns its storage: it needs 24 bytes, of 0. ")
    assert "FSDP" in problem


def test_a_failed_resize(torch):
    tensor = torch.from_numpy(np.arange(3, dtype=np.int64))
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(10)
    snap = layout.inspect(tensor)
    assert snap.problems == ("the shape outruns its storage: it needs 80 bytes, of 24",)


def test_a_stale_field_in_a_real_tensor(torch):
    tensor, ffi = torch.ones(2, 3), layout.release().ffi
    ffi.cast("TensorImpl *", tensor._cdata).numel_ = 5
    assert tensor.numel() == 5
    assert layout.inspect(tensor).problems == ("stale numel: numel_ is 5, but the sizes give 6",)


def test_data_that_is_not_mapped_is_a_problem(torch):
    storage = torch._C._construct_storage_from_data_pointer(0xDEAD0000, torch.device("cpu"), 24)
    tensor = torch.empty(0).set_(storage, 0, (2, 3), (3, 1))
    snap = layout.inspect(tensor)
    assert snap.storage.data_ptr == 0xDEAD0000
    assert "no longer mapped: some of its 24 bytes at 0xdead0000" in snap.problems[0]


def test_probes_are_deaf_to_modes_and_silent(torch, unprobed):
    from torch._subclasses.fake_tensor import FakeTensorMode

    tensor, random_state = torch.ones(2), torch.get_rng_state()
    with contextlib.ExitStack() as modes:
        for mode in (torch.inference_mode(), torch.device("meta"), FakeTensorMode()):
            modes.enter_context(mode)
        assert layout.inspect(tensor).sizes == (2,)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("2.99.0", "torch 2.99 is not supported"),
        ("2.6.0a0+git1234567", "not laid out as torch 2.6, 2.5 or 2.7 is"),
        ("2.9.1", r"(?s)not laid out as torch 2.9 is.*data_type_ reads as \S+ but should be"),
        ("1.13.1", "not laid out as torch 1.13 is"),
    ],
)
def test_a_torch_that_is_not_what_it_says_is_refused(torch, sim, monkeypatch, version, message):
    monkeypatch.setattr(torch, "__version__", version)
    for read in (layout.inspect, sim.from_torch, lambda tensor: layout.table([tensor])):
        with pytest.raises(layout.UnsupportedRelease, match=message):
            read(torch.ones(2))


@pytest.mark.parametrize(
    ("version", "fitted"),
    [
        ("2.13.0a0+ecf3bae40a.nv25.01", "2.13"),
        ("2.12.0a0+gitdeadbee", "2.13"),
        ("2.14.0.dev20260101+cpu", "2.13"),
    ],
)
def test_the_probes_decide_what_a_pre_release_is(torch, sim, kinds, monkeypatch, version, fitted):
    tensor, symbolic = torch.ones(2, 3), kinds["symbolic"]()
    monkeypatch.setattr(torch, "__version__", version)
    for snap in map(layout.inspect, (tensor, symbolic, tensor.untyped_storage())):
        assert (snap.release.name, snap.problems) == (fitted, ())
        assert f"torch {version} is not a release" in snap.notes[-2]
        assert f"the probes fit {fitted}, so it is read as {fitted}" in snap.notes[-2]
        assert "could not confirm" in snap.notes[-1]
    assert layout.table([tensor])["numel"].tolist() == [6]
    assert sim.from_torch(tensor).sizes() == (2, 3)


def test_what_tells_two_fitting_releases_apart_is_named(torch, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.14.0a0")
    monkeypatch.setattr(probes, "symbolic_facts", lambda *args: [probes.Fact("", "", 1, 2)])
    fitted, doubts = layout.inspect(torch.ones(2)).notes
    assert "fit 2.14, 2.13 and 2.15, so it is read as 2.14" in fitted
    assert "symbolic shapes" in doubts
    assert "SymbolicShapeMeta" in doubts


@pytest.mark.needs("linux")
def test_in_a_sandbox_that_denies_readv():
    script = """
import layout, torch
tensor = torch.ones(2, 3).t()
print(layout.inspect(tensor).strides, layout.table([tensor, tensor[0]])["sizes"].tolist())
"""
    assert sandbox.python(errno.EPERM, "-c", script) == "(1, 3) [[3, 2], [2, -1]]\n"


def test_a_symbolic_shape_that_reads_wrongly_is_refused(torch, kinds, monkeypatch):
    tensor = kinds["symbolic"]()
    monkeypatch.setattr(torch.Tensor, "size", lambda self: (2, 3, 4))
    for read in (layout.inspect, lambda tensor: layout.table([tensor])):
        with pytest.raises(layout.UnsupportedRelease, match="sizes reads as"):
            read(tensor)
