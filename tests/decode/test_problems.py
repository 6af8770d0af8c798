"""Each invariant, broken on purpose. The decoder reports it, and never raises."""

import random

import pytest

import layout
from layout.decode.objects import decode
from layout.decode.snapshot import Symbolic
from layout.decode.source import Source
from layout.rules import words
from layout.rules.contiguity import FLAGS

WILD = 0xDEAD0000


def problems(obj):
    return "\n".join(layout.inspect(obj).problems)


def address_of(obj, kind):
    return next(region.address for region in layout.inspect(obj).regions if region.kind == kind)


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("numel_", 7, "stale numel: numel_ is 7, but the sizes give 6"),
        ("storage_offset_", 1, "outruns its storage: it needs 28 bytes, of 24"),
        ("storage_offset_", -1, "reaches element -1, before the start"),
        ("data_type_", 999, "data_type_ is not the number of a dtype"),
        ("key_set_", 1 << 63, "bits that name no key: 0x8000000000000000"),
        ("sizes_strides_policy_", 3, "sizes_strides_policy_ is 3, but the other bits give 0"),
        ("custom_device_", 1, "device_policy_ is 0, but the other bits give 1"),
        ("python_custom_layout_", 1, "layout_policy_ is 0, but the other bits give 1"),
        ("has_symbolic_sizes_strides_", 1, "marked as symbolic, but has no symbolic shape"),
        ("device_opt_._M_engaged", 2, "device_opt_._M_engaged is a bool, but holds 0x02"),
        ("device_opt_._M_payload.type_", 99, "is not a device: type 99"),
        ("device_opt_._M_payload.index_", -2, "is not a device: type 0, index -2"),
        ("vptr", WILD, "TensorImpl.vptr is 0xdead0000, which is not a vtable"),
        ("vptr", 0, "TensorImpl.vptr is 0x0, which is not a vtable"),
        ("combined_refcount_", 1 << 32, "the TensorImpl has no strong reference"),
        ("storage_", 0, "has elements, but no storage"),
        ("storage_", WILD, "storage_ points at 0xdead0000, which is unreadable"),
        ("extra_meta_", WILD, "extra_meta_ points at 0xdead0000, which is unreadable"),
        ("version_counter_", 2**64 - 1, "version_counter_ points at 0xffffffffffffffff"),
        ("sizes_and_strides_.size_", 2**60, f"a rank of {2**60} is not believable"),
        ("sizes_and_strides_.size_", 6, "should point at 96 bytes, but 0x2 is unreadable"),
    ],
)
def test_a_broken_tensor_field(sim, scribble, path, value, expected):
    tensor = sim.empty((2, 3))
    scribble(tensor, path, value)
    assert expected in problems(tensor)
    assert "PROBLEM" in str(layout.inspect(tensor))


@pytest.mark.parametrize("flag", FLAGS)
def test_each_stale_contiguity_flag(each_sim, flag):
    tensor = each_sim.empty((2, 3, 4, 5), memory_format="channels_last")
    was = getattr(tensor.raw, flag)
    setattr(tensor.raw, flag, not was)
    assert problems(tensor) == (
        f"stale flag: {flag} is {not was:d}, but the sizes and strides give {was:d}"
    )


def test_sizes_written_through_raw(sim):
    tensor = sim.empty((2, 3))
    slots = tensor.raw.sizes_and_strides_.inlineStorage_
    slots[0] = -2
    assert "a size is negative: -2" in problems(tensor)
    slots[0] = slots[1] = 2**40
    assert "the product of the sizes overflows" in problems(tensor)


def test_a_cycle_ends(sim, scribble):
    tensor = sim.empty((2, 3))
    for path in ("storage_", "extra_meta_", "version_counter_"):
        scribble(tensor, path, tensor.address)
    assert "StorageImpl.vptr is the vtable of a c10::TensorImpl" in problems(tensor)
    assert "VersionCounter.vptr is the vtable of a c10::TensorImpl" in problems(tensor)


def test_a_storage_that_is_too_small_or_null(each_sim, scribble):
    tensor = each_sim.empty((2, 3))
    tensor.storage().resize_(0)
    assert problems(tensor).startswith("the shape outruns its storage: it needs 24 bytes, of 0. ")
    assert "FSDP" in problems(tensor)
    tensor.storage().set_nbytes(24)
    assert problems(tensor) == "the tensor has elements, but its storage's data pointer is null"
    scribble(tensor, "key_set_", tensor.key_set() | each_sim.release.dispatch_keys.of("Python"))
    assert problems(tensor) == ""


