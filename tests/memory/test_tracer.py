import random
import sys

import pytest

import layout
from layout.memory.events import LIBC_CALLS
from layout.memory.shadows import MAX_SHADOWED


def writes(events):
    return [(e.field, e.before, e.after) for e in events if e.op == "write"]


def rebuilt(trace):
    memory = {block: bytearray(data) for block, data in trace.initial.items()}
    for event in trace:
        if event.op in ("malloc", "realloc", "push"):
            memory[event.block] = bytearray(event.nbytes)
        if event.op in ("realloc", "free", "pop"):
            del memory[event.source or event.block]
        if event.contents:
            memory[event.block][event.offset : event.offset + len(event.contents)] = event.contents
    return memory


@pytest.mark.parametrize("release", ["1.13", "2.13"])
def test_a_trace_rebuilds_every_block_after_every_call(release):
    rng = random.Random(5)
    with layout.Simulator(release) as sim:
        shape, kept = sim.sizes_and_strides(), [sim.tensor([[1, 2], [3, 4]])]
        n = sim.symbol("n", 3)
        actions = [
            lambda: shape.set_sizes(range(rng.randrange(9))),
            lambda: kept.append(shape.copy()),
            lambda: kept.append(kept[0].transpose(0, 1).contiguous()),
            lambda: kept.append(n * rng.randrange(2, 9)),
            lambda: sim.empty((2,)).set_sizes_and_strides([n] * 6, [1] * 6),
            lambda: kept[0].numpy().fill(rng.randrange(999)),
            lambda: len(kept) > 1 and kept.pop(),
        ]
        with sim.trace() as trace:
            for action in actions + rng.choices(actions, k=12):
                action()
                sim.heap.fail_nth(None)  # Any public call publishes what came before it.
                assert rebuilt(trace) == {b: bytes(b.buffer()) for b in sim.heap.blocks}


def test_a_spill_is_its_libc_calls_then_the_pointer_then_the_rank(sim):
    s = sim.sizes_and_strides()
    s.set_sizes([2, 3, 4])
    with sim.trace() as events:
        s.resize(7)
        line = sys._getframe().f_lineno - 1
    assert [(e.op, e.nbytes) for e in events if e.op in LIBC_CALLS] == [
        ("malloc", 112),
        ("memcpy", 24),
        ("memset", 32),
        ("memcpy", 24),
        ("memset", 32),
    ]
    assert writes(events[5:]) == [
        ("outOfLineStorage_", 2, events[0].block.address),
        ("size_", 3, 7),
    ]
    assert [e.method for e in events[-2:]] == [
        "SizesAndStrides._inline_to_heap",
        "SizesAndStrides.resize",
    ]
    assert {(e.file, e.line) for e in events} == {(__file__, line)}
    copy = events[3]
    assert (copy.source.address + copy.source_offset, copy.offset) == (s.address + 48, 56)
    assert repr(events[0]) == "<malloc 112, #2 sizes and strides[]>"
    assert repr(events[-1]) == "<write #1 SizesAndStrides size_: 3 -> 7>"


def test_a_pointer_that_becomes_null_is_still_named_as_the_pointer(sim):
    s = sim.sizes_and_strides()
    s.resize(6)
    with sim.trace() as events:
        s.move()
    assert ("outOfLineStorage_", 0) in [(e.field, e.after) for e in events if e.block is s.block]


def test_direct_writes_have_no_method(sim):
    t, f = sim.empty((4,), "uint8"), sim.sym_float(1.5)
    with sim.trace() as events:
        t.raw.is_contiguous_ = False
        f.raw.data_ = 2.5
        t.numpy()[1:3] = 7
    assert writes(events) == [
        ("is_contiguous_", 1, 0),
        ("data_", 1.5, 2.5),
        ("[1:3]", b"\xcd\xcd", b"\7\7"),
    ]
    assert {e.method for e in events} == {""}


def test_a_write_to_padding_shows(sim):
    flag = sim.sym_bool(True)
    with sim.trace() as events:
        sim.heap.write(flag.address + 2, b"\1")
    assert writes(events) == [("(padding)", b"\xcd", b"\1")]


def test_the_fast_path_leaves_a_call_with_no_events(sim):
    t = sim.empty((2,))
    with sim.trace() as events:
        t.sizes()
        t.set_custom_sizes_strides(2)
        t.sizes()
    first, _, last = events.calls
    assert first.start == first.stop
    assert [(e.op, e.field) for e in events[last.start :]] == [("virtual", "sizes_custom")]


def test_collected_destructors_are_marked(sim):
    with sim.trace() as events:
        sim.storage(8)
        sim.sym_int(1)
    frees = [e for e in events if e.op == "free"]
    assert [(e.block.kind, e.collected) for e in frees] == [("data", True), ("StorageImpl", True)]
    assert not events[0].collected


def test_a_failed_allocation_has_no_block_and_the_call_has_the_error(sim):
    s = sim.sizes_and_strides()
    sim.heap.fail_nth(1)
    with sim.trace() as events:
        try:
            s.resize(9)
        except layout.CheckError:
            s.size()  # An error that is being handled is not this call's.
    assert repr(events) == "[<malloc 144, failed>]"
    assert [call.error.partition(":")[0] for call in events.calls] == ["CheckError", ""]


def test_traces_nest_and_end(sim):
    with sim.trace() as outer:
        first = sim.heap.malloc(8)
        with sim.trace() as inner:
            sim.heap.free(first)
        second = sim.heap.malloc(16)
    sim.heap.free(second)
    assert [e.op for e in outer] == ["malloc", "free", "malloc"]
    assert [e.op for e in inner] == ["free"]
    assert [block.address for block in inner.initial] == [first]


def test_large_blocks_are_traced_without_their_contents(sim):
    with sim.trace() as events:
        big = sim.heap.malloc(MAX_SHADOWED + 1)
        sim.heap.memset(big, 0, 8)
        sim.heap.free(big)
    assert [(e.op, e.contents) for e in events] == [
        ("malloc", None),
        ("memset", None),
        ("free", None),
    ]


def test_closing_inside_a_trace_records_the_destructors():
    sim = layout.Simulator("2.13")
    kept = sim.storage(8)
    with sim.trace() as events:
        sim.close()
    assert [e.block.kind for e in events if e.op == "free"] == ["data", "StorageImpl"]
    assert "destroyed" in repr(kept)


def test_nodes_keep_their_expressions_even_temporary_ones(sim):
    n = sim.symbol("n", 3)
    with sim.trace() as events:
        n * 2
    assert sorted(events.labels.values()) == ["2", "2*n", "n"]


def test_a_profiler_changes_nothing_and_is_left_in_place(sim):
    def steps():
        with sim.trace() as events:
            sim.empty([1] * 7).transpose(0, 6).destroy()
            sim.heap.fail_nth(None)
        return [(e.op, e.field, e.stack) for e in events]

    plain, seen = steps(), []

    def profiler(frame, event, arg):
        seen.append(sys.getprofile())

    sys.setprofile(profiler)
    try:
        profiled = steps()
    finally:
        sys.setprofile(None)
    assert profiled == plain
    assert set(seen) == {profiler}
