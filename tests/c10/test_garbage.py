"""Whatever is written through `.raw`, every public method returns or raises a clear error."""

import contextlib
import functools
import inspect
import random
import re
import struct

import pytest

import layout

ARGUMENTS = {
    **dict.fromkeys(("copy_from", "move_from", "is_same", "min", "sym_lt", "__mul__"), "itself"),
    **dict.fromkeys(("resize", "resize_", "set_nbytes", "set_storage_offset"), (9,)),
    **dict.fromkeys(("set_sizes", "set_sizes_contiguous", "expand"), ([2] * 6,)),
    **dict.fromkeys(("empty_tensor_restride", "is_strides_like"), ("contiguous",)),
    **dict.fromkeys(("transpose", "select", "set_size", "set_stride"), (0, 0)),
    **dict.fromkeys(("reshape", "view", "fill_"), (-1,)),
    **dict.fromkeys(("permute", "repeat", "broadcast_to"), (1, 0)),
    "set_sizes_and_strides": ([2, 3], [1, 2]),
    "__str__": (),
    "__repr__": (),
}
MAY_REFUSE = ("to_torch", "tensor_split", "__index__", "__len__", "__iter__", "__int__")
"""Methods that may raise Python's own errors on a healthy tensor too."""


@functools.cache
def calls(kind):
    """Every method that takes no arguments, and those for which there are valid ones above."""
    found = {name: arguments for name, arguments in ARGUMENTS.items() if hasattr(kind, name)}
    if hasattr(kind, "refuse_arithmetic"):
        del found["__mul__"]
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        needed = [p for p in inspect.signature(method).parameters.values() if p.default is p.empty]
        if len(needed) == 1 and hasattr(method, "is_public") and name not in MAY_REFUSE:
            found.setdefault(name, ())
    return sorted(found.items())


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
            name, arguments = rng.choice(calls(type(handle)))
            try:
                getattr(handle, name)(*([handle] if arguments == "itself" else arguments))
                returned += 1
            except layout.LayoutError:
                pass
            except (IndexError, OverflowError) as error:
                assert re.match("dimension 0 does not exist|.* does not fit in", str(error))  # noqa: PT017
        with contextlib.suppress(layout.LayoutError):
            sim.close()
        assert repr(sim).startswith("<closed")
    assert returned > 1000
