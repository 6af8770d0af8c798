"""A simulator's heap, as a source for the decoder."""

from __future__ import annotations

import dataclasses

from layout.abi.unproven import caveats
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.decode.objects import decode
from layout.decode.snapshot import Snapshot
from layout.decode.source import Source


def source_of(machine: Machine) -> Source:
    def describe(address: int) -> str | None:
        if term := machine.symbols.terms.get(address):
            return str(term.expression)
        block = machine.heap.live.get(address)
        return block.kind if block and block.segment == "static" else None

    return Source(machine.release, machine.heap.read, describe)


def snapshot_of(handle: Handle) -> Snapshot:
    machine = handle.machine
    machine.drain()  # So that counts leave out the handles that are already gone.
    struct = handle.STRUCT.removeprefix("Constant")
    snapshot = decode(source_of(machine), struct, handle.address)
    notes = caveats(machine.release, {region.kind for region in snapshot.regions})
    return dataclasses.replace(snapshot, notes=(*snapshot.notes, *notes)) if notes else snapshot
