"""What a replay says of a step comes from the marks, and is true of that step."""

import subprocess
import sys

import pytest

import layout
from layout.tracing.simulated.reasons import reason


def explained(sim, work):
    """(op, block kind, field, C++ method, why) for each event of `work`, and for each call."""
    with sim.trace() as trace:
        kept = work()
    found = []
    for call in trace.calls:
        for event in trace[call.start : call.stop]:
            method, _, why = reason(event.op, event.stack, call)
            found.append((event.op, event.block.kind, event.field, method, why))
        found.append(("call", "", "", *reason("call", (), call)[::2]))
    del kept
    return found


@pytest.mark.parametrize("options", [{"device": "meta"}, {"layout": "sparse_coo"}])
def test_a_tensor_without_data_is_not_said_to_have_any(sim, options):
    steps = explained(sim, lambda: sim.empty((2, 3), **options))
    assert [why for *_, why in steps if "cd" in why or "data gets" in why] == []


def test_a_spill_is_explained_by_the_rank_and_no_tensor_is_called_undefined(sim):
    t = sim.empty((2,))
    steps = explained(sim, lambda: (t.set_sizes_and_strides([1] * 6, [1] * 6), t.has_storage()))
    (malloc,) = (step for step in steps if step[0] == "malloc")
    assert malloc[3:] == (
        "SizesAndStrides::resize",
        "The new rank does not fit inline, so it gets one block for sizes and strides.",
    )
    assert [why for *_, why in steps if "negative" in why or "undefined" in why] == []


@pytest.mark.parametrize("release", ["1.13", "2.1", "2.13", "2.16"])
def test_every_write_and_copy_has_a_reason_of_its_own(release):
    def work():
        n, shape = sim.symbol("n", 3), sim.sizes_and_strides()
        for rank in (7, 9, 6, 2):
            shape.set_sizes(range(rank))
            shape.copy_from(shape.copy().move())
        t = sim.tensor([[1, 2], [3, 4]]).transpose(0, 1).contiguous().resize_(5, 2, 1, 1)
        t.empty_tensor_restride("channels_last")
        t.set_storage_offset(1)
        weak, storage = t.weak(), t.storage()
        t.destroy()
        storage.set_nbytes(n)
        storage.reset()
        symbolic = sim.empty([n, 2, 1, 1, 1, 1])
        value = (n * 0.5).copy().move()
        return weak, value, symbolic.sym_numel(), symbolic.is_contiguous(), n.copy().release()

    sim = layout.Simulator(release)
    steps = explained(sim, work)
    assert len(steps) > 300
    assert {step[:4] for step in steps if step[4].startswith("That is the work")} == set()


def test_lessons_read_the_same_without_docstrings():
    command = ["-m", "layout", "lesson", "resize", "--torch", "2.13", "--json"]
    plain, bare = (subprocess.check_output([sys.executable, *o, *command]) for o in ([], ["-OO"]))
    assert b"The pointer is stored last" in plain
    assert bare == plain


def test_only_marked_methods_are_offered(sim):
    names = dir(sim.empty((2,)))
    assert {"sizes", "refresh_numel", "raw", "destroy"} <= set(names)
    assert not {"borrow", "fields", "hand_over", "stored_shape"} & set(names)
