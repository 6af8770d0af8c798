"""Whatever is written through `.raw`, every public method returns or raises a clear error."""

import contextlib
import inspect
import random
import struct

import pytest

import layout

CLEAR = (layout.LayoutError, ValueError, TypeError, IndexError, ArithmeticError)


def objects(sim):
    x = sim.symbol("x", 4)
    shape = sim.sizes_and_strides()
    shape.resize(7)
    tensors = [sim.empty((2, 3)), sim.empty([1] * 6), sim.empty([x, 1, 1, 2, 1, 1])]
    return [x, shape, x * 0.5, sim.sym_int(3), sim.storage(8), sim.storage(8).weak(), *tensors]


def spoil(sim, rng):
    blocks = [block for block in sim.heap.blocks if block.nbytes >= 8]
    block, target = rng.choice(blocks), rng.choice(blocks).address
    pointers = (target, target + 8, target | 0b101 << 61, target | 1 << 63)
    word = rng.choice((0, 1, 6, 2**31, 2**60, 2**63, 2**64 - 1, rng.getrandbits(64), *pointers))
    sim.heap.write(block.address + 8 * rng.randrange(block.nbytes // 8), struct.pack("<Q", word))


@pytest.mark.parametrize("release", ["1.13", "2.1", "2.13", "2.16"])
def test_garbage(release):
    rng, returned = random.Random(release), 0
    for _ in range(40):
        sim = layout.Simulator(release, max_bytes=1 << 20)
        handles = objects(sim)
        for _ in range(12):
            spoil(sim, rng)
        for handle in rng.choices(handles, k=80):
            names = [name for name in dir(type(handle)) if name[0] != "_" and name != "to_torch"]
            name = rng.choice([*names, "__str__", "__repr__"])
            with contextlib.suppress(*CLEAR):
                if callable(method := getattr(handle, name)):
                    count = sum(
                        p.default is p.empty for p in inspect.signature(method).parameters.values()
                    )
                    method(*rng.choices([0, 1, 7, [1, 2], [2] * 6, handle, *handles[:2]], k=count))
                returned += 1
        with contextlib.suppress(layout.LayoutError):
            sim.close()
        assert repr(sim).startswith("<closed")
    assert returned > 1000
