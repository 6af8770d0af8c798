"""A scan for the terminal: what held the memory, or a line for every tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from layout.abi import classes
from layout.decode.columns import Column
from layout.decode.tensor_summary import tensor_summary
from layout.render.lines import Line, hanging
from layout.render.terminal import printable
from layout.scanning.growth import Growth
from layout.scanning.inventory import Inventory
from layout.scanning.scanned import DATA, HELD_AS, ROLES, ScannedStorage, ScannedTensor, Total
from layout.wording import counted, listed

TOP = 10
"""How many rows each table has, unless more are asked for."""

_VIEWS_SHOWN = 3
_BATCH = 4096
_HELD_AS = {
    "parameter": "parameters",
    "gradient": "gradients",
    "c++": "held only from C++, as a graph's saved tensors are",
    "python": "other tensors with a Python object",
}
_TITLES = {
    "held_as": "held as",
    "sizes": "shape",
    "pinned": "shape of small views that pin their storages",
}


def overview(inventory: Inventory, top: int = TOP) -> Iterator[Line]:
    yield from heading(inventory)
    yield from _held_as(inventory)
    yield from _resident(inventory)
    for grouping in ("device", "dtype", "sizes"):
        yield from _totals(grouping, inventory.totals(grouping), top)
    yield from _nodes(inventory.contents.graph_nodes, top)
    if inventory.storage_count:
        largest = inventory.storages(slice(top))
        yield from _storages(inventory, "Largest storages", largest, inventory.storage_count)
    hidden = inventory.pinned[inventory.pinned >= top]
    if len(hidden):
        title = "Other storages that small views pin"
        yield from _storages(inventory, title, inventory.storages(hidden[:top]), len(hidden))
    yield from findings(inventory, top)


def changes(inventory: Inventory, growth: Growth, top: int = TOP) -> Iterator[Line]:
    """What grew, or shrank, since an earlier scan."""
    yield from heading(inventory)
    overall = growth.totals["device"]
    nbytes, tensors = sum(t.storage_bytes for t in overall), sum(t.tensors for t in overall)
    more = f"{'-' if tensors < 0 else '+'}{counted(abs(tensors), 'tensor')}"
    yield [(f"Since the earlier scan: {_size(nbytes, '+')}, {more}", "bold")]
    if growth.resident_bytes is not None:
        yield [(f"Resident memory, in tensors or not: {_size(growth.resident_bytes, '+')}", "")]
    for note in growth.notes:
        yield from hanging("note: ", "yellow", printable(note))
    # `held_as` sorts storages, and a new view of a parameter adds no parameter.
    held_as = [total for total in growth.totals.get("held_as", ()) if total.storage_bytes]
    yield from _totals("held_as", held_as, len(HELD_AS), "+")
    yield from _totals("role", growth.totals.get("role", []), len(ROLES), "+")
    yield from _totals("sizes", growth.totals.get("sizes", []), top, "+")
    yield from _totals("pinned", growth.pinned or [], top, "+")
    yield from _nodes(growth.graph_nodes or {}, top, "+")
    yield from findings(inventory, top)


def heading(inventory: Inventory) -> Iterator[Line]:
    source = inventory.contents.source
    yield [(f"torch {source.release}, {source.target.name}", "bold")]
    tensors, storages = (
        counted(len(inventory.rows), "tensor"),
        counted(inventory.storage_count, "storage"),
    )
    yield [(f"{tensors} over {storages}, holding {_size(inventory.storage_bytes)}", "")]


def findings(inventory: Inventory, most: int | None = None) -> Iterator[Line]:
    """What the scan left out, what it cannot vouch for, and the tensors that have problems."""
    contents = inventory.contents
    subclasses = counted(len(contents.types) - 1, "subclass", "es")
    yield []
    yield from hanging(
        "",
        "",
        f"Searched for TensorImpl and {subclasses}. Rejected "
        f"{counted(contents.rejected, 'candidate')}: freed tensors, or stray words.",
    )
    for note in notes(inventory):
        yield from hanging("note: ", "yellow", printable(note))
    for address, problems in list(contents.problems.items())[:most]:
        for problem in problems[:TOP]:
            yield from hanging(f"PROBLEM at {address:#x}: ", "bold red", printable(problem))
    if most and len(contents.problems) > most:
        yield [(f"... and problems in {len(contents.problems) - most:,} more tensors", "bold red")]


def notes(inventory: Inventory) -> list[str]:
    """What limits the result: the target's own notes, and storages that are not what they seem."""
    target, found = inventory.contents.source.target, []
    foreign, mapped, emptied = (
        inventory.data == DATA.index(name) for name in ("foreign", "mapped", "emptied")
    )

    def some(which: Column) -> str:
        return f"{counted(int(which.sum()), 'storage')} ({_size(int(inventory.held[which].sum()))})"

    if foreign.any():
        found.append(
            f"foreign: the data of {some(foreign)} belongs to something else, such as a numpy "
            "array. That may be larger, so more may be held than is counted here"
        )
    if mapped.any():
        pointers = inventory.rows["data_ptr"][inventory.owners[mapped]].tolist()
        files = {file for file in map(target.file_at, pointers) if file}
        largest = max(files, key=lambda file: (file.end - file.start, file.path))
        found.append(
            f"mapped: the data of {some(mapped)} is in mapped files, such as {largest.path}. Those "
            f"mappings have {_size(sum(f.end - f.start for f in files))} in all, so more may be "
            "held than is counted here"
        )
    if emptied.any():
        found.append(
            f"emptied: {counted(int(emptied.sum()), 'storage')} had been resized to 0, as FSDP "
            "does on purpose. The tensors over such a storage keep their shape, but have no data"
        )
    return [*target.notes, *found]


