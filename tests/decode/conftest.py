import pytest

import layout


@pytest.fixture(params=layout.releases(), ids=str)
def each_sim(request):
    """A simulator of each release in turn."""
    with layout.Simulator(request.param) as simulator:
        yield simulator


@pytest.fixture
def scribble(request):
    """Write a field, by its path, in the struct at an address. The test's end undoes it."""
    if "each_sim" in request.fixturenames:
        sim = request.getfixturevalue("each_sim")
    else:
        sim = request.getfixturevalue("sim")
    saved = []

    def write(target, path, value, struct=None):
        table = sim.release.struct(struct or target.STRUCT)
        address = target if struct else target.address
        memory = sim.release.ffi.buffer(sim.release.ffi.cast("char *", address), table.size)
        field = table[path] if isinstance(path, str) else path
        saved.append((target, memory, field, field.read(memory)))
        field.write(memory, value)

    yield write
    for _, memory, field, value in reversed(saved):
        field.write(memory, value)
