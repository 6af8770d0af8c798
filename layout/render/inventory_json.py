"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text.

`json.dumps` would take longer over the rows than the scan itself. So it formats only one example
of each sort of row, and each row's own numbers are put into that text.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from layout.decode.columns import UNKNOWN, Column
from layout.render.inventory import notes
from layout.render.json_report import json_report
from layout.scanning.growth import Summary
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.rows import DATA, HELD_AS, ROLES

_BATCH = 4096
_BLANK = "\0"
"""Stands in an example for a value that each row has for itself."""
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
        text = rows(slice(start, start + _BATCH))
        yield text if start else text.removeprefix(",")
    yield "\n  ]"


def _tensors(inventory: Inventory) -> Callable[[slice], str]:
    rows = inventory.rows
    sorts = rows["template"] * np.int64(len(ROLES)) + inventory.roles
    sorts = 4 * sorts + 2 * rows["has_python_object"] + inventory.pins
    troubled = rows["address"].searchsorted(np.array([*inventory.contents.problems], np.uint64))
    sorts[troubled] = ~troubled  # Each is a sort of its own.
    _, examples, sort = np.unique(sorts, return_index=True, return_inverse=True)
    own = dict.fromkeys(("address", "storage_offset", "storage"), _BLANK)
    between = _between([tensor._asdict() | own for tensor in inventory.tensors(examples)])

    def batch(which: slice) -> str:
        storages = rows["storage"][which]
        cells = np.empty((len(storages), 7), object)
        cells[:, 0::2], cells[:, 1] = between[sort[which]], _addresses(rows["address"][which])
        cells[:, 3], cells[:, 5] = _numbers(rows["storage_offset"][which]), _addresses(storages)
        cells[storages == 0, 5] = "null"
        return "".join(cells.ravel().tolist())

    return batch


def _storages(inventory: Inventory) -> Callable[[slice], str]:
    rows = inventory.rows
    sorts = rows["storage_device"][inventory.owners] * np.int64(len(HELD_AS)) + inventory.held_as
    sorts = sorts * len(DATA) + inventory.data
    _, examples, sort = np.unique(sorts, return_index=True, return_inverse=True)
    own = {"address": _BLANK, "nbytes": _BLANK, "data_ptr": _BLANK, "tensors": [_BLANK]}
    between = _between([storage._asdict() | own for storage in inventory.storages(examples)])

    def batch(which: slice) -> str:
        owners, starts = inventory.owners[which], inventory.starts[which]
        cells = np.empty((len(owners), 9), object)
        cells[:, 0::2] = between[sort[which]]
        cells[:, 3] = _numbers(rows["storage_nbytes"][owners])
        for place, name in ((1, "storage"), (5, "data_ptr"), (7, "address")):
            cells[:, place] = _addresses(rows[name][owners])
        counts = inventory.counts[which]
        for i in np.flatnonzero(counts > 1).tolist():
            members = inventory.members[starts[i] : starts[i] + counts[i]]
            cells[i, 7] = ", ".join(map(str, rows["address"][members].tolist()))
        return "".join(cells.ravel().tolist())

    return batch


def _between(examples: list[dict[str, Any]]) -> Column:
    """For each row, the pieces of its text that lie around the blanks."""
    return np.array([f",\n    {_dumps(row)}".split(_dumps(_BLANK)) for row in examples], object)


def _addresses(column: Column) -> Column:
    return np.fromiter(map(repr, column.tolist()), object, len(column))


def _numbers(column: Column) -> Column:
    """Offsets and sizes repeat, so each is spelled once."""
    values, places = np.unique(column, return_inverse=True)
    texts = ['"unknown"' if value == UNKNOWN else repr(value) for value in values.tolist()]
    return np.array(texts, object)[places]
