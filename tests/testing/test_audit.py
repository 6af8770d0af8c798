import pytest

import layout
from layout.testing import audited_simulator


def problems_of(steps):
    """The lines under the headline."""
    with pytest.raises(AssertionError) as caught, audited_simulator("2.13") as sim:
        steps(sim)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


@pytest.mark.c10_releases
def test_healthy_objects_of_every_kind_pass(c10_release):
    with audited_simulator(c10_release) as sim:
        shape = sim.sizes_and_strides()
        shape.resize(7)
        shape.move()
        sim.empty((sim.symbol("n", 4), 3))
        sim.empty((2, 3), layout="sparse_coo"), sim.undefined(), sim.sym_float(1.5)
        weak = sim.empty((2, 3, 4))[1].storage().weak()
        assert weak.expired()
    assert "closed" in repr(sim)


def test_what_was_mended_in_time_is_no_problem():
    with audited_simulator("2.13") as sim:
        base = sim.empty((2, 3))
        view = base[0]
        base.raw.numel_, base.storage().raw.size_bytes_is_heap_allocated_ = 7, True
        base.copy().destroy()
        view.destroy()
        assert len(layout.inspect(base).problems) == 2
        base.raw.numel_, base.storage().raw.size_bytes_is_heap_allocated_ = 6, False


def test_what_a_failed_call_half_built_is_no_problem():
    with audited_simulator("2.13") as sim, pytest.raises(layout.CheckError, match="stride"):
        sim.empty((0, 2**20, 2**43))


def test_a_shared_storage_is_reported_once_with_its_own_block():
    def steps(sim):
        base = sim.empty((2, 3))
        views = base[0], base[1]
        views[0].storage().raw.size_bytes_is_heap_allocated_ = True

    text, block = problems_of(steps)
    assert text.startswith("stale flag")
    assert "(StorageImpl, 96 bytes" in block


def test_a_destructor_that_faults_does_not_hide_the_rest():
    def steps(sim):
        shape = sim.sizes_and_strides()
        shape.resize(7)
        shape.raw.inlineStorage_[0] = 64  # The word that holds the pointer.

    texts = problems_of(steps)[::2]
    assert [text.split()[0] for text in texts] == ["outOfLineStorage_", "its", "leak:"]


def test_a_long_list_is_cut_short():
    lines = problems_of(lambda sim: [sim.heap.malloc(1) for _ in range(25)])
    assert lines.count("leak: never freed") == 20
    assert lines[-1] == "and 5 more"


def test_a_leak_that_close_raised_is_not_raised_again():
    with audited_simulator("2.13") as sim:
        sim.heap.malloc(8)
        with pytest.raises(layout.MemoryFault, match="leak"):
            sim.close()


def test_an_error_in_the_block_wins_over_its_leak():
    with pytest.raises(ZeroDivisionError), audited_simulator("2.13") as sim:
        sim.heap.malloc(8) / 0
    assert "closed" in repr(sim)
