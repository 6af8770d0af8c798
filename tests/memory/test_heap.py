import gc
import random
from types import SimpleNamespace

import pytest

import layout
from layout import MemoryFault
from layout.memory import heap as checked


@pytest.fixture
def heap():
    return layout.Simulator("2.13", max_bytes=64 << 20).heap


def test_fresh_bytes_are_poisoned_and_the_calls_do_what_libc_does(heap):
    a = heap.malloc(8)
    assert heap.read(a, 8) == b"\xcd" * 8
    heap.write(a, b"abcdefgh")
    heap.memmove(a + 2, a, 4)
    heap.memset(a, 0x12A, 1)
    heap.memcpy(a + 7, a + 1, 1)
    assert heap.read(a, 8) == b"*babcdgb"


def test_realloc_always_moves_and_keeps_what_fits(heap):
    a = heap.realloc(None, 4)
    heap.write(a, b"abcd")
    b = heap.realloc(a, 6)
    assert heap.read(b, 6) == b"abcd\xcd\xcd"
    assert heap.read(heap.realloc(b, 2), 2) == b"ab"
    with pytest.raises(MemoryFault, match="use after free"):
        heap.read(a, 1)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda heap, a: heap.memset(a, 0, 17), "overrun: memset writes 17 bytes.* 1 past the end"),
        (lambda heap, a: heap.memset(a + 16, 0, 1), "overrun"),
        (lambda heap, a: heap.memmove(heap.malloc(32), a, 32), "overrun: memmove reads"),
        (lambda heap, a: heap.memcpy(a, a + 4, 5), "overlaps"),
        (lambda heap, a: heap.memcpy(a + 4, a, 5), "overlaps"),
        (
            lambda heap, a: (heap.free(a), heap.memset(a, 0, 1)),
            "use after free.*freed by Heap.free",
        ),
        (lambda heap, a: (heap.free(a), heap.free(a)), "double free"),
        (lambda heap, a: (heap.free(a), heap.realloc(a, 1)), "double free: realloc"),
        (lambda heap, a: heap.free(a + 8), "malloc did not return"),
    ],
)
def test_a_fault_names_the_address_the_block_and_who_allocated_it(heap, misuse, message):
    a = heap.malloc(16)
    with pytest.raises(MemoryFault, match=message) as fault:
        misuse(heap, a)
    assert a <= fault.value.address <= a + 16
    assert f"16 bytes at {a:#x}), allocated by Heap.malloc at {__file__}:" in str(fault.value)


def test_adjacent_ranges_do_not_overlap(heap):
    a = heap.malloc(8)
    heap.write(a, b"abcdefgh")
    heap.memcpy(a + 4, a, 4)
    assert heap.read(a, 8) == b"abcdabcd"


@pytest.mark.parametrize(("address", "where"), [(0, "a null pointer"), (64, "in no block")])
def test_a_wild_pointer_is_a_fault(heap, address, where):
    with pytest.raises(MemoryFault, match=where):
        heap.read(address, 1)


def test_only_malloc_blocks_can_be_freed(sim):
    shape = sim.sizes_and_strides()
    sim.heap.free(0)
    for pointer, where in ((shape.raw, "stack block"), (64, "no block")):
        with pytest.raises(MemoryFault, match=where):
            sim.heap.free(pointer)


def test_the_nth_allocation_fails_once_and_a_failed_realloc_keeps_the_block(heap):
    heap.fail_nth(2)
    a = heap.malloc(1)
    assert heap.realloc(a, 2) == 0
    assert heap.read(a, 1) == b"\xcd"
    assert heap.malloc(1)
    heap.fail_nth(1)
    heap.fail_nth(None)
    assert heap.malloc(1)
    assert heap.allocations == 4
    with pytest.raises(ValueError, match="count from 1"):
        heap.fail_nth(0)


@pytest.mark.parametrize("nbytes", [0, 1, 4097, 70_000, (1 << 20) + 1, 9 << 20])
def test_blocks_of_every_size_are_bounded_exactly(heap, nbytes):
    a = heap.malloc(nbytes)
    heap.memset(a, 1, nbytes)
    with pytest.raises(MemoryFault, match="overrun"):
        heap.memset(a + nbytes, 1, 1)
    heap.free(a)
    with pytest.raises(MemoryFault):
        heap.memset(a, 1, 1)
    assert heap.blocks == ()


def test_every_byte_is_found_in_its_own_block():
    rng, heap = random.Random(0), checked.CheckedHeap()
    sizes = [2**bits + step for bits in range(5, 21) for step in (-17, -16, -15, 0)] * 3
    for nbytes, address in [(n, heap.malloc(n, "bytes")) for n in rng.sample(sizes, len(sizes))]:
        for offset in (0, rng.randrange(nbytes), nbytes - 1, nbytes + 15):
            assert heap.find(address + offset).address == address
        assert heap.find(address - 1) is not heap.find(address)


def test_too_much_data_is_refused_before_it_is_allocated(heap):
    with pytest.raises(layout.LayoutError, match="67,108,864"):
        heap.malloc(2**62)
    assert heap.blocks == ()


def test_the_quarantine_is_bounded(monkeypatch):
    monkeypatch.setattr(checked, "QUARANTINE_BLOCKS", 3)
    heap = checked.CheckedHeap()
    blocks = [heap.malloc(8, "bytes") for _ in range(5)]
    for address in blocks:
        heap.free(address)
    assert [heap.find(address) is not None for address in blocks] == [False] * 2 + [True] * 3


def test_a_dropped_simulator_gives_its_memory_back(monkeypatch):
    freed, real = [], checked.libc
    calls = {name: getattr(real, name) for name in ("malloc", "memset")}
    spy = SimpleNamespace(**calls, free=lambda at: (freed.append(at), real.free(at)))
    monkeypatch.setattr(checked, "libc", spy)
    address = layout.Simulator("2.13").heap.malloc(12345)
    gc.collect()
    assert address in freed


def test_closing_reports_leaks_and_frees_them():
    sim = layout.Simulator("2.13")
    for _ in range(12):
        sim.heap.malloc(3)
    with pytest.raises(MemoryFault, match=r"leak: 12 blocks(?s:.*)test_heap.py(?s:.*)\.\.\.$"):
        sim.close()
    sim.close()
    assert sim.heap.blocks == ()
    with pytest.raises(MemoryFault, match="closed"):
        sim.heap.malloc(1)


def test_a_leak_does_not_hide_the_error_in_flight():
    sim = layout.Simulator("2.13")
    sim.heap.malloc(3)
    with pytest.raises(ZeroDivisionError), sim:
        1 / 0  # noqa: B018
    assert repr(sim) == "<closed Simulator of torch 2.13>"
