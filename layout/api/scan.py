"""`layout.scan`: every live tensor in a core file or another process."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from layout.abi import Release, ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.api.targets import opened
from layout.render.inventory import notes, overview
from layout.render.inventory_json import json_pieces
from layout.render.lines import plain
from layout.scanning.contents import HeapContents
from layout.scanning.growth import Growth, growth
from layout.scanning.inventory import GROUPINGS, Inventory
from layout.scanning.scan_summary import summary_in, summary_of
from layout.scanning.scanned import ScannedStorage, ScannedTensor, Total


class Scan:
    """What a scan found. It keeps no link to the target. Print one to see what held the memory."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, contents = inventory, inventory.contents
        self.release: Release = contents.source.release
        self.storage_bytes: int = inventory.storage_bytes
        """The memory that the storages hold, with every byte counted once."""
        self.resident_bytes: int | None = contents.resident_bytes
        """All the RAM that the process uses, for tensors or not. None for a core."""
        self.rejected: int = contents.rejected
        """How many words held a tensor's vtable pointer, but were not live tensors."""
        self.missing_bytes: int = contents.source.target.missing_bytes
        """How much of its memory a truncated core has lost."""
        self.searched_types: tuple[str, ...] = contents.types
        self.notes: tuple[str, ...] = tuple(notes(inventory))
        self.graph_nodes: Mapping[str, int] = contents.graph_nodes
        """How many nodes of each class autograd's graphs have, the commonest first."""

    @cached_property
    def tensors(self) -> tuple[ScannedTensor, ...]:
        """The live tensors, in order of address."""
        return tuple(self._inventory.tensors())

    @cached_property
    def storages(self) -> tuple[ScannedStorage, ...]:
        """The tensors' storages, those that hold the most memory first."""
        return tuple(self._inventory.storages())

    @cached_property
    def totals(self) -> Mapping[str, tuple[Total, ...]]:
        """The totals by `device`, `dtype`, `sizes`, `role` and `held_as`, the largest first."""
        return {name: tuple(self._inventory.totals(name)) for name in GROUPINGS}

    def since(self, earlier: Scan | PathLike) -> Growth:
        """What has changed since another scan, or since the one whose JSON is in a file."""
        if isinstance(earlier, Scan):
            before = summary_of(earlier._inventory)
        else:
            before = summary_in(typed_path(earlier))
        return growth(before, summary_of(self._inventory))

    def to_dict(self) -> dict[str, Any]:
        """What `scan --json` prints, less its `schema`."""
        report = json.loads("".join(json_pieces(self._inventory)))
        return {key: value for key, value in report.items() if key != "schema"}

    def __repr__(self) -> str:
        return plain(overview(self._inventory))


def scan(
    *,
    core: PathLike | None = None,
    pid: int | None = None,
    release: ReleaseLike = None,
    library: PathLike | None = None,
) -> Scan:
    """Find the live tensors in a core file or a process, which is neither stopped nor changed.

    The target's own libc10 tells its release, unless `release` names one. `library` is a copy of
    that libc10, for a core that came from another machine.
    """
    with opened(core, pid, release, library) as source:
        return Scan(Inventory(HeapContents(source)))
