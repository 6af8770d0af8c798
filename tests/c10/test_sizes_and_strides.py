"""The binary check proves bytes and allocations. It cannot see inlined copies, so those are held
here to the order and byte counts of upstream's source."""

import struct

import pytest

import layout
from layout import CheckError, MemoryFault


def numbered(sim, rank):
    shape = sim.sizes_and_strides()
    shape.set_sizes(range(1, rank + 1))
    shape.set_strides(range(11, rank + 11))
    return shape


def libc_calls(sim, action):
    with sim.trace() as events:
        kept = action()  # noqa: F841
    return [(e.op, e.nbytes) for e in events if e.op not in ("write", "push", "pop")]


@pytest.mark.parametrize(
    ("old", "new", "calls"),
    [
        (3, 3, []),
        (7, 7, []),
        (4, 2, []),
        (2, 5, [("memset", 24), ("memset", 24)]),
        (3, 7, [("malloc", 112), ("memcpy", 24), ("memset", 32), ("memcpy", 24), ("memset", 32)]),
        (7, 9, [("realloc", 144), ("memmove", 56), ("memset", 16), ("memset", 16)]),
        (9, 6, [("memmove", 48), ("realloc", 96)]),
        (6, 5, [("memcpy", 40), ("memcpy", 40), ("free", 0)]),
    ],
)
def test_resize(sim, old, new, calls):
    shape = numbered(sim, old)
    assert libc_calls(sim, lambda: shape.resize(new)) == calls
    zeros = (0,) * (new - old)
    assert shape.sizes() == (*range(1, min(old, new) + 1), *zeros)
    assert shape.strides() == (*range(11, min(old, new) + 11), *zeros)
    assert (shape.size(), shape.is_inline()) == (new, new <= 5)


@pytest.mark.parametrize(
    ("target", "source", "copying", "moving"),
    [
        (2, 3, [("memcpy", 80)], [("memcpy", 80)]),
        (7, 3, [("free", 0), ("memcpy", 80)], [("free", 0), ("memcpy", 80)]),
        (2, 6, [("malloc", 96), ("memcpy", 96)], []),
        (7, 6, [("realloc", 96), ("memcpy", 96)], [("free", 0)]),
    ],
)
def test_assignment(sim, target, source, copying, moving):
    a, b, other = numbered(sim, target), numbered(sim, target), numbered(sim, source)
    assert libc_calls(sim, lambda: a.copy_from(other)) == copying
    assert a == other
    assert libc_calls(sim, lambda: b.move_from(other)) == moving
    assert (b == a, other.size()) == (True, 0)
    assert libc_calls(sim, lambda: (a.copy_from(a), a.move_from(a))) == []


def test_five_slots_come_back_from_the_heap_and_equality_compares_them(sim):
    shape = numbered(sim, 7)
    shape.resize(2)
    assert struct.unpack("<11q", bytes(shape)) == (2, 1, 2, 3, 4, 5, 11, 12, 13, 14, 15)
    assert shape != numbered(sim, 2)
    assert shape != "a shape"


def test_a_failed_realloc_loses_the_block():
    sim = layout.Simulator("2.13")
    shape = numbered(sim, 7)
    sim.heap.fail_nth(1)
    with pytest.raises(CheckError, match="rank 9"):
        shape.resize(9)
    assert (shape.raw.size_, bool(shape.raw.outOfLineStorage_)) == (7, False)
    with pytest.raises(MemoryFault, match="null pointer"):
        shape.sizes()
    with pytest.raises(MemoryFault, match=r"leak: 1 block never freed\n.*112 bytes"):
        sim.close()


def test_the_bytes_are_the_only_state(sim):
    shape = numbered(sim, 3)
    shape.raw.inlineStorage_[1] = 99
    shape.raw.size_ = 2
    assert (shape.sizes(), shape.stride_at(1)) == ((1, 99), 12)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda s: s.resize(65_537), layout.LayoutError, "65,536"),
        (lambda s: s.resize(-1), ValueError, "negative"),
        (lambda s: s.set_sizes(iter(int, 1)), layout.LayoutError, "65,536"),
        (lambda s: s.set_sizes([1, 2**63]), OverflowError, "64-bit"),
        (lambda s: s.set_sizes([10**100]), OverflowError, "333-bit number"),
        (lambda s: s.set_sizes("12"), TypeError, "sequence of integers"),
        (lambda s: s.set_sizes([1.5]), TypeError, "integer"),
        (lambda s: s.set_strides([1]), CheckError, "1 strides were given for rank 3"),
        (lambda s: s.size_at(3), IndexError, "dimension 3 does not exist at rank 3"),
        (lambda s: s.set_stride_at(-1, 0), IndexError, "dimension -1"),
        (lambda s: s.copy_from([1]), TypeError, "expected a SizesAndStrides"),
    ],
)
def test_a_bad_argument_changes_nothing(sim, action, error, message):
    shape = numbered(sim, 3)
    before = bytes(shape)
    with pytest.raises(error, match=message):
        action(shape)
    assert bytes(shape) == before


def test_reading_a_size_touches_only_that_size(sim):
    shape = numbered(sim, 6)
    block = sim.heap.realloc(shape.raw.outOfLineStorage_, 8)
    shape.raw.outOfLineStorage_ = sim.release.ffi.cast("int64_t *", block)
    assert shape.size_at(0) == 1


def test_the_highest_rank_works(sim):
    shape = numbered(sim, 65_536)
    assert (shape.size_at(65_535), shape.stride_at(65_535)) == (65_536, 65_546)


def test_equality_arrives_in_2_8():
    with layout.Simulator("2.7") as sim, pytest.raises(layout.UnsupportedRelease, match="=="):
        assert numbered(sim, 1) == numbered(sim, 1)