def listing(inventory: Inventory) -> Iterator[str]:
    """A line for every tensor, in batches. None needs escaping: a class's name is identifiers."""
    yield f"\n{'address':<14}  {'storage':<14}  {'bytes':>13}  tensor\n"
    for start in range(0, len(inventory.rows), _BATCH):
        yield "".join(
            f"{t.address:<#14x}  {f'{t.storage:#x}' if t.storage else '-':<14}  "
            f"{'-' if t.nbytes is None else f'{t.nbytes:,}':>13}  "
            f"{tensor_summary(t)}{_subclass(t)}{'  PINS' if t.pins_storage else ''}"
            f"{'' if t.role == 'other' else f'  {t.role}'}\n"
            for t in inventory.tensors(slice(start, start + _BATCH))
        )


def _held_as(inventory: Inventory) -> Iterator[Line]:
    """List the bytes held as parameters, as gradients, only from C++, and as other tensors."""
    held = {total.value: total.storage_bytes for total in inventory.totals("held_as")}
    nodes = sum(inventory.contents.graph_nodes.values())
    alive = f"{counted(nodes, 'graph node')} {'is' if nodes == 1 else 'are'} alive"
    if held or nodes:
        yield []
    for name, label in _HELD_AS.items():
        if name in held or (nodes and name == "c++"):
            text = f"{label}; {alive}" if nodes and name == "c++" else label
            yield [(f"{_size(held.get(name, 0)):>10}", "cyan"), (f"  {text}", "")]


def _resident(inventory: Inventory) -> Iterator[Line]:
    """How much RAM the process uses in all, and what the part that is not in tensors may be."""
    resident = inventory.contents.resident_bytes
    if resident is None:
        return
    if resident > inventory.cpu_bytes:
        remark = (
            f"The {_size(resident - inventory.cpu_bytes)} beyond the CPU's tensors may be code, "
            "other objects, or freed memory that malloc keeps."
        )
    else:
        remark = "The CPU's tensors hold more, so some of their data is untouched or on disk."
    yield []
    yield from hanging(f"{_size(resident):>10}  ", "cyan", f"resident in all. {remark}")


def _totals(grouping: str, totals: list[Total], top: int, sign: str = "") -> Iterator[Line]:
    """A table of the first `top` totals, unless there are none. `sign` is `+` for changes."""

    def row(nbytes: int, tensors: int, label: str) -> str:
        return f"{_size(nbytes, sign):>10}  {tensors:>{sign}9,}  {label}"

    if totals:
        yield []
        yield [(f"{'bytes':>10}  {'tensors':>9}  {_TITLES.get(grouping, grouping)}", "bold")]
    for value, tensors, nbytes in totals[:top]:
        label = listed(value) if isinstance(value, tuple) else value or "unknown"
        if grouping == "held_as":
            label = _HELD_AS.get(label, label)
        yield [(row(nbytes, tensors, label), "")]
    if rest := totals[top:]:
        nbytes, tensors = sum(t.storage_bytes for t in rest), sum(t.tensors for t in rest)
        yield [(row(nbytes, tensors, _more(len(totals), top)), "dim")]


def _nodes(nodes: Mapping[str, int], top: int, sign: str = "") -> Iterator[Line]:
    if nodes:
        yield []
        yield [(f"{'graph nodes':>22}  class", "bold")]
    counts = list(nodes.items())
    for name, count in counts[:top]:
        yield [(f"{count:>{sign}22,}  {name}", "")]
    if rest := [count for _, count in counts[top:]]:
        yield [(f"{sum(rest):>{sign}22,}  {_more(len(counts), top)}", "dim")]


def _more(rows: int, top: int) -> str:
    return f"... {rows - top:,} more; --top {rows} shows all"


def _storages(
    inventory: Inventory, title: str, storages: list[ScannedStorage], count: int
) -> Iterator[Line]:
    yield []
    yield [(title, "bold")]
    for storage in storages:
        size = _size(storage.nbytes) if isinstance(storage.nbytes, int) else str(storage.nbytes)
        remark = "" if storage.data_ptr else ", with no data"
        remark = remark if storage.data == "allocated" else f", {storage.data}"
        where = f"  on {storage.device or 'no device'}, storage {storage.address:#x}{remark}"
        yield [(f"{size:>10}", "cyan"), (where, "")]
        for tensor in inventory.tensors_at(storage.tensors[:_VIEWS_SHOWN]):
            role = "" if tensor.role == "other" else f"  {tensor.role}"
            summary = tensor_summary(tensor, without=("device", "strides"))
            line = [(f"{'':12}{tensor.address:#x}  {summary}{_subclass(tensor)}{role}", "")]
            if tensor.pins_storage:
                line.append(("  PINS it: a small view", "bold yellow"))
            yield line
        if len(storage.tensors) > _VIEWS_SHOWN:
            yield [(f"{'':12}... {len(storage.tensors) - _VIEWS_SHOWN:,} more share it", "dim")]
    if count > len(storages):
        yield [(f"{'':12}... {count - len(storages):,} more; --all lists every tensor", "dim")]


def _subclass(tensor: ScannedTensor) -> str:
    """Give the words that name a tensor's C++ subclass, to follow its summary, if it has one."""
    name = "" if tensor.type == classes.TENSOR else f", {tensor.type}"
    return f"{name} (overridden)" if tensor.overridden else name


def _size(nbytes: int, sign: str = "") -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 6)
    if not power:
        return f"{nbytes:{sign}} B"
    return f"{nbytes / 1024**power:{sign}.1f} {'KMGTPE'[power - 1]}iB"
