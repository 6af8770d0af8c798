"""A tensor's Python object, laid out as each kind of CPython does it.

The tests of real targets confirm these layouts, when C10_TARGET_PYTHON names such a Python.
"""

import struct

import pytest

import layout

pytestmark = pytest.mark.parametrize("free_threaded", [False, True], ids=["GIL", "free-threaded"])

THREAD_ID = 0x7F12_3456_7740


def head(free_threaded, type_=0, local=1, shared=0):
    if free_threaded:
        return struct.pack("<Q4xIqQ", THREAD_ID, local, shared << 2 | 1, type_)
    return struct.pack("<2Q", local + shared, type_)


def give_object(process, tensor, object_head):
    """One other holder, in C++, has the tensor too."""
    address = process.allocate(object_head + struct.pack("<Q", tensor) + bytes(32))
    process.field(tensor, "TensorImpl", process.release.pyobj.path, address)
    process.field(tensor, "TensorImpl", process.release.strong_count.path, 1 << 32 | 2)


@pytest.mark.parametrize(
    ("local", "shared", "held_as"),
    [(1, 0, "c++"), (0, 1, "c++"), (2, -1, "c++"), (2, 0, "python"), (1, 1, "python")],
)
def test_who_holds_it(process, dump, sim, free_threaded, local, shared, held_as):
    give_object(process, process.add(sim.empty((2,))), head(free_threaded, 0, local, shared))
    assert [storage.held_as for storage in layout.scan(core=dump()).storages] == [held_as]


@pytest.mark.parametrize("hash_", [b"", b"\xff" * 8], ids=["to 3.13", "from 3.14"])
@pytest.mark.parametrize(("base", "role"), [("Parameter", "parameter"), ("Parameters", "other")])
def test_its_class(process, dump, sim, free_threaded, hash_, base, role):
    start, types = head(free_threaded), []
    for name in (None, base):  # The first name is unreadable.
        at = process.allocate(name.encode()) if name else 8
        types.append(process.allocate(start + struct.pack("<8xQ320x", at)))
    mro = process.allocate(start + struct.pack("<Q", 2) + hash_ + struct.pack("<2Q", *types))
    process.write(types[0] + len(start) + 328, [mro])
    give_object(process, process.add(sim.empty((2,))), head(free_threaded, types[0]))
    assert [tensor.role for tensor in layout.scan(core=dump()).tensors] == [role]
