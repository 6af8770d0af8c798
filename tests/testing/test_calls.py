import pytest

from layout.testing import assert_libc_calls, assert_no_allocation

GROWING = [("malloc", 112), ("memcpy", 8), ("memset", 48), ("memcpy", 8), ("memset", 48)]


def test_calls_match_with_or_without_their_sizes(sim):
    shape = sim.sizes_and_strides()
    with assert_libc_calls(sim, GROWING):
        shape.resize(7)
    with assert_libc_calls(shape, ["memcpy", ("memcpy", 40), "free"]):
        shape.resize(2)
    with assert_libc_calls(shape, []):
        shape.resize(1)


@pytest.mark.parametrize(
    ("expected", "first_wrong"),
    [
        (GROWING[:4], 5),
        ([*GROWING, "free"], 6),
        ([("malloc", 96), *GROWING[1:]], 1),
        (["malloc", "memset", "memcpy", "memcpy", "memset"], 2),
    ],
)
def test_any_other_list_fails_at_the_first_difference(sim, expected, first_wrong):
    shape = sim.sizes_and_strides()
    with pytest.raises(AssertionError) as caught, assert_libc_calls(sim, expected):
        shape.resize(7)
    headline, _, *rows = str(caught.value).splitlines()
    assert headline == (
        f"the libc calls differ from call {first_wrong} on: {len(expected)} expected, 5 made"
    )
    assert ["!" in row for row in rows].index(True) == first_wrong - 1
    assert "malloc 112  sizes and strides[]" in rows[0]
    assert __file__ in rows[0]


def test_destructors_of_collected_handles_are_left_out(sim):
    dropped = sim.empty(3)
    with sim.trace() as events, assert_libc_calls(sim, []):
        del dropped
        sim.sym_int(1)
    assert "free" in [event.op for event in events]


def test_a_mistyped_call_is_refused_before_the_block_runs(sim):
    with pytest.raises(ValueError, match="did you mean malloc"):
        assert_libc_calls(sim, ["maloc"]).__enter__()
    with pytest.raises(TypeError, match="write a call as"):
        assert_libc_calls(sim, ("malloc", 112)).__enter__()


def test_an_error_in_the_block_comes_through(sim):
    with pytest.raises(ZeroDivisionError), assert_libc_calls(sim, ["free"]):
        sim.heap.malloc(0 // 0)


@pytest.mark.oracle
def test_libc_calls_of_a_real_tensor_are_refused_not_guessed(torch):
    with pytest.raises(TypeError, match="from_torch"):
        assert_libc_calls(torch.empty(3), []).__enter__()


def test_no_allocation_sees_sizes_spill_to_the_heap(maker):
    tensor = maker.empty((2, 3))
    with assert_no_allocation(tensor):
        tensor.resize_(1, 1, 1, 3, 2)
    with pytest.raises(AssertionError) as caught, assert_no_allocation(tensor):
        tensor.resize_(1, 1, 1, 1, 3, 2)
    headline, block = str(caught.value).splitlines()
    assert headline == "expected no allocation, but saw 1 block"
    assert "96" in block
    assert "sizes and strides[]" in block


def test_no_allocation_sees_a_copy_that_was_thrown_away(maker):
    tensor = maker.empty((5, 7))
    transposed = tensor.transpose(0, 1)
    with assert_no_allocation(tensor):
        tensor.contiguous()
    with pytest.raises(AssertionError, match=r" 140 .*data"), assert_no_allocation(tensor):
        transposed.contiguous()


@pytest.mark.oracle
def test_a_running_profiler_is_left_alone(torch):
    tensor = torch.empty(3)
    with torch.autograd.profiler.profile(), pytest.raises(RuntimeError, match="nested"):
        assert_no_allocation(tensor).__enter__()
