"""The part of a scan that is compared with another, from memory or from a file of its JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from layout.errors import LayoutError
from layout.rules.pinning import LARGE_STORAGE
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.scanned import DATA, Total

_LARGEST_EXACT_FLOAT = 2**53


class Summary(NamedTuple):
    """A file from an earlier release lacks some groupings, and has None for what it never had."""

    totals: dict[str, list[Total]]
    graph_nodes: dict[str, int] | None
    pinned: list[Total] | None
    """The small views that pin a storage, by shape, with the bytes of those storages."""
    resident_bytes: int | None
    missing_bytes: int
    limits: list[str]
    """The notes on what the scan could not see."""
    counts_frozen_parameters: bool = True


def summary_of(inventory: Inventory) -> Summary:
    contents, target = inventory.contents, inventory.contents.source.target
    views = inventory.tensors(inventory.pins)
    sizes = {each.address: each.nbytes for each in inventory.storages(inventory.pinned)}
    return Summary(
        totals={name: inventory.totals(name) for name in GROUPINGS},
        graph_nodes=contents.graph_nodes,
        pinned=_pinned(((view.sizes, view.storage) for view in views), sizes),
        resident_bytes=contents.resident_bytes,
        missing_bytes=target.missing_bytes,
        limits=target.notes,
    )


def summary_in(path: Path) -> Summary:
    """Read a file that `scan --json` wrote, and that another tool may have written out again."""
    try:
        report = json.loads(path.read_bytes(), object_hook=_unless_unneeded)
    except OSError as error:
        raise LayoutError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LayoutError(f"{path} is not JSON ({error}); write it with `scan --json`") from None
    try:
        return _summary(report)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f": {error}" if isinstance(error, ValueError) else ""
        raise LayoutError(f"{path} is not a report that `scan --json` wrote{cause}") from None


def _unless_unneeded(item: dict[str, Any]) -> dict[str, Any] | None:
    """Drop the rows of tensors and storages, which can be millions, unless they may be pins."""
    if "address" not in item or item.get("pins_storage"):
        return item
    if "data_ptr" not in item:
        return None
    nbytes = item.get("nbytes")
    return None if isinstance(nbytes, int) and nbytes < LARGE_STORAGE else item


def _summary(report: dict[str, Any]) -> Summary:
    if _integer(report.get("schema", 1)) != 1:
        raise ValueError(f"it has schema {report['schema']}, and this release reads schema 1")
    totals = {
        name: [_total(name, row) for row in report["totals"][name]]
        for name in GROUPINGS
        if name in report["totals"] or name == "device"
    }
    if len({sum(total.tensors for total in rows) for rows in totals.values()}) > 1:
        raise ValueError("its totals count different numbers of tensors, as if rows were cut out")
    nodes, pinned, resident = report.get("graph_nodes"), None, report.get("resident_bytes")
    if "tensors" in report and "storages" in report:
        views = filter(None, report["tensors"])
        storages = filter(None, report["storages"])
        pinned = _pinned(
            ((_shape(view["sizes"]), _integer(view["storage"])) for view in views),
            {_integer(each["address"]): _size(each["nbytes"]) for each in storages},
        )
    return Summary(
        totals=totals,
        graph_nodes=None if nodes is None else {name: _integer(n) for name, n in nodes.items()},
        pinned=pinned,
        resident_bytes=None if resident is None else _integer(resident),
        missing_bytes=_integer(report.get("missing_bytes", 0)),
        # A note that starts with a kind of data describes storages that the scan did see.
        limits=[note for note in report.get("notes", ()) if note.partition(":")[0] not in DATA],
        counts_frozen_parameters="resident_bytes" in report,  # One release brought both.
    )


def _pinned(views: Iterable[tuple[Any, Any]], storage_sizes: Mapping[int, Any]) -> list[Total]:
    """A total for each view, given its shape and storage. A storage counts under its first."""
    uncounted = {at: size for at, size in storage_sizes.items() if isinstance(size, int)}
    return [Total(shape, 1, uncounted.pop(storage, 0)) for shape, storage in views]


def _total(grouping: str, row: dict[str, Any]) -> Total:
    value = row["value"]
    if grouping == "sizes":
        value = _shape(value)
    elif not isinstance(value, str | None):
        raise ValueError(f"{value!r:.40} is no {grouping}")
    return Total(value, _integer(row["tensors"]), _integer(row["storage_bytes"]))


def _shape(value: Any) -> tuple[int | str, ...]:
    if not isinstance(value, list):
        raise ValueError(f"{value!r:.40} is no list of sizes")
    return tuple(map(_size, value))


def _size(value: Any) -> int | str:
    """An integer, or the text that stands for a symbolic one."""
    is_symbolic = isinstance(value, str) and value[:1].isalpha()
    return str(value) if is_symbolic else _integer(value)


def _integer(value: Any) -> int:
    """A whole number, however it is spelled: 1000, 1000.0, 1e3 or "1000"."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT_FLOAT:
        return int(value)
    if type(value) is int or (isinstance(value, str) and value.removeprefix("-").isdecimal()):
        return int(value)
    raise ValueError(f"{value!r:.40} stands where an exact whole number should")