def test_the_size_flag_goes_stale_both_ways(sim):
    storage = sim.storage(16)
    storage.set_nbytes(sim.sym_int(-(2**63)))
    assert "is false, but size_bytes_ holds a pointer" in problems(storage)
    storage = sim.storage(sim.symbol("n"))
    storage.set_nbytes(sim.sym_int(16))
    assert "is true, but size_bytes_ holds an integer; nbytes() throws" in problems(storage)


def test_the_stale_flag_of_a_resized_fake_storage_is_a_note(sim):
    storage = sim.storage(16, device="meta")
    storage.set_nbytes(sim.symbol("n"))
    snap = layout.inspect(storage)
    assert snap.problems == ()
    assert snap.notes[0].startswith("stale flag")


def test_a_broken_storage_field(each_sim, scribble):
    tensor = each_sim.empty(0)
    scribble(tensor.storage(), "size_bytes_.data_", -5)
    scribble(tensor.storage(), "resizable_", 0x80)
    assert layout.inspect(tensor).storage.problems == (
        "StorageImpl.resizable_ is a bool, but holds 0x80",
        "the storage's size is negative: -5",
    )
    assert layout.inspect(tensor).problems == layout.inspect(tensor).storage.problems


def test_bad_sym_int_words(sim, scribble):
    number, storage, tag = sim.sym_int(), sim.storage(), sim.release.traits.pointer_tag
    for word, expected in [
        (-(2**63), "bad tag: 0x8000000000000000"),
        (words.pack(0, tag), "tagged as a pointer, but is null"),
        (words.pack(WILD, tag), "points at 0xdead0000, which is unreadable"),
        (words.pack(storage.address, tag), "SymNodeImpl.vptr is the vtable of a c10::StorageImpl"),
    ]:
        scribble(number, "data_", word)
        assert expected in problems(number)
        assert isinstance(layout.inspect(number).value, Symbolic)


def test_a_constant_node_that_is_cut_short(sim, scribble):
    constant, symbol = sim.sym_int(-(2**63)), sim.symbol("n")
    vptr = int.from_bytes(layout.inspect(constant).regions[1].data[:8], "little")
    node = address_of(symbol, "SymNodeImpl")
    scribble(node, "vptr", vptr, "SymNodeImpl")
    assert problems(symbol) == f"the constant node at {node:#x} is cut short"


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("sizes_.Size", 6, "sizes_ cannot hold the 6 elements it claims"),
        ("strides_.Size", 1, "there are 2 symbolic sizes but 1 strides"),
        ("sizes_.BeginX", 0, "should point at 16 bytes, but 0x0 is null"),
    ],
)
def test_a_broken_symbolic_shape(sim, scribble, path, value, expected):
    tensor = sim.empty((2, sim.symbol("n", hint=3)))
    scribble(address_of(tensor, "SymbolicShapeMeta"), path, value, "SymbolicShapeMeta")
    assert expected in problems(tensor)


def test_an_unreadable_root_is_the_one_error(sim):
    def nothing(address, size):
        raise layout.MemoryFault("no memory", address)

    with pytest.raises(layout.MemoryFault):
        decode(Source(sim.release, nothing), "TensorImpl", WILD)


def test_garbage_anywhere_decodes_prints_and_tabulates(each_sim):
    rng, ffi, n = random.Random(4), each_sim.release.ffi, each_sim.symbol("n", hint=3)
    tensors = [each_sim.empty(shape) for shape in ((2, 3), [2] * 7, (n, 2), [n, *[1] * 6])]
    regions = [(each, region) for each in tensors for region in layout.inspect(each).regions]
    pool = [0, 1, 6, 2**16, 2**60, 2**63, 2**64 - 1, *(region.address for _, region in regions)]
    reported = 0
    for round_ in range(30):
        tensor, region = rng.choice(regions)
        memory = ffi.buffer(ffi.cast("char *", region.address), len(region.data))
        for start in rng.choices(range(0, len(memory), 8), k=4):
            word = rng.choice([rng.choice(pool), rng.getrandbits(64)])
            memory[start : start + 8] = word.to_bytes(8, "little")
        try:
            snap, table = layout.inspect(tensor), layout.table([tensor])
        finally:
            memory[:] = region.data
        assert table["address"].tolist() == [snap.to_dict()["address"]]
        assert round_ % 10 or f"{snap.address:#x}" in str(snap)
        reported += bool(snap.problems)
    assert reported >= 15
