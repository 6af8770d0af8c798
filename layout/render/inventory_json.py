"""A scan as JSON, in pieces, so that a million tensors never have to be in memory as text."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from layout.live.inventory import GROUPINGS, Inventory
from layout.render.json_report import json_report

_BATCH = 4096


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
    yield ',\n  "totals": {'
    for name in GROUPINGS:
        totals = inventory.totals(name)
        yield "\n" if name == GROUPINGS[0] else ",\n"
        yield from _list(name, totals.__getitem__, len(totals), "    ")
    yield "\n  },\n"
    yield from _list("storages", inventory.storages, inventory.storage_count)
    yield ",\n"
    yield from _list("tensors", inventory.tensors, len(inventory.rows))
    yield "\n}\n"


def _list(
    key: str, rows: Callable[[slice], Sequence[Any]], count: int, indent: str = "  "
) -> Iterator[str]:
    yield f'{indent}"{key}": ['
    for start in range(0, count, _BATCH):
        batch = rows(slice(start, start + _BATCH))
        # Only without `indent` is json's encoder fast. It escapes any `"` in a string.
        text = json.dumps([row._asdict() for row in batch], default=str, check_circular=False)
        opening, new_line = '{"' + batch[0]._fields[0], f"\n{indent}  "
        yield ("," if start else "") + new_line
        yield text[1:-1].replace(f", {opening}", f",{new_line}{opening}")
    yield f"\n{indent}]" if count else "]"
