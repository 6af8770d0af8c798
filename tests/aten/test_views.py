"""Views without torch: reference counts, refusals and bad arguments."""

import itertools

import numpy as np
import pytest

import layout

VIEWS = (
    "t.transpose(0, 1)",
    "t.permute(dims=(1, 0))",
    "t.view(size=(6,))",
    "t.reshape(shape=(6,))",
    "t.expand(size=(4, 2, 3))",
    "t.narrow(dim=1, start=1, length=2)",
    "t.select(dim=0, index=1)",
    "t[1:, None]",
    "t.squeeze()",
    "t.unsqueeze(dim=0)",
    "t.as_strided(size=(2,), stride=(2,), storage_offset=1)",
)
OTHERS = ("t.contiguous()", "t.resize_(7)", "t.numpy()")


@pytest.mark.parametrize("source", VIEWS)
def test_a_view_holds_one_count_of_the_storage_and_outlives_its_base(sim, source):
    base = sim.tensor([[1, 2, 3], [4, 5, 6]])
    storage = base.storage()
    view = eval(source, {"t": base})
    assert (view.storage().address, storage.use_count()) == (storage.address, 3)
    values = view.numpy().tolist()
    base.destroy()
    assert (view.numpy().tolist(), storage.use_count()) == (values, 2)


@pytest.mark.parametrize("source", VIEWS + OTHERS)
def test_tensors_that_cannot_have_views_say_why(sim, source):
    destroyed = sim.empty((2, 3))
    destroyed.destroy()
    for tensor, error, message in (
        (sim.empty((2, 3), layout="sparse_coo"), layout.CheckError, "no storage"),
        (sim.undefined(), layout.CheckError, "no storage"),
        (destroyed, layout.MemoryFault, "was destroyed"),
    ):
        with pytest.raises(error, match=message):
            eval(source, {"t": tensor})


BAD = {
    "t.view()": TypeError,
    "t.view(2.0, 3)": TypeError,
    "t.view('23')": TypeError,
    "t.view(None)": TypeError,
    "t.view([2, 3], 1)": TypeError,
    "t.view(6, size=(6,))": TypeError,
    "t.view(2**64)": OverflowError,
    "t.view(itertools.repeat(1))": ValueError,
    "t.expand([1] * 70_000)": ValueError,
    "t.transpose(0.0, 1)": TypeError,
    "t.transpose(10**5000, 1)": OverflowError,
    "t.narrow(0, 0, 2**64)": OverflowError,
    "t.as_strided(2, 1)": TypeError,
    "t.as_strided([2], [1], 2**63)": OverflowError,
    "t[1.0]": IndexError,
    "t[1.0:]": TypeError,
    "t[::0]": ValueError,
    "t[::-1]": ValueError,
    "t[[0, 1]]": TypeError,
    "t[True]": TypeError,
    "t[0, 0, 0]": IndexError,
    "t[..., ..., :1]": IndexError,
    "t + 1": TypeError,
    "t.contiguous('chanels_last')": ValueError,
    "t.resize_(7, memory_format='chanels_last')": ValueError,
    "t.resize_(2**40)": ValueError,
    "t.expand(2**40, 2, 3).contiguous()": ValueError,
    "sim.empty((2, 3), 4)": TypeError,
    "sim.empty((2.5,))": TypeError,
    "sim.empty((2**20, 2**20))": ValueError,
    "sim.empty_strided((2, 3), (1,))": layout.CheckError,
    "sim.tensor([[1], [2, 3]])": ValueError,
    "sim.tensor([None])": TypeError,
    "sim.tensor([2**64])": OverflowError,
}


@pytest.mark.parametrize(("source", "error"), BAD.items(), ids=BAD)
def test_a_bad_argument_changes_nothing(sim, source, error):
    tensor = sim.empty((2, 3))
    before = bytes(tensor), sim.heap.blocks
    with pytest.raises(error):
        eval(source, {"t": tensor, "sim": sim, "itertools": itertools})
    assert (bytes(tensor), sim.heap.blocks) == before


def test_numpy_integers_are_integers(sim):
    tensor = sim.empty((2, 3))
    assert tensor.view(np.array(6)).sizes() == (6,)
    assert tensor.view(np.array([3, 2])).transpose(np.int8(0), np.uint8(1)).sizes() == (2, 3)
    assert tensor[np.int64(1), :: np.int8(2)].strides() == (2,)
    assert tensor[-(2**70) : 2**70].sizes() == (2, 3)
