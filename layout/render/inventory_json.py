"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from layout.decode.columns import UNKNOWN, Column
from layout.render.inventory import notes
from layout.render.json_report import json_report
from layout.scanning.growth import Growth
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.scanned import DATA, HELD_AS, ROLES, SHARED_FIELDS

_BATCH = 4096
_BOOLS = {False: "false", True: "true"}

_dumps = json.JSONEncoder(default=str).encode


def json_pieces(inventory: Inventory, growth: Growth | None = None) -> Iterator[str]:
    """One document, in which each tensor, storage and total has a line."""
    contents = inventory.contents
    head = {
        "storage_bytes": inventory.storage_bytes,
        "resident_bytes": contents.resident_bytes,
        "rejected": contents.rejected,
        "missing_bytes": contents.source.target.missing_bytes,
        "searched_types": contents.types,
        "notes": notes(inventory),
        "graph_nodes": contents.graph_nodes,
        **({"since": growth.to_dict()} if growth else {}),
    }
    yield json_report(contents.source.release, head).removesuffix("\n}")
    yield ',\n  "totals": {'
    for name in GROUPINGS:
        totals = ",".join(f"\n      {_dumps(total._asdict())}" for total in inventory.totals(name))
        yield f'\n    "{name}": [{totals}\n    ]{"" if name == GROUPINGS[-1] else ","}'
    yield "\n  }"
    yield from _list("storages", _storage_lines(inventory))
    yield from _list("tensors", _tensor_lines(inventory))
    yield "\n}\n"


def _list(key: str, lines: Iterator[str]) -> Iterator[str]:
    yield f',\n  "{key}": ['
    separator = "\n    "
    while batch := list(islice(lines, _BATCH)):
        yield separator + ",\n    ".join(batch)
        separator = ",\n    "
    yield "\n  ]"


def _tensor_lines(inventory: Inventory) -> Iterator[str]:
    """Write each ScannedTensor as a line of JSON. `json.dumps` would take longer than the scan."""
    rows, contents = inventory.rows, inventory.contents
    shared = [
        _dumps({name: getattr(template, name) for name in SHARED_FIELDS})[1:-1]
        for template in contents.templates
    ]
    problems = {address: _dumps(each) for address, each in contents.problems.items()}
    names = ("address", "template", "storage_offset", "storage", "has_python_object")
    columns = (*(rows[name] for name in names), inventory.pins, inventory.roles)
    for address, template, offset, storage, has_object, pins, role in _by_row(columns):
        yield (
            f'{{"address": {address}, {shared[template]}, "storage_offset": {_number(offset)}, '
            f'"storage": {storage or "null"}, "pins_storage": {_BOOLS[pins]}, '
            f'"problems": {problems.get(address, "[]")}, '
            f'"has_python_object": {_BOOLS[has_object]}, "role": "{ROLES[role]}"}}'
        )


def _storage_lines(inventory: Inventory) -> Iterator[str]:
    """Write each ScannedStorage as a line of JSON."""
    rows, members = inventory.rows, inventory.rows["address"][inventory.members]
    devices = [_dumps(name or None) for name in inventory.contents.devices]
    names = ("storage", "storage_device", "storage_nbytes", "data_ptr")
    columns = [rows[name][inventory.owners] for name in names]
    columns += (inventory.starts, inventory.starts + inventory.counts)
    columns += (inventory.held_as, inventory.data)
    for address, device, nbytes, data_ptr, start, end, held_as, data in _by_row(columns):
        yield (
            f'{{"address": {address}, "device": {devices[device]}, "nbytes": {_number(nbytes)}, '
            f'"data_ptr": {data_ptr}, "tensors": {members[start:end].tolist()}, '
            f'"held_as": "{HELD_AS[held_as]}", "data": "{DATA[data]}"}}'
        )


def _by_row(columns: Sequence[Column]) -> Iterator[tuple[Any, ...]]:
    """The rows of some columns, as Python's own numbers."""
    for start in range(0, len(columns[0]), _BATCH):
        yield from zip(*(each[start : start + _BATCH].tolist() for each in columns), strict=True)


def _number(value: int) -> int | str:
    return '"unknown"' if value == UNKNOWN else value
