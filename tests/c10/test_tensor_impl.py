"""What the binary check does not reach: subclasses, traces, and the proposal."""

import numpy
import pytest

import layout
from layout import CheckError


def virtual_calls(sim, action):
    with sim.trace() as events:
        action()
    return [event.field for event in events if event.op == "virtual"]


def test_negative_strides_are_worked_out(sim):
    t = sim.empty(0)
    t.set_sizes_and_strides((2, 0, 3), (-1, -1, -1), 4)
    assert (t.strides(), t.stride(), t.size(), t.storage_offset()) == ((3, 3, 1),) * 2 + (
        (2, 0, 3),
        4,
    )


def test_numel_overflows_after_the_sizes_are_written(sim):
    t = sim.empty(3)
    with pytest.raises(CheckError, match="numel overflows"):
        t.set_sizes_contiguous((2**40, 2**40))
    assert (t.sizes(), t.numel()) == ((2**40, 2**40), 3)


def test_the_hot_accessors_are_virtual_only_if_the_policy_says_so(sim):
    t = sim.empty((2, 3))

    def ask():
        return t.sizes(), t.dim(), t.numel(), t.strides()

    assert virtual_calls(sim, ask) == []
    t.set_custom_sizes_strides(1)
    assert virtual_calls(sim, ask) == ["strides_custom"]
    t.set_custom_sizes_strides(2)
    assert virtual_calls(sim, ask) == [
        "sizes_custom",
        "dim_custom",
        "numel_custom",
        "strides_custom",
    ]
    with pytest.raises(ValueError, match="0, 1 or 2"):
        t.set_custom_sizes_strides(3)


def test_extra_meta_comes_only_with_a_symbol_and_spills_past_five(sim):
    def kinds():
        return [block.kind for block in sim.heap.blocks if block.segment == "heap"][4:]

    t = sim.empty(1)
    t.set_sizes_and_strides([sim.sym_int(1)], [1])
    assert (not t.raw.extra_meta_, t.has_symbolic_sizes_strides(), kinds()) == (True, False, [])
    t.set_sizes_contiguous([sim.symbol("n", 2), 3, 1, 1, 1])
    assert set(kinds()) == {"ExtraMeta", "SymbolicShapeMeta", "SymNodeImpl"}
    t.set_sizes_contiguous([sim.symbol("n", 2), 3, 1, 1, 1, 1])
    assert kinds().count("SymInt[]") == 2
    assert (t.dim(), str(t.sym_numel()), sim.guards) == (6, "3*n", ())
    with pytest.raises(CheckError, match="use sym_sizes"):
        t.sizes()


@pytest.mark.parametrize("release", layout.releases(), ids=str)
@pytest.mark.parametrize(
    ("memory_format", "strides"),
    [("contiguous_format", [60, 20, 5, 1]), ("channels_last", [60, 1, 15, 3])],
)
def test_a_symbolic_tensor_on_every_release(release, memory_format, strides):
    with layout.Simulator(release) as sim:
        t = sim.empty("n=2, c=3, 4, 5", memory_format=memory_format)
        assert [int(each) for each in t.sym_strides()] == strides
        assert t.suggest_memory_format(True) == memory_format


def test_a_flag_that_no_hint_decides_becomes_an_expression(sim):
    t = sim.empty_strided([sim.symbol("u"), 3], [1, sim.symbol("v")])
    for question in (t.is_contiguous, t.is_non_overlapping_and_dense):
        with pytest.raises(CheckError, match="no hint"):
            question()


def test_the_undefined_tensor(sim):
    t = sim.undefined()
    assert (t.has_storage(), t.dim(), t.address) == (False, 1, sim.undefined().address)
    for refused in (t.storage, t.strides, t.device):
        with pytest.raises(CheckError):
            refused()


def outcome(action):
    try:
        return action()
    except RuntimeError:
        return "throws"


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("kind", ["sparse_coo", "sparse_csr", "mkldnn"])
def test_tensors_without_storage_agree_with_torch(sim, torch, kind):
    dense = torch.zeros(2, 3)
    real = {"sparse_coo": dense.to_sparse, "sparse_csr": dense.to_sparse_csr}.get(
        kind, dense.to_mkldnn
    )()
    t = sim.empty((2, 3), layout=real.layout)
    assert (t.layout(), t.has_storage()) == (kind, torch._C._has_storage(real))
    assert outcome(t.storage) == outcome(real.untyped_storage) == "throws"
    for name in ("size", "stride", "dim", "numel", "is_contiguous"):
        assert outcome(getattr(t, name)) == outcome(getattr(real, name)), name
    ours, theirs = layout.inspect(t), layout.inspect(real)
    for name in ("type", "flags", "key_set", "sizes", "strides"):
        assert getattr(ours, name) == getattr(theirs, name), name
    with pytest.raises(CheckError, match="has no set_size"):
        t.set_size(0, 1)


def test_maybe_zero_dim_follows_the_proposal(sim):
    cases = [((1,), True), ((1,), False), ((2,), True), ((1, 1), True)]
    ranks = [sim.empty(shape).maybe_zero_dim(condition).dim() for shape, condition in cases]
    assert ranks == [0, 1, 1, 2]
    sparse = sim.empty((1,), layout="sparse_coo")
    assert sparse.maybe_zero_dim(False).dim() == 1
    with pytest.raises(CheckError, match="only a dense tensor"):
        sparse.maybe_zero_dim(True)


def test_frozen_metadata_and_missing_parts_are_refused(sim):
    t = sim.empty(2)
    t.raw.allow_tensor_metadata_change_ = False
    with pytest.raises(CheckError, match="frozen"):
        t.set_size(0, 1)
    counter, t.raw.version_counter_ = t.raw.version_counter_, sim.release.ffi.NULL
    with pytest.raises(CheckError, match="no version counter"):
        t.bump_version()
    t.raw.version_counter_ = counter


def test_a_tensor_is_array_like_and_describes_itself(sim):
    t = sim.tensor([[1, 2], [3, 4]])
    numpy.asarray(t)[0, 0] = 9
    numpy.array(t)[0, 1] = 9
    assert numpy.asarray(t, "float32").tolist() == [[9, 2], [3, 4]]
    assert repr(t) == "tensor([[9, 2],\n        [3, 4]])"
    t.destroy()
    assert repr(t) == "<destroyed Tensor>"


@pytest.mark.parametrize(("release", "flag"), [("2.13", False), ("2.14", True)])
def test_newer_releases_trust_fresh_strides(release, flag):
    """Measured on libc10. It takes a stale numel to tell trust from a test."""
    with layout.Simulator(release) as sim:
        t = sim.empty(2)
        with pytest.raises(CheckError, match="numel"):
            t.set_sizes_and_strides([-2, 3, 0, 3], [-1, -1, 1, 1])
        t.empty_tensor_restride("contiguous")
        assert t.is_contiguous() == flag
