"""A scan for the terminal: what held the memory, or a line for every tensor."""

from __future__ import annotations

from collections.abc import Iterator

from layout.abi import classes
from layout.abi.spelling import counted, listed
from layout.render.lines import Line, hanging
from layout.render.terminal import printable
from layout.scanning.inventory import GROUPINGS, Inventory, ScannedStorage, ScannedTensor

_SHOWN = 10
_VIEWS_SHOWN = 3
_BATCH = 4096


def overview(inventory: Inventory) -> Iterator[Line]:
    yield from heading(inventory)
    for grouping in GROUPINGS if len(inventory.rows) else ():
        yield from _totals(inventory, grouping)
    if inventory.storage_count:
        largest = inventory.storages(slice(_SHOWN))
        yield from _storages(inventory, "Largest storages", largest, inventory.storage_count)
    hidden = inventory.pinned[inventory.pinned >= _SHOWN]
    if len(hidden):
        title = "Other storages that small views pin"
        yield from _storages(inventory, title, inventory.storages(hidden[:_SHOWN]), len(hidden))
    yield from findings(inventory, _SHOWN)


def heading(inventory: Inventory) -> Iterator[Line]:
    source = inventory.census.source
    yield [(f"torch {source.release}, {source.target.name}", "bold")]
    tensors, storages = (
        counted(len(inventory.rows), "tensor"),
        counted(inventory.storage_count, "storage"),
    )
    yield [(f"{tensors} over {storages}, holding {_size(inventory.storage_bytes)}", "")]


def findings(inventory: Inventory, most: int | None = None) -> Iterator[Line]:
    """What the scan left out, what it cannot vouch for, and the tensors that have problems."""
    census = inventory.census
    yield []
    yield from hanging(
        "",
        "",
        f"Searched for TensorImpl and {counted(len(census.types) - 1, 'subclass', 'es')}. Rejected "
        f"{counted(census.rejected, 'candidate')}: freed tensors, or stray words.",
    )
    for note in census.source.target.notes:
        yield from hanging("note: ", "yellow", printable(note))
    for address, problems in list(census.problems.items())[:most]:
        for problem in problems[:_SHOWN]:
            yield from hanging(f"PROBLEM at {address:#x}: ", "bold red", printable(problem))
    if most and len(census.problems) > most:
        yield [(f"... and problems in {len(census.problems) - most:,} more tensors", "bold red")]


def listing(inventory: Inventory) -> Iterator[str]:
    """Plain text, a batch of lines at a time. A class's name is only ever identifiers."""
    yield f"\n{'address':<14}  {'storage':<14}  {'bytes':>13}  tensor\n"
    for start in range(0, len(inventory.rows), _BATCH):
        yield "".join(
            f"{t.address:<#14x}  {f'{t.storage:#x}' if t.storage else '-':<14}  "
            f"{'-' if t.nbytes is None else f'{t.nbytes:,}':>13}  "
            f"{_describe(t, with_strides=True)}{'  PINS' if t.pins_storage else ''}\n"
            for t in inventory.tensors(slice(start, start + _BATCH))
        )


def _totals(inventory: Inventory, grouping: str) -> Iterator[Line]:
    totals = inventory.totals(grouping)
    yield []
    yield [(f"{'bytes':>10}  {'tensors':>9}  {grouping.replace('sizes', 'shape')}", "bold")]
    for value, tensors, nbytes in totals[:_SHOWN]:
        label = listed(value) if grouping == "sizes" else value or "unknown"
        yield [(f"{_size(nbytes):>10}  {tensors:>9,}  {label}", "")]
    if rest := totals[_SHOWN:]:
        nbytes, tensors = sum(t.storage_bytes for t in rest), sum(t.tensors for t in rest)
        yield [(f"{_size(nbytes):>10}  {tensors:>9,}  ... {len(rest):,} more", "dim")]


def _storages(
    inventory: Inventory, title: str, storages: list[ScannedStorage], count: int
) -> Iterator[Line]:
    yield []
    yield [(title, "bold")]
    for storage in storages:
        size = _size(storage.nbytes) if isinstance(storage.nbytes, int) else str(storage.nbytes)
        empty = "" if storage.data_ptr else ", with no data"
        where = f"  on {storage.device or 'no device'}, storage {storage.address:#x}{empty}"
        yield [(f"{size:>10}", "cyan"), (where, "")]
        for tensor in inventory.tensors_at(storage.tensors[:_VIEWS_SHOWN]):
            line = [(f"{'':12}{tensor.address:#x}  {_describe(tensor)}", "")]
            yield (
                [*line, ("  PINS it: a small view", "bold yellow")] if tensor.pins_storage else line
            )
        if len(storage.tensors) > _VIEWS_SHOWN:
            yield [(f"{'':12}... {len(storage.tensors) - _VIEWS_SHOWN:,} more share it", "dim")]
    if count > len(storages):
        yield [(f"{'':12}... {count - len(storages):,} more; --all lists every tensor", "dim")]


def _describe(tensor: ScannedTensor, with_strides: bool = False) -> str:
    parts = [tensor.dtype or "no dtype", listed(tensor.sizes)]
    if with_strides:
        parts.append(f"strides {listed(tensor.strides)}")
        if tensor.storage_offset != 0:
            parts.append(f"offset {tensor.storage_offset}")
        parts.append(tensor.device or "no device")
    if tensor.type != classes.TENSOR:
        parts.append(tensor.type)
    if tensor.overridden:
        parts.append("(overridden)")
    return " ".join(parts)


def _size(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 6)
    return f"{nbytes / 1024**power:.1f} {'KMGTPE'[power - 1]}iB" if power else f"{nbytes} B"
