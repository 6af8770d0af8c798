"""Turn snapshots into a replay of one step, so that the replay's page can show them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping

from layout.abi.rtti import Read
from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.timeline.describe import shows_unwritten, tensor_state
from layout.timeline.labelling import Labeller, Pointee
from layout.timeline.steps import SHOWN_BYTES, BlockState, Replay, Step
from layout.timeline.tensors import TensorState

NamedSnapshots = Mapping[str, tuple[Snapshot, Read | None]]
"""Snapshots by name. One that comes with a way to read its memory shows its values."""


def snapshot_replay(
    named: NamedSnapshots, summary: str, remarks: Iterable[str], is_simulated: bool
) -> Replay:
    snapshots = [snapshot for snapshot, _ in named.values()]
    # What several snapshots share, such as a storage, is one block.
    regions = {region.address: (region, each) for each in snapshots for region in each.regions}
    numbers = {address: number for number, address in enumerate(regions, 1)}
    labels = {address: label for each in snapshots for address, label in each.labels.items()}

    def resolve(address: int) -> Pointee | None:
        label = labels.get(address)
        for start, (region, _) in regions.items():
            if 0 <= address - start < len(region.data):
                return Pointee.inside(numbers[start], address - start, region.kind, label)
        return Pointee(label) if label else None

    blocks = tuple(
        BlockState(
            number=numbers[address],
            kind=region.kind,
            nbytes=len(region.data),
            segment="",
            address=address,
            release=owner.release,
            data=region.data[:SHOWN_BYTES],
            rows=Labeller(owner.release).rows(region, resolve),
        )
        for address, (region, owner) in regions.items()
    )

    def state(name: str, tensor: TensorSnapshot, read: Read | None) -> TensorState:
        marks_unwritten = is_simulated and shows_unwritten(tensor)
        return dataclasses.replace(
            tensor_state(tensor, read, numbers.get, marks_unwritten), name=name
        )

    tensors = tuple(
        state(name, each, read)
        for name, (each, read) in named.items()
        if isinstance(each, TensorSnapshot)
    )
    why = "\n".join(remarks)
    step = Step("snapshot", 0, summary, why=why, blocks=blocks, redrawn=tensors)
    return Replay(
        title=snapshots[0].type if len(named) == 1 else f"{len(named)} tensors",
        release=snapshots[0].release,
        steps=(step,),
        real_addresses=True,
        bytes_first=not any(tensor.is_strided for tensor in tensors),
    )
