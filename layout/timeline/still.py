"""A snapshot as a replay of one step, so that the same page can show it."""

from __future__ import annotations

from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.timeline.rows import Labeller, Pointee
from layout.timeline.steps import SHOWN_BYTES, BlockState, Replay, Step
from layout.timeline.tensors import shape_of


def still(snapshot: Snapshot, summary: str) -> Replay:
    numbered = list(enumerate(snapshot.regions, 1))

    def resolve(address: int) -> Pointee | None:
        label = snapshot.labels.get(address)
        for number, region in numbered:
            if 0 <= (offset := address - region.address) < len(region.data):
                return Pointee.inside(number, offset, region.kind, label)
        return Pointee(label) if label else None

    shape = shape_of(snapshot) if isinstance(snapshot, TensorSnapshot) else None
    blocks = tuple(
        BlockState(
            *(number, region.kind, len(region.data), "", region.address, snapshot.release),
            *(region.data[:SHOWN_BYTES], Labeller(snapshot.release).rows(region, resolve)),
            shape=shape if number == 1 else None,
        )
        for number, region in numbered
    )
    remarks = [f"Note: {note}." for note in snapshot.notes]
    remarks += [f"PROBLEM: {problem}." for problem in snapshot.problems]
    step = Step("snapshot", 0, summary, why="\n".join(remarks), blocks=blocks)
    return Replay(snapshot.type, snapshot.release, (step,), real_addresses=True)
