"""`sim.from_torch` and `tensor.to_torch`."""

import gc
import sys

import numpy as np
import pytest

import layout

oracle = pytest.mark.oracle


def geometry(tensor):
    return tuple(tensor.size()), tensor.stride(), tensor.storage_offset()


@oracle
@pytest.mark.parametrize("release", ["1.13", "2.13"])
@pytest.mark.parametrize(
    "view",
    [
        lambda t: t,
        lambda t: t.permute(2, 0, 1)[1:, :, ::2],
        lambda t: t[1, 2, 3],
        lambda t: t[1, :, :1].expand(5, 3, 2),
        lambda t: t[1:, 3:],
        lambda t: t.new_empty(0, 3),
        lambda t: t.view(1, 2, 1, 3, 2, 2, 1).transpose(1, 3),
        lambda t: t.requires_grad_() * 2,
        lambda t: (t * (1 + 2j)).conj()[1],
        lambda t: (t * (1 + 2j)).conj().imag,
        lambda t: (t > 5).mT,
    ],
)
def test_there_and_back(torch, release, view):
    real = view(torch.arange(24.0).view(2, 3, 4).clone())
    with layout.Simulator(release) as sim:
        twin = sim.from_torch(real)
        assert geometry(twin) == geometry(real)
        assert (twin.is_contiguous(), twin.version()) == (real.is_contiguous(), real._version)
        assert twin.storage().nbytes() == real.untyped_storage().nbytes()
        assert twin.numpy().tolist() == real.tolist()
        assert layout.inspect(twin).problems == ()
        back = twin.to_torch()
    gc.collect()
    assert (type(back), back.dtype, geometry(back)) == (torch.Tensor, real.dtype, geometry(real))
    assert torch.equal(back, real)


@oracle
def test_dtypes_that_numpy_lacks(torch, sim):
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        back = sim.from_torch(torch.arange(6).to(dtype)[1::2]).to_torch()
        assert (back.dtype, back.float().tolist()) == (dtype, [1, 3, 5])


@oracle
def test_both_are_copies(torch, sim):
    real = torch.zeros(3)
    twin = sim.from_torch(real)
    back = twin.to_torch()
    twin.numpy()[:] = 1
    back.resize_(100)[0] = 2
    assert (real.tolist(), twin.numpy().tolist(), back[:3].tolist()) == (
        [0, 0, 0],
        [1, 1, 1],
        [2, 0, 0],
    )


@oracle
def test_a_meta_tensor_needs_no_memory(torch, sim):
    real = torch.empty(2**30, 2**10, device="meta")[1:].t()
    back = sim.from_torch(real).to_torch()
    assert (back.is_meta, geometry(back)) == (True, geometry(real))


@oracle
def test_a_broken_tensor_has_a_broken_twin(torch, sim):
    real = torch.from_numpy(np.arange(3, dtype=np.int64))
    with pytest.raises(RuntimeError):
        real.resize_(10)
    twin = sim.from_torch(real)
    assert layout.inspect(twin).problems == layout.inspect(real).problems != ()
    with pytest.raises(layout.CheckError, match="needs 80 bytes"):
        twin.to_torch()


@oracle
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("sparse COO", "at::SparseTensorImpl"),
        ("torch.qint8", "at::QTensorImpl"),
        ("symbolic", "sizes are symbolic"),
        ("wrapper subclass", "holds no data"),
        ("zero", "holds no data"),
    ],
)
def test_kinds_without_a_twin(torch, sim, kind, reason):
    from layout.verify.live.specimens import SPECIMENS

    with pytest.raises(layout.LayoutError, match=reason):
        sim.from_torch(SPECIMENS[kind]())


@oracle
def test_what_the_other_side_cannot_hold(torch):
    with layout.Simulator("1.13", max_bytes=10_000) as old:
        with pytest.raises(layout.UnsupportedRelease, match="no dtype uint16"):
            old.from_torch(torch.empty(2, dtype=torch.uint16))
        with pytest.raises(layout.LayoutError, match=r"10,?000"):
            old.from_torch(torch.empty(10_000)[:1])
        with pytest.raises(layout.LayoutError, match="needs a scale"):
            old.empty(2, "qint8").to_torch()
    with layout.Simulator("2.16") as new, pytest.raises(layout.UnsupportedRelease):
        new.empty(2, "float8_e5m3fnu").to_torch()


def test_simulated_tensors_without_values(sim):
    for tensor in (
        sim.empty(2, device="cuda"),
        sim.empty((2, 2), layout="sparse_coo"),
        sim.empty(sim.symbol("n", hint=2)),
        sim.undefined(),
    ):
        with pytest.raises(layout.CheckError):
            tensor.to_torch()


def test_without_torch(sim, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(TypeError, match=r"expected a torch\.Tensor, not ndarray"):
        sim.from_torch(np.ones(2))
    with pytest.raises(layout.LayoutError, match="to_torch needs torch"):
        sim.empty(2).to_torch()
