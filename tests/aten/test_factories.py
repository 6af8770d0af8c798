"""`empty`, `empty_strided` and `tensor`. The random chains start from the first two as well."""

import array
import ctypes
import random

import numpy as np
import pytest

import layout

EMPTY = {
    "stride overflow": ((0, 2**20, 2**43), "contiguous_format", "stride"),
    "the largest stride": (
        (0, 2**20, 2**43 - 1),
        "contiguous_format",
        (2**63 - 2**20, 2**43 - 1, 1),
    ),
    "storage overflow": ((2,) * 64, "contiguous_format", "storage size"),
    "rank 65": ((1,) * 65, "contiguous_format", (1,) * 65),
    "rank 300": ((1,) * 300, "contiguous_format", (1,) * 300),
    "empty channels-last": ((2, 0, 4, 5), "channels_last", (0, 1, 0, 0)),
    "wrong rank": ((2, 3), "channels_last", "rank 4"),
    "negative": ((2, -1), "contiguous_format", "negative"),
}
"""A shape, a format, and the strides that torch 2.13 gives, or a word from its error."""


@pytest.mark.parametrize(("shape", "format_", "expected"), EMPTY.values(), ids=EMPTY)
@pytest.mark.parametrize("side", ["sim", pytest.param("torch", marks=pytest.mark.oracle)])
def test_empty_at_its_limits(request, side, shape, format_, expected):
    module = request.getfixturevalue(side)
    format_ = getattr(module, format_, format_)
    if isinstance(expected, str):
        with pytest.raises(RuntimeError, match=f"(?i){expected}"):
            module.empty(shape, memory_format=format_)
    else:
        assert module.empty(shape, memory_format=format_).stride() == expected


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_has_torchs_size_and_keys(torch, sim):
    plain = [dtype.name for dtype in sim.release.dtypes if not dtype.name.startswith("q")]
    assert len(plain) > 35
    for name in plain:
        ours = layout.inspect(sim.empty_strided((2, 3), (1, 4), getattr(torch, name)))
        real = torch.empty_strided((2, 3), (1, 4), dtype=getattr(torch, name))
        assert (ours.dtype, ours.itemsize) == (str(real.dtype)[6:], real.element_size())
        assert ours.storage.nbytes == real.untyped_storage().nbytes()
        assert ours.key_set == layout.inspect(real).key_set


def assert_same_tensor(torch, sim, data, dtype=None):
    """Both sides refuse, or both make the same layout over the same bytes."""
    try:
        real = torch.tensor(data, dtype=dtype and getattr(torch, dtype))
    except (RuntimeError, TypeError, ValueError, OverflowError):
        with pytest.raises((layout.CheckError, TypeError, ValueError, OverflowError)):
            sim.tensor(data, dtype)
        return
    ours, nbytes = sim.tensor(data, dtype), real.untyped_storage().nbytes()
    assert (ours.dtype(), ours.sizes()) == (str(real.dtype)[6:], real.shape), data
    assert (ours.strides(), ours.storage().nbytes()) == (real.stride(), nbytes), data
    if nbytes:
        assert sim.heap.read(ours.data_ptr(), nbytes) == ctypes.string_at(real.data_ptr(), nbytes)


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
def test_tensor_infers_torchs_dtype(torch, sim):
    for data in (
        *(1, 1.5, True, 1j, 1e300, -(2**63), 2**63, 2**64, None, "abc", {1}, range(3), range(0)),
        *([], [[], []], [1, 2.5], [True, 2], [1, 1j], [[1, 2], [3]], [2**70, 1.0], [2**63, -1]),
        *(np.int8(1), [np.float64(1)], [np.float32(1), 2.0], [np.int32(1), np.float16(2)]),
        *([np.int8(1), 2], [np.float64(1), 1j], [np.ones(2), np.ones(2)], np.zeros(2, "M8[s]")),
        *(array.array("i", [1, 2]), bytearray(b"ab"), [torch.tensor(1.0), torch.tensor(2.0)]),
    ):
        assert_same_tensor(torch, sim, data)


@pytest.mark.oracle
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int64", "float16", "bfloat16", "float64", "complex64"]
)
def test_tensor_converts_and_refuses_as_torch_does(torch, sim, dtype):
    numbers = (0, -1, 127, 128, -128, -129, 255, 256, -255, -256, 257, 259, 2**63 - 1, 2**63)
    for number in (*numbers, 0.1, 1.7, -1.7, 1e300, float("inf"), float("nan")):
        assert_same_tensor(torch, sim, [number], dtype)
    assert_same_tensor(torch, sim, np.array([300, -1]), dtype)
    assert_same_tensor(torch, sim, 1.5, dtype)


@pytest.mark.oracle
def test_tensor_keeps_the_order_of_an_arrays_dimensions(torch, sim):
    rng, data = random.Random(0), np.arange(400)
    for _ in range(400):
        rank = rng.randrange(6)
        shape = [rng.choice((0, *(1, 2, 2, 3) * 4)) for _ in range(rank)]
        strides = [8 * rng.choice((0, 1, 1, 2, 3, 4, 6, 12)) for _ in range(rank)]
        assert_same_tensor(torch, sim, np.lib.stride_tricks.as_strided(data, shape, strides))


def test_tensor_copies_even_what_torch_refuses_or_cannot_know(sim):
    source = sim.tensor(np.arange(4, dtype=">i4")[::-1])
    copy = sim.tensor(source)
    source.numpy()[0] = 9
    assert (copy.dtype(), copy.numpy().tolist()) == ("int32", [3, 2, 1, 0])


def test_a_complex_number_is_not_cut_to_a_real_one(sim):
    with pytest.raises(TypeError, match="complex"):
        sim.tensor([1j], "float32")
