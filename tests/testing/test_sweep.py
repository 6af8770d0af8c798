"""The sweep itself, and then what it finds in the model. docs/testing.md lists those findings."""

import pytest

import layout
from layout.testing import sweep_allocations


def two_buffers(sim):
    first = sim.heap.malloc(8)
    if not first:
        raise MemoryError
    second = sim.heap.malloc(16)
    if not second:
        raise MemoryError
    sim.heap.free(first)
    sim.heap.free(second)


def test_the_leak_on_an_error_path_is_found_and_placed():
    sweep = sweep_allocations(two_buffers, "2.13")
    assert [(run.nth, type(run.error), len(run.problems)) for run in sweep.runs] == [
        (0, type(None), 0),
        (1, MemoryError, 0),
        (2, MemoryError, 1),
    ]
    with pytest.raises(AssertionError) as caught:
        sweep.assert_clean()
    start = two_buffers.__code__.co_firstlineno
    headline, run, problem, block = str(caught.value).splitlines()
    assert headline == "2 allocations failed in turn on torch 2.13: 1 problem"
    assert run.endswith(f"allocation 2 failing, the malloc of 16 bytes at {__file__}:{start + 4}:")
    assert problem == "    leak: never freed"
    assert block.endswith(f"{__file__}:{start + 1}")


def test_using_a_null_result_is_a_problem():
    def unchecked(sim):
        address = sim.heap.malloc(8)
        sim.heap.memset(address, 0, 8)
        sim.heap.free(address)

    (problem,) = sweep_allocations(unchecked).problems
    assert problem.startswith("MemoryFault: memset writes 8 bytes at 0x0")


def test_a_failed_assert_is_a_problem():
    def insists(sim):
        address = sim.heap.malloc(8)
        assert address, "no address"
        sim.heap.free(address)

    assert "AssertionError: no address" in str(sweep_allocations(insists))


def test_a_leak_that_needs_no_failure_is_reported_too():
    assert "with no allocation failing:" in str(sweep_allocations(lambda sim: sim.heap.malloc(1)))


def test_a_function_that_recovers_is_clean():
    def retries(sim):
        sim.heap.free(sim.heap.malloc(8) or sim.heap.malloc(8))

    sweep = sweep_allocations(retries)
    sweep.assert_clean()
    assert [run.error for run in sweep.runs] == [None, None]


def test_a_function_that_fails_by_itself_is_not_swept():
    with pytest.raises(layout.CheckError, match="negative"):
        sweep_allocations(lambda sim: sim.empty(-1))


def test_a_function_that_changes_between_runs_is_refused():
    once = [8]
    with pytest.raises(ValueError, match="the same thing each time"):
        sweep_allocations(lambda sim: once and sim.storage(once.pop()))


def shape(sim, rank):
    result = sim.sizes_and_strides()
    result.resize(rank)
    return result


RANK_6 = (1, 2, 3, 1, 2, 3)
LOST_BLOCK = {"0x0 is null", "leak"}

MODEL = {
    "inline to heap": (lambda sim: shape(sim, 7), set()),
    "copy": (lambda sim: shape(sim, 7).copy(), set()),
    "assign to inline": (lambda sim: shape(sim, 3).copy_from(shape(sim, 7)), set()),
    "promoted integer": (lambda sim: sim.sym_int(-(2**63)) + 1, set()),
    "symbolic arithmetic": (lambda sim: (sim.symbol("n", 3) * 3 + 1).sym_eq(4), set()),
    "storage": (lambda sim: sim.storage(8).resize_(64), set()),
    "views": (lambda sim: sim.empty(RANK_6).transpose(1, 2)[None].reshape(-1), set()),
    "symbolic factory": (lambda sim: sim.empty("n=2,3").sym_numel(), set()),
    "grow on the heap": (lambda sim: shape(sim, 7).resize(9), LOST_BLOCK),
    "shrink on the heap": (lambda sim: shape(sim, 9).resize(7), LOST_BLOCK),
    "assign on the heap": (lambda sim: shape(sim, 9).copy_from(shape(sim, 7)), LOST_BLOCK),
    "tensor changes rank": (lambda sim: sim.empty(RANK_6).resize_(1, *RANK_6), LOST_BLOCK),
    "tensor grows": (lambda sim: sim.empty((2, 3)).resize_(4, 5), {"outruns its storage"}),
    "tensor turns symbolic": (
        lambda sim: sim.empty((2, 3)).set_sizes_and_strides([sim.symbol("n", 2), 3], [3, 1]),
        {"has no symbolic shape", "symbolic sizes but"},
    ),
}


@pytest.mark.c10_releases("2.1", "2.13")
@pytest.mark.parametrize(("function", "expected"), MODEL.values(), ids=MODEL)
def test_the_model(c10_release, function, expected):
    sweep = sweep_allocations(function, c10_release)
    assert len(sweep.runs) > 1
    assert all(isinstance(run.error, layout.CheckError) for run in sweep.runs[1:])
    kinds = {next((k for k in expected if k in problem), problem) for problem in sweep.problems}
    assert kinds == expected


@pytest.mark.c10_releases
def test_every_release_loses_its_block_when_realloc_fails(c10_release):
    sweep = sweep_allocations(MODEL["grow on the heap"][0], c10_release)
    assert [(run.allocation.op, len(run.problems)) for run in sweep.runs[1:]] == [
        ("malloc", 0),
        ("realloc", 2),
    ]


@pytest.mark.oracle
def test_real_torch_keeps_the_new_shape_when_its_data_cannot_grow(torch):
    tensor = torch.empty((2, 3))
    with pytest.raises(RuntimeError, match="allocate"):
        tensor.resize_(2**58)
    assert (tensor.shape, tensor.untyped_storage().nbytes()) == ((2**58,), 24)
