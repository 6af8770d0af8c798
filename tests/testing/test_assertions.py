import random
import re
from contextlib import nullcontext
from functools import partial

import pytest

import layout
from layout import testing
from layout.abi import versions


def message_of(assertion, *args, **kwargs):
    with pytest.raises(AssertionError) as caught:
        assertion(*args, **kwargs)
    return str(caught.value)


def test_same_layout_lists_only_the_fields_that_differ(maker):
    transposed = maker.empty((3, 2)).transpose(0, 1)
    testing.assert_same_layout(transposed, maker.empty_strided((2, 3), (1, 2), device="meta"))
    assert message_of(testing.assert_same_layout, transposed, maker.empty((2, 3))) == (
        "the layouts differ in 2 fields\n"
        "                  actual  expected\n"
        "  strides         (1, 2)  (3, 1)\n"
        "  is_contiguous_  False   True"
    )


def test_same_layout_can_ignore_a_field_and_take_a_snapshot(maker):
    base = maker.empty((2, 3))
    first = layout.inspect(base[0])
    assert "storage_offset  3       0" in message_of(testing.assert_same_layout, base[1], first)
    testing.assert_same_layout(base[1], first, ignore="storage_offset")
    with pytest.raises(ValueError, match="did you mean storage_offset"):
        testing.assert_same_layout(base, base, ignore=["storage_ofset"])


def test_significant_strides_are_those_that_an_index_can_observe(maker):
    same = partial(testing.assert_same_layout, strides="significant")
    row = maker.empty((2, 1)).transpose(0, 1)
    assert "strides" in message_of(testing.assert_same_layout, row, maker.empty((1, 2)))
    same(row, maker.empty((1, 2)))
    message = message_of(same, maker.empty((3, 2)).transpose(0, 1), maker.empty((2, 3)))
    assert "strides  (1, 2)  (3, 1)" in message
    with pytest.raises(ValueError, match="did you mean significant"):
        testing.assert_same_layout(row, row, strides="signficant")


@pytest.mark.oracle
def test_significant_strides_agree_with_torchs_own_rule(torch):
    from torch._prims_common import check_significant_strides

    rng, verdicts = random.Random(0), []
    for _ in range(400):
        sizes = rng.choices((0, 1, 1, 1, 1, 2, 2, 3), k=rng.randrange(6))
        first = torch.empty(sizes[::-1]).permute(list(reversed(range(len(sizes)))))
        strides = [rng.choice((step, step, 0, 1, 7)) for step in first.stride()]
        second = torch.empty_strided(sizes, strides)
        verdicts.append(check_significant_strides(first, second, only_cuda=False)[0])
        with nullcontext() if verdicts[-1] else pytest.raises(AssertionError, match="strides"):
            testing.assert_same_layout(first, second, strides="significant")
    assert 50 < sum(verdicts) < 350


@pytest.mark.oracle
def test_a_simulated_tensor_compares_with_a_real_one(sim, torch):
    real = torch.empty((2, 3, 4, 5), memory_format=torch.channels_last)
    testing.assert_same_layout(sim.empty(real.shape, memory_format="channels_last"), real)
    message = message_of(testing.assert_same_layout, sim.empty(real.shape, "int8"), real)
    assert re.search(r"dtype +int8 +float32", message)
    assert re.search(r"strides +\(60, 20, 5, 1\) +\(60, 1, 15, 3\)", message)


def test_symbolic_shapes_compare_by_their_expressions(sim):
    testing.assert_same_layout(sim.empty("n=4,3"), sim.empty("n=4,3"))
    message = message_of(testing.assert_same_layout, sim.empty("n=4,3"), sim.empty("m=4,3"))
    assert "sizes  (n, 3)  (m, 3)" in message


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_placeholder_shapes_are_refused_not_called_equal(torch):
    short, long = (torch.nested.nested_tensor([torch.empty(n)]) for n in (2, 5))
    with pytest.raises(ValueError, match="not in its fields"):
        testing.assert_same_layout(short, long)


