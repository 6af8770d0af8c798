"""What changed between two scans, each given as the totals in its JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from layout.errors import LayoutError
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.rows import Total


class Summary(NamedTuple):
    """Of one scan, or of the change since an earlier one. An old report lacks some of it."""

    totals: dict[str, list[Total]]
    graph_nodes: dict[str, int] | None

    def to_dict(self) -> dict[str, Any]:
        totals = {name: [each._asdict() for each in rows] for name, rows in self.totals.items()}
        return {"totals": totals, "graph_nodes": self.graph_nodes}


def summary_of(inventory: Inventory) -> Summary:
    totals = {name: inventory.totals(name) for name in GROUPINGS}
    return Summary(totals, inventory.contents.graph_nodes)


def summary_in(path: Path) -> Summary:
    """From a file that `scan --json` wrote."""

    def without_rows(item: dict[str, Any]) -> dict[str, Any] | None:
        return None if "address" in item else item  # They can be millions, and are not needed.

    try:
        report = json.loads(path.read_bytes(), object_hook=without_rows)
    except OSError as error:
        raise LayoutError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LayoutError(f"{path} is not JSON ({error}); write it with `scan --json`") from None
    try:
        totals = {
            name: [
                Total(_hashable(row["value"]), int(row["tensors"]), int(row["storage_bytes"]))
                for row in report["totals"][name]
            ]
            for name in GROUPINGS
            if name in report["totals"] or name == "device"
        }
        nodes = report.get("graph_nodes")
        return Summary(totals, nodes and {str(name): int(n) for name, n in nodes.items()})
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise LayoutError(f"{path} is not a report that `scan --json` wrote") from None


def growth(before: Summary, now: Summary) -> Summary:
    """Whatever changed, with the greatest growth first."""
    totals = {name: _changes(rows, now.totals[name]) for name, rows in before.totals.items()}
    if before.graph_nodes is None or now.graph_nodes is None:
        return Summary(totals, None)
    old, new = (_as_totals(each) for each in (before.graph_nodes, now.graph_nodes))
    return Summary(totals, {name: count for name, count, _ in _changes(old, new)})


def _as_totals(nodes: Mapping[str, int]) -> list[Total]:
    return [Total(name, count, 0) for name, count in nodes.items()]


def _changes(before: list[Total], now: list[Total]) -> list[Total]:
    sums: dict[Any, tuple[int, int]] = {}
    for sign, totals in ((-1, before), (1, now)):
        for value, tensors, nbytes in totals:
            count, size = sums.get(_hashable(value), (0, 0))
            sums[_hashable(value)] = count + sign * tensors, size + sign * nbytes
    changes = (Total(value, *change) for value, change in sums.items() if any(change))
    return sorted(changes, key=lambda t: (-t.storage_bytes, -t.tensors, str(t.value)))


def _hashable(value: Any) -> Any:
    """A shape is the same whether it comes from JSON, where a symbolic size is text, or not."""
    if isinstance(value, list | tuple):
        return tuple(each if isinstance(each, int) else str(each) for each in value)
    return None if value is None else str(value)
