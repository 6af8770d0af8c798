"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from layout.decode.columns import Column
from layout.render.inventory import notes
from layout.render.json_report import json_report
from layout.render.stencils import Stencils, dumps
from layout.scanning.growth import Summary
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.rows import DATA, HELD_AS, ROLES

_BATCH = 4096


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
        totals = ",".join(f"\n      {dumps(total._asdict())}" for total in inventory.totals(name))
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
    own = {f'"{name}": ': rows[name] for name in ("address", "storage_offset", "storage")}
    return Stencils(sorts, own, lambda at: [each._asdict() for each in inventory.tensors(at)]).text


def _storages(inventory: Inventory) -> Callable[[slice], str]:
    rows, owners = inventory.rows, inventory.owners
    sorts = rows["storage_device"][owners] * np.int64(len(HELD_AS)) + inventory.held_as
    own = {
        '"address": ': rows["storage"][owners],
        '"nbytes": ': rows["storage_nbytes"][owners],
        '"data_ptr": ': rows["data_ptr"][owners],
        '"tensors": [': rows["address"][owners],
    }

    def with_one_tensor(at: Column) -> list[dict[str, Any]]:
        return [each._asdict() | {"tensors": each.tensors[:1]} for each in inventory.storages(at)]

    stencils = Stencils(sorts * len(DATA) + inventory.data, own, with_one_tensor)

    def batch(which: slice) -> str:
        text = stencils.text(which)
        starts, counts = inventory.starts[which], inventory.counts[which]
        if counts.max() == 1:
            return text
        open_lists = text.split("]")
        for i in np.flatnonzero(counts > 1).tolist():
            others = rows["address"][inventory.members[starts[i] + 1 : starts[i] + counts[i]]]
            open_lists[i] += f", {str(others.tolist())[1:-1]}"
        return "]".join(open_lists)

    return batch