def test_the_wrong_kind_of_object_is_a_type_error(sim):
    with pytest.raises(TypeError, match="only tensors"):
        testing.assert_same_layout(sim.storage(8), sim.storage(8))
    with pytest.raises(TypeError, match="not a SymInt"):
        testing.assert_shared_storage(sim.sym_int(1), sim.storage(8))


def test_shared_storage(maker):
    base = maker.empty((2, 3))
    testing.assert_shared_storage(base, base[1])
    copy = base[:, :2].contiguous()
    lines = message_of(testing.assert_shared_storage, base, copy).splitlines()
    assert lines[0] == "the storages are not shared"
    assert lines[3].split() == ["data_ptr", hex(base.data_ptr()), hex(copy.data_ptr())]
    assert lines[4].split() == ["nbytes", "24", "16"]


def test_having_no_storage_is_not_sharing_one(sim):
    sparse, dense = sim.empty(3, layout="sparse_coo"), sim.empty(3)
    testing.assert_shared_storage(dense, dense.storage())
    assert "none   none" in message_of(testing.assert_shared_storage, sparse, sparse)


@pytest.mark.oracle
def test_two_storages_over_one_buffer_are_told_apart(torch):
    array = torch.zeros(3).numpy()
    pair = torch.from_numpy(array), torch.from_numpy(array)
    assert "over the same data" in message_of(testing.assert_shared_storage, *pair)


def test_no_problems(maker):
    tensor = maker.empty((2, 3))
    testing.assert_no_problems(tensor)
    getattr(tensor, "untyped_storage", tensor.storage)().resize_(8)
    headline, problem, *_ = message_of(testing.assert_no_problems, tensor).splitlines()
    assert re.fullmatch(r"the c10::TensorImpl at 0x\w+ has 1 broken invariant", headline)
    assert "it needs 24 bytes, of 8" in problem


def test_pinned_offsets_show_what_an_upgrade_moved():
    pins = {"numel_": 152, "sizeof": 176, "is_channels_last_": (165, 2), "storage_": 16}
    testing.assert_offsets("c10::TensorImpl", pins, release="2.13")
    assert message_of(testing.assert_offsets, "TensorImpl", pins, release="2.1") == (
        "TensorImpl in torch 2.1 breaks 4 pinned offsets\n"
        "                     pinned     torch 2.1\n"
        "  numel_             152        168\n"
        "  sizeof             176        192\n"
        "  is_channels_last_  165 bit 2  181 bit 2\n"
        "  storage_           16         24"
    )


def test_a_renamed_field_fails_its_pin():
    pins = {"size_bytes_is_symbolic_": 64}
    assert "unknown field" in message_of(testing.assert_offsets, "StorageImpl", pins, release="2.1")


def test_pins_that_say_nothing_are_refused():
    with pytest.raises(ValueError, match="at least one"):
        testing.assert_offsets("TensorImpl", {}, release="2.13")
    with pytest.raises(TypeError, match="byte"):
        testing.assert_offsets("TensorImpl", {"numel_": "152"}, release="2.13")


@pytest.mark.oracle
def test_offsets_are_pinned_against_the_installed_torch(torch):
    import ctypes

    tensor = torch.empty((7, 11, 13))
    words = (ctypes.c_int64 * 22).from_address(tensor._cdata)
    offset = 8 * list(words).index(7 * 11 * 13)
    testing.assert_offsets("TensorImpl", {"numel_": offset})
    assert "numel_" in message_of(testing.assert_offsets, "TensorImpl", {"numel_": offset + 8})


@pytest.mark.parametrize(
    ("installed", "reason"),
    [(None, "not installed"), ("2.99.0", "not supported"), ("2.14.0.dev20260101", "nightly")],
)
def test_pins_never_fall_back_on_the_newest_release(monkeypatch, installed, reason):
    monkeypatch.setattr(versions, "installed_version", lambda: installed)
    with pytest.raises(layout.UnsupportedRelease, match=reason):
        testing.assert_offsets("TensorImpl", {"vptr": 0})
