"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text.

Rows are formatted here because `json.dumps` would take longer over them than the scan itself.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial

from layout.render.json_report import json_report
from layout.scanning.inventory import GROUPINGS, Inventory

_BATCH = 4096
_dumps = json.JSONEncoder(default=str).encode


def json_pieces(inventory: Inventory) -> Iterator[str]:
    """One document, in which each tensor, storage and total has a line."""
    census, target = inventory.census, inventory.census.source.target
    head = {
        "storage_bytes": inventory.storage_bytes,
        "rejected": census.rejected,
        "missing_bytes": target.missing_bytes,
        "searched_types": census.types,
        "notes": target.notes,
    }
    yield json_report(census.source.release, head).removesuffix("\n}")
    yield ',\n  "totals": {\n'
    for name in GROUPINGS:
        totals = [_dumps(total._asdict()) for total in inventory.totals(name)]
        yield from _list(name, totals.__getitem__, len(totals), "    ")
        yield "\n  },\n" if name == GROUPINGS[-1] else ",\n"
    yield from _list("storages", partial(_storages, inventory), inventory.storage_count)
    yield ",\n"
    forms = [_dumps(form._asdict())[1:-1] for form in census.forms]
    yield from _list("tensors", partial(_tensors, inventory, forms), len(inventory.rows))
    yield "\n}\n"


def _list(
    key: str, rows: Callable[[slice], list[str]], count: int, indent: str = "  "
) -> Iterator[str]:
    separator = f",\n{indent}  "
    yield f'{indent}"{key}": ['
    for start in range(0, count, _BATCH):
        yield separator if start else separator[1:]
        yield separator.join(rows(slice(start, start + _BATCH)))
    yield f"\n{indent}]" if count else "]"


def _tensors(inventory: Inventory, forms: list[str], which: slice) -> list[str]:
    return [
        f'{{"address": {address}, {forms[form]}, '
        f'"storage_offset": {offset if type(offset) is int else _dumps(offset)}, '
        f'"storage": {storage or "null"}, "pins_storage": {"true" if pins else "false"}, '
        f'"problems": {_dumps(problems) if problems else "[]"}}}'
        for address, form, offset, storage, pins, problems in inventory.tensor_rows(which)
    ]


def _storages(inventory: Inventory, which: slice) -> list[str]:
    devices = {name or None: _dumps(name or None) for name in inventory.census.devices}
    return [
        f'{{"address": {address}, "device": {devices[device]}, '
        f'"nbytes": {nbytes if type(nbytes) is int else _dumps(nbytes)}, '
        f'"data_ptr": {data_ptr}, "tensors": {list(tensors)}}}'
        for address, device, nbytes, data_ptr, tensors in inventory.storage_rows(which)
    ]
