"""What Python does to any object, such as copying or comparing it, is right or is refused."""

import copy
import pickle

import pytest

import layout


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_nothing_that_owns_memory_can_be_duplicated(duplicate):
    with layout.Simulator("2.13") as sim:
        t = sim.empty((2,))
        for owner in (sim, sim.heap, sim.machine, sim.machine.heap, t, t.weak(), sim.sym_int(1)):
            with pytest.raises(TypeError, match="owns real memory") as caught:
                duplicate(owner)
            assert (".copy()" in str(caught.value)) == hasattr(owner, "copy")


def test_truth_and_equality_are_the_values(sim):
    assert [bool(sim.sym_float(x)) for x in (0.0, 0.5)] == [False, True]
    assert [sim.sym_bool(True) == x for x in (True, False, sim.sym_bool(True))] == [1, 0, 1]
    assert sim.sym_bool(True) != sim.sym_bool(False)


def test_references_are_equal_if_they_lead_to_one_object(sim):
    t, other = sim.empty((2, 2)), sim.empty((2, 2))
    storages = [t.storage(), t.transpose(0, 1).storage(), other.storage()]
    assert [storages[0] == each for each in storages] == [True, True, False]
    assert len(set(storages)) == 2


def test_a_shape_is_not_silently_unequal_to_a_tuple(sim):
    with pytest.raises(TypeError, match=r"compare its sizes\(\)"):
        assert sim.sizes_and_strides() == (0,)
