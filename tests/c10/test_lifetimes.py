import copy
import pickle

import pytest

import layout
from layout import MemoryFault

MAKERS = [
    lambda sim: sim.sizes_and_strides(),
    lambda sim: sim.sym_int(-(2**63)),
    lambda sim: sim.symbol("x").sym_eq(1),
    lambda sim: sim.symbol("x") * 0.5,
    lambda sim: sim.storage(8),
    lambda sim: sim.empty([1] * 7),
    lambda sim: sim.empty("n=2,1,1,1,1,1"),
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_handle_ends_on_destroy_on_collection_or_on_close(make):
    sim = layout.Simulator("2.13")
    destroyed = make(sim)
    destroyed.destroy()
    make(sim)
    assert sim.heap.blocks == ()
    closed = make(sim)
    sim.close()
    for handle, message in ((destroyed, "closed"), (closed, "closed")):
        for use in (bytes, layout.inspect, lambda h: h.raw, lambda h: h.copy()):
            with pytest.raises(MemoryFault, match=message):
                use(handle)


@pytest.mark.parametrize("make", MAKERS)
def test_a_destroyed_handle_is_dead_even_if_its_object_is_shared(sim, make):
    handle = make(sim)
    other = handle.copy()
    handle.destroy()
    for use in (handle.destroy, handle.copy, lambda: handle.address):
        with pytest.raises(MemoryFault, match="use after free"):
            use()
    assert layout.inspect(other).problems == ()


def test_collection_waits_for_the_next_public_call_and_is_marked(sim):
    storage = sim.storage(8)
    with sim.trace() as events:
        del storage
        assert events == []
        sim.heap.free(0)
    assert [(e.op, e.collected) for e in events if e.op == "free"] == [("free", True)] * 2


def test_a_member_borrows_and_storage_is_a_new_reference(sim):
    t = sim.empty((2, 3))
    shape, storage = t.sizes_and_strides(), t.storage()
    with pytest.raises(MemoryFault, match="member of another object"):
        shape.destroy()
    assert storage.use_count() == 2
    t.destroy()
    assert storage.use_count() == 1
    with pytest.raises(MemoryFault):
        shape.sizes()


def test_a_member_keeps_its_owner_from_being_collected(sim):
    assert sim.empty((2, 3)).sizes_and_strides().sizes() == (2, 3)


def test_handles_of_two_simulators_do_not_mix(sim):
    with layout.Simulator("2.1") as other:
        for mix in (
            lambda: sim.sym_int(1) + other.sym_int(1),
            lambda: sim.sizes_and_strides().move_from(other.sizes_and_strides()),
            lambda: sim.empty([other.symbol("x")]),
            lambda: sim.storage(other.sym_int(1)),
        ):
            with pytest.raises(ValueError, match="another simulator"):
                mix()
        assert (len(bytes(sim.empty(1))), len(bytes(other.empty(1)))) == (176, 192)


def test_handles_cannot_be_forged(sim):
    t = sim.empty(1)
    for forge in (copy.copy, copy.deepcopy, pickle.dumps, lambda handle: type(handle)()):
        with pytest.raises(TypeError):
            forge(t)


def test_freeing_an_object_behind_its_handle_is_reported_at_close():
    sim = layout.Simulator("2.13")
    storage = sim.storage(0)
    sim.heap.free(storage.address)
    with pytest.raises(MemoryFault, match="a destructor runs on"):
        sim.close()


def test_a_snapshot_outlives_its_simulator_and_can_be_pickled():
    with layout.Simulator("2.1") as sim:
        snapshot = layout.inspect(sim.empty("n=2,1,1,1,1,3"))
    for twin in (copy.deepcopy(snapshot), pickle.loads(pickle.dumps(snapshot))):
        assert (str(twin), twin.to_dict()) == (str(snapshot), snapshot.to_dict())
        assert twin.release is layout.release("2.1")
        with pytest.raises(TypeError):
            twin.flags["is_contiguous_"] = False
