import itertools
import math

import pytest
from hypothesis import HealthCheck, Phase, find, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from layout.testing import assert_no_problems, assert_same_layout, audited_simulator
from layout.testing.strategies import Geometry, geometries, int64s, ranks, shapes, torch_tensors

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=(Phase.generate, Phase.shrink),
    suppress_health_check=list(HealthCheck),
)


def smallest(strategy, condition):
    return find(strategy, condition, settings=settings(SEEDED, max_examples=1000))


def examples(strategy, count=100):
    seen = []
    settings(SEEDED, max_examples=count)(given(strategy)(lambda each: seen.append(each)))()
    return seen


def overlaps(geometry):
    steps = zip(geometry.sizes, geometry.strides, strict=True)
    places = itertools.product(*([i * stride for i in range(size)] for size, stride in steps))
    return len(set(map(sum, places))) < math.prod(geometry.sizes)


def is_channels_last(geometry):
    if len(geometry.sizes) != 4 or min(geometry.sizes[1:]) < 2:
        return False
    _, c, h, w = geometry.sizes
    return geometry.strides == (h * w * c, 1, w * c, c)


def test_a_default_run_meets_the_hard_cases():
    seen = examples(geometries(), 200)
    assert {0, 4, 5, 6, 9} <= {len(each.sizes) for each in seen}
    assert sum(4 <= len(each.sizes) <= 6 for each in seen) > len(seen) / 3
    assert 0 < sum(0 in each.sizes for each in seen) < len(seen) / 3
    assert any(1 in each.sizes for each in seen)
    assert any(each.storage_offset for each in seen)
    assert any(overlaps(each) and 0 in each.strides for each in seen)
    assert any(overlaps(each) and 0 not in each.strides for each in seen)
    assert any(map(is_channels_last, examples(geometries((2, 3, 4, 5)), 100)))


def test_integers_gather_on_both_sides_of_the_symint_limit():
    seen = examples(int64s(), 300)
    assert {-(2**62) - 1, -(2**62), -(2**63), 2**63 - 1} <= set(seen)
    assert all(-(2**63) <= each < 2**63 for each in seen)


@pytest.mark.parametrize(
    ("strategy", "condition", "expected"),
    [
        (geometries(), lambda g: True, Geometry((), (), 0)),
        (geometries(), lambda g: len(g.sizes) > 5, Geometry((1,) * 6, (1,) * 6, 0)),
        (geometries(), overlaps, Geometry((2,), (0,), 0)),
        (shapes(), lambda shape: 0 in shape, (0,)),
        (int64s(), lambda n: n < -(2**62), -(2**62) - 1),
    ],
    ids=["anything", "out of line", "overlapping", "empty", "promoted"],
)
def test_failures_shrink_to_the_plainest_case(strategy, condition, expected):
    assert smallest(strategy, condition) == expected


@pytest.mark.parametrize(
    "is_wrong",
    [
        lambda sizes: math.prod(sizes) > 0 and sizes[-1:] > (32,) and sizes[-1] % 32,
        lambda sizes: 0 in sizes,
        lambda sizes: sizes[-1:] == (1,),
    ],
    ids=["a tail past 32", "size 0", "size 1"],
)
def test_every_seed_finds_a_bug_at_an_awkward_size_and_shrinks_it_to_rank_1(is_wrong):
    for number in range(10):

        @seed(number)
        @settings(SEEDED, derandomize=False, max_examples=100)
        @given(geometries())
        def kernel_is_right(geometry):
            assert not is_wrong(geometry.sizes), f"wrong on {geometry.sizes}"

        with pytest.raises(AssertionError, match=r"wrong on \(\d+,\)"):
            kernel_is_right()


def test_sizes_gather_around_the_widths_of_loops():
    sizes = {size for shape in examples(shapes(), 500) for size in shape}
    assert {31, 32, 33, 63, 64, 65, 127, 128, 129} <= sizes
    assert len(smallest(shapes(), lambda shape: math.prod(shape) > 200)) == 1


@pytest.mark.oracle
def test_elements_give_the_values(torch):
    def differs_from_relu(tensor):
        return not torch.equal(tensor, tensor.relu())

    assert not any(map(differs_from_relu, examples(torch_tensors(), 20)))
    signed = torch_tensors(dtype="int8", elements=st.integers(-5, 5))
    assert all((each.abs() <= 5).all() for each in examples(signed, 20))
    assert smallest(signed, differs_from_relu).tolist() == -1
    with pytest.raises(InvalidArgument, match="must be a strategy"):
        examples(torch_tensors(elements=[1, 2]))


def test_limits_are_kept():
    limited = shapes(2, 6, max_numel=30, allow_empty=False)
    for each in examples(geometries(limited, allow_overlap=False)):
        assert 2 <= len(each.sizes) <= 6
        assert 1 <= math.prod(each.sizes) <= 30
        assert not overlaps(each)


def test_impossible_limits_are_refused():
    with pytest.raises(InvalidArgument, match="no rank"):
        ranks(3, 2)
    with pytest.raises(InvalidArgument, match="max_numel"):
        examples(shapes(max_numel=0))


def test_a_value_tells_where_it_was_read_from(c10_sim):
    tensor = Geometry((2, 3), (1, 4), 3).to_simulated(c10_sim, "int64")
    assert tensor.numpy().tolist() == [[3, 7, 11], [4, 8, 12]]
    assert tensor.storage().nbytes() == 13 * 8


@pytest.mark.oracle
def test_values_wrap_in_a_small_dtype(c10_sim):
    geometry = Geometry((300,), (1,))
    ours = geometry.to_simulated(c10_sim, "int8")
    assert ours.numpy().tolist() == geometry.to_torch("int8").tolist()


@pytest.mark.oracle
def test_real_and_simulated_tensors_of_a_geometry_agree(torch):
    for each in examples(geometries(), 60):
        real = each.to_torch(torch.float64)
        assert Geometry(tuple(real.shape), real.stride(), real.storage_offset()) == each
        assert_no_problems(real)
        with audited_simulator() as sim:
            simulated = each.to_simulated(sim, "float64")
            assert_same_layout(simulated, real)
            assert simulated.numpy().tolist() == real.tolist()


@pytest.mark.oracle
def test_a_kernel_that_assumes_contiguity_is_caught_and_the_geometry_shown(torch):
    @SEEDED
    @given(torch_tensors(shapes(1, 1), dtype="int64", allow_overlap=False))
    def check(tensor):
        assert tensor.dtype == torch.int64
        assert torch.equal(tensor.as_strided(tensor.shape, (1,)), tensor)

    with pytest.raises(AssertionError) as caught:
        check()
    assert "Geometry(sizes=(2,), strides=(2,), storage_offset=0)" in caught.value.__notes__
