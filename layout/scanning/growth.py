"""What changed between two scans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from layout.scanning.scan_summary import Summary
from layout.scanning.scanned import Total


class Growth(NamedTuple):
    """Each figure is a change. It is None, or left out of `totals`, if either scan lacks it."""

    totals: dict[str, list[Total]]
    graph_nodes: dict[str, int] | None
    pinned: list[Total] | None
    """The small views that pin a storage, by shape, with the bytes of those storages."""
    resident_bytes: int | None
    notes: list[str]
    """Why some of the change may be only in what the scans could see."""

    def to_dict(self) -> dict[str, Any]:
        totals = {name: [each._asdict() for each in rows] for name, rows in self.totals.items()}
        pinned = None if self.pinned is None else [each._asdict() for each in self.pinned]
        return self._asdict() | {"totals": totals, "pinned": pinned}


def growth(before: Summary, now: Summary) -> Growth:
    """Whatever changed, with the greatest growth first."""
    totals = {name: _changes(rows, now.totals[name]) for name, rows in before.totals.items()}
    nodes = pinned = resident = None
    if before.graph_nodes is not None and now.graph_nodes is not None:
        changes = _changes(_as_totals(before.graph_nodes), _as_totals(now.graph_nodes))
        nodes = {name: count for name, count, _ in changes}
    if before.pinned is not None and now.pinned is not None:
        pinned = _changes(before.pinned, now.pinned)
    if before.resident_bytes is not None and now.resident_bytes is not None:
        resident = now.resident_bytes - before.resident_bytes
    return Growth(totals, nodes, pinned, resident, list(_notes(before, now, totals)))


def _notes(before: Summary, now: Summary, changes: Mapping[str, list[Total]]) -> Iterator[str]:
    if before.missing_bytes:
        yield (
            f"the earlier scan was of a truncated core, which lacked {before.missing_bytes:,} "
            "bytes. Tensors that were in those look new here, so the growth may not be real"
        )
    if now.missing_bytes:
        yield (
            f"this core is truncated, and lacks {now.missing_bytes:,} bytes. Tensors that are in "
            "those look freed here, so the growth may be greater"
        )
    for limit in before.limits:
        if limit not in now.limits:
            yield f"in the earlier scan, {limit}"
    if before.graph_nodes is None:
        yield "the earlier scan has no roles or graph nodes to compare with"
    gained = [total.value for total in changes.get("role", ()) if total.tensors > 0]
    if "parameter" in gained and not before.counts_frozen_parameters:
        yield (
            "an older release made the earlier scan, and counted frozen parameters as other "
            "tensors. So parameters that look new here may only have changed rows"
        )


def _as_totals(nodes: Mapping[str, int]) -> list[Total]:
    return [Total(name, count, 0) for name, count in nodes.items()]


def _changes(before: list[Total], now: list[Total]) -> list[Total]:
    sums: dict[Any, tuple[int, int]] = {}
    for sign, totals in ((-1, before), (1, now)):
        for value, tensors, nbytes in totals:
            count, size = sums.get(_as_in_json(value), (0, 0))
            sums[_as_in_json(value)] = count + sign * tensors, size + sign * nbytes
    changes = (Total(value, *change) for value, change in sums.items() if any(change))
    return sorted(changes, key=lambda t: (-t.storage_bytes, -t.tensors, str(t.value)))


def _as_in_json(value: Any) -> Any:
    """A total's value, with any symbolic size as the text that a file has for it."""
    if isinstance(value, tuple):
        return tuple(each if isinstance(each, int) else str(each) for each in value)
    return value
