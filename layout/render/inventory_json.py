"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text.

`json.dumps` would take longer over the rows than the scan itself. So it formats only a pattern for
each sort of row, and one `%` fills in the numbers of a whole batch.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from layout.decode.columns import UNKNOWN, Column
from layout.render.inventory import notes
from layout.render.json_report import json_report
from layout.scanning.growth import Summary
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.rows import DATA, HELD_AS, ROLES, ScannedStorage

_BATCH = 4096
_BLANK = "\0"
"""Stands in a pattern for a value that each row has for itself."""
_SEPARATOR = ",\n    "
_dumps = json.JSONEncoder(default=str).encode


def json_pieces(inventory: Inventory, growth: Summary | None = None) -> Iterator[str]:
    """One document, in which each tensor, storage and total has a line."""
    contents = inventory.contents
    head = {
        "storage_bytes": inventory.storage_bytes,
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
    yield from _list("storages", _storages(inventory), inventory.storage_count)
    yield from _list("tensors", _tensors(inventory), len(inventory.rows))
    yield "\n}\n"


def _list(key: str, rows: Callable[[slice], str], count: int) -> Iterator[str]:
    yield f',\n  "{key}": ['
    for start in range(0, count, _BATCH):
        yield _SEPARATOR if start else _SEPARATOR[1:]
        yield rows(slice(start, start + _BATCH))
    yield "\n  ]"


def _tensors(inventory: Inventory) -> Callable[[slice], str]:
    problems = inventory.contents.problems

    @cache
    def pattern(template: int, pins: bool, has_object: bool, role: int) -> str:
        row = inventory.contents.templates[template]._asdict()
        row |= dict.fromkeys(("address", "storage_offset", "storage", "problems"), _BLANK)
        return _pattern(row, pins_storage=pins, has_python_object=has_object, role=ROLES[role])

    def batch(which: slice) -> str:
        rows = inventory.rows[which]
        values = np.empty((len(rows), 4), object)
        values[:, 0], values[:, 1] = rows["address"], _numbers(rows["storage_offset"])
        values[:, 2], values[:, 3] = rows["storage"], "[]"
        values[rows["storage"] == 0, 2] = "null"
        if problems:
            values[:, 3] = [_dumps(problems[at]) if at in problems else "[]" for at in values[:, 0]]
        sorts = rows["template"], inventory.pins[which], rows["has_python_object"]
        return _filled(pattern, (*sorts, inventory.roles[which]), values.ravel())

    return batch


def _storages(inventory: Inventory) -> Callable[[slice], str]:
    rows = inventory.rows

    @cache
    def pattern(device: int, count: int, held_as: int, data: int) -> str:
        row = dict.fromkeys(ScannedStorage._fields, _BLANK)
        name, tensors = inventory.contents.devices[device] or None, [_BLANK] * count
        return _pattern(
            row, device=name, tensors=tensors, held_as=HELD_AS[held_as], data=DATA[data]
        )

    def batch(which: slice) -> str:
        owners, counts = inventory.owners[which], inventory.counts[which]
        # Each storage has three values of its own, and then the address of each of its tensors.
        places = np.cumsum(counts + 3) - counts - 3
        steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        members = inventory.members[np.repeat(inventory.starts[which], counts) + steps]
        values = np.empty(len(members) + 3 * len(owners), object)
        values[places], values[places + 2] = rows["storage"][owners], rows["data_ptr"][owners]
        values[places + 1] = _numbers(rows["storage_nbytes"][owners])
        values[np.repeat(places + 3, counts) + steps] = rows["address"][members]
        sorts = rows["storage_device"][owners], counts, inventory.held_as[which]
        return _filled(pattern, (*sorts, inventory.data[which]), values)

    return batch


def _pattern(row: dict[str, Any], **changes: Any) -> str:
    return _dumps(row | changes).replace("%", "%%").replace(_dumps(_BLANK), "%s")


def _filled(pattern: Callable[..., str], sorts: tuple[Column, ...], values: Column) -> str:
    patterns = map(pattern, *(column.tolist() for column in sorts))
    return _SEPARATOR.join(patterns) % tuple(values.tolist())


def _numbers(column: Column) -> Column:
    values = column.astype(object)
    values[column == UNKNOWN] = '"unknown"'
    return values
