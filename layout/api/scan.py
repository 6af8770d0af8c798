"""`layout.scan`: every live tensor in a core file or another process."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from layout.abi import Release, ReleaseLike
from layout.abi.folders import PathLike
from layout.api.targets import opened
from layout.render.inventory import overview
from layout.render.inventory_json import json_pieces
from layout.render.lines import plain
from layout.scanning.census import Census
from layout.scanning.inventory import GROUPINGS, Inventory, ScannedStorage, ScannedTensor, Total


class Scan:
    """What a scan found. It keeps no link to the target. Print one to see what held the memory."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, census = inventory, inventory.census
        self.release: Release = census.source.release
        self.storage_bytes: int = inventory.storage_bytes
        """The memory that the storages hold, with every byte counted once."""
        self.rejected: int = census.rejected
        """How many words held a tensor's vtable pointer, but were freed tensors or strays."""
        self.missing_bytes: int = census.source.target.missing_bytes
        """How much of its memory a truncated core has lost."""
        self.searched_types: tuple[str, ...] = census.types
        self.notes: tuple[str, ...] = tuple(census.source.target.notes)

    @cached_property
    def tensors(self) -> tuple[ScannedTensor, ...]:
        """In order of address."""
        return tuple(self._inventory.tensors())

    @cached_property
    def storages(self) -> tuple[ScannedStorage, ...]:
        """The one that holds most memory first."""
        return tuple(self._inventory.storages())

    @cached_property
    def totals(self) -> Mapping[str, tuple[Total, ...]]:
        """By `device`, by `dtype` and by `sizes`, the largest first."""
        return {name: tuple(self._inventory.totals(name)) for name in GROUPINGS}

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
        return Scan(Inventory(Census(source)))
