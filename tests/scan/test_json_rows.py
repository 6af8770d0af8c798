"""The rows of `scan --json` are exactly what `json.dumps` would write."""

import json
import random

import numpy as np
import pytest

import layout
from layout.render import inventory_json
from layout.render.stencils import Stencils

EDGES = [10**power + step for power in range(19) for step in (-1, 0, 1)]
NAMES = ["plain", 'a "size": 1, "at": 2', "ünï\\", '"at']


def test_stencils_write_numbers_of_every_length_and_sign():
    rng = random.Random(0)
    sizes = [*EDGES, -1, -2, -3, -10, -(2**63), 2**63 - 1] * 12
    ats = [rng.choice([0, 7, 8, 2**47 + rng.getrandbits(40), 2**63, 2**64 - 2]) for _ in sizes]
    sorts = [rng.randrange(-2, 2) for _ in sizes]
    rows = [
        {"name": NAMES[sort], "at": at or None, "size": "unknown" if size == -1 else size}
        for sort, at, size in zip(sorts, ats, sizes, strict=True)
    ]
    own = {'"at": ': np.array(ats, np.uint64), '"size": ': np.array(sizes, np.int64)}
    stencils = Stencils(np.array(sorts), own, lambda places: [rows[i] for i in places])
    text = "".join(stencils.text(slice(i, i + 100)) for i in range(0, len(rows), 100))
    assert text.split(",\n    ") == ["", *map(json.dumps, rows)]


def test_rows_that_are_alike_are_formatted_once():
    asked = []

    def rows_at(places):
        asked.extend(places)
        return [{"at": int(numbers[i])} for i in places]

    numbers = np.array([*range(100, 1000), *[-1] * 50])
    Stencils(np.zeros(len(numbers), int), {'"at": ': numbers}, rows_at)
    assert sorted(asked) == [0, 900]


@pytest.mark.parametrize("batch", [1, 3, 4096])
def test_every_line_is_its_row(process, dump, sim, cli, monkeypatch, batch):
    monkeypatch.setattr(inventory_json, "_BATCH", batch)
    bases = [sim.empty((size,)) for size in (2, 3, 24, 25, 26, 250, 251)]
    views = [base[start : start + 1] for base in bases[2::2] for start in (1, 2, 10, 11)]
    others = [sim.empty((0,)), sim.empty((sim.symbol("s0", hint=4),), device="meta")]
    addresses = [*map(process.add, [*bases, *views, *others])]
    process.field(addresses[0], "TensorImpl", "storage_offset_", -5)
    process.field(addresses[1], "TensorImpl", "storage_", 0)
    scan = layout.scan(core=dump())
    assert (len(scan.tensors), len(scan.storages)) == (21, 8)
    lines = cli("scan", "--core", dump(), "--json")[1].splitlines()
    assert [line.strip(" ,") for line in lines if '{"address"' in line] == [
        json.dumps(row._asdict(), default=str) for row in (*scan.storages, *scan.tensors)
    ]
