"""`numpy()` is a window on the simulator's own bytes."""

import gc

import numpy as np
import pytest

import layout


def test_writes_go_both_ways(sim):
    base = sim.tensor([[1, 2, 3], [4, 5, 6]], "uint8")
    window = base.transpose(0, 1)[1:].numpy()
    assert (window.ctypes.data, window.strides) == (base.data_ptr() + 1, (1, 3))
    window[0, 1] = 50
    sim.heap.memset(base.data_ptr() + 2, 30, 1)
    assert sim.heap.read(base.data_ptr(), 6) == bytes([1, 2, 30, 4, 50, 6])
    assert window.tolist() == [[2, 50], [30, 6]]


@pytest.mark.parametrize("ending", ["destroy", "collect", "resize", "close"])
@pytest.mark.parametrize("count", [4, 3_000_000], ids=["quarantined", "too large for that"])
def test_the_array_keeps_its_bytes_alive(sim, ending, count):
    tensors = [sim.tensor(np.full(count, 7, "float32"))]
    window = tensors[0].numpy()[-2:]
    {
        "destroy": tensors[0].destroy,
        "collect": tensors.clear,
        "resize": lambda: tensors[0].resize_(count + 1),
        "close": sim.close,
    }[ending]()
    sim.close()
    gc.collect(0)
    reusers = [np.zeros(count, "float32") + 1 for _ in range(3)]
    assert window.tolist() == [7, 7]
    assert not any(np.shares_memory(window, each) for each in reusers)


def lie_about_the_storage(tensor):
    tensor.storage().set_nbytes(4096)
    tensor.set_sizes_contiguous([1024])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: t.set_sizes_contiguous([7]), layout.CheckError, "needs 28 bytes"),
        (lambda t: t.set_storage_offset(1), layout.CheckError, "needs 28 bytes"),
        (lambda t: t.set_storage_offset(-1), layout.CheckError, "negative"),
        (lambda t: t.set_stride(0, -3), layout.CheckError, "negative"),
        (lambda t: t.set_stride(0, 2**62), layout.CheckError, "overflows"),
        (lambda t: t.set_sizes_and_strides([0, -1], [0, 0]), layout.CheckError, "size of -1"),
        (lambda t: t.storage().resize_(0), layout.CheckError, "storage has 0"),
        (lie_about_the_storage, layout.MemoryFault, "overrun"),
    ],
)
def test_a_shape_outside_its_storage_is_refused(sim, change, error, message):
    tensor = sim.empty((2, 3))
    change(tensor)
    with pytest.raises(error, match=message):
        tensor.numpy()


def test_tensors_without_values_say_so(sim):
    for device in ("meta", "cuda:1"):
        with pytest.raises(layout.CheckError, match=f"{device} tensor has no values"):
            sim.empty(3, device=device).numpy()
    with pytest.raises(TypeError, match="numpy has no bfloat16"):
        sim.empty(3, "bfloat16").numpy()


def test_shapes_that_need_few_bytes_or_none(sim):
    assert sim.empty((2, 0, 3)).numpy().shape == (2, 0, 3)
    assert sim.tensor(5).numpy()[()] == 5
    assert sim.tensor([5]).expand(2**40).numpy()[-1] == 5
    assert sim.tensor([5]).as_strided([1], [2**62]).numpy().tolist() == [5]
