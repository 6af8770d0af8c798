"""The rows of `scan --json` are exactly what `json.dumps` would write."""

import json

import pytest

import layout
from layout.render import inventory_json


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
