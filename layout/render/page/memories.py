"""Tell which tensors are over one memory, and give each memory a family of colours."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from layout.timeline.steps import BlockState, Step
from layout.timeline.tensors import Name, TensorState

_FAMILIES = 4
"""How many families of colours picture.css has."""
_DATA_POINTER = "data_ptr_.ptr_.data_"


class Memory(NamedTuple):
    number: int
    family: int


class Memories:
    """Follow a replay's tensors, to tell which memory each is over, and what colours it has.

    It must be given every step in order. Two storages that point at the same data are one memory.
    """

    def __init__(self) -> None:
        self._storages: dict[int, BlockState] = {}
        self._memories: dict[Hashable, Memory] = {}
        self._of_storage: dict[int, Memory] = {}
        self._of_block: dict[int, Memory] = {}
        self._of_name: dict[Name, Memory] = {}
        self._names = [0] * _FAMILIES
        """How many live names have each family."""
        self._recent = list(range(_FAMILIES))
        """The families, from the least recently used to the most."""

    def advance(self, step: Step) -> None:
        self._storages.update((b.number, b) for b in step.blocks if b.kind == "StorageImpl")
        self._touch(self._of_block[block] for block in step.subject if block in self._of_block)

    def of(self, tensor: TensorState) -> Memory | None:
        """Note a tensor that a step redraws, and give its memory."""
        if old := self._of_name.pop(tensor.key, None):
            self._names[old.family] -= 1
        if tensor.storage is None:
            return None
        if tensor.effect in ("freed", "unnamed"):
            return self._of_storage.get(tensor.storage)
        key = self._key(tensor, tensor.storage)
        if key not in self._memories:
            # A storage whose data moves, as in a resize, keeps its colours.
            before = self._of_storage.get(tensor.storage)
            family = before.family if before else self._spare_family()
            self._memories[key] = Memory(len(self._memories), family)
        memory = self._of_name[tensor.key] = self._memories[key]
        self._of_storage[tensor.storage] = self._of_block[tensor.block] = memory
        self._names[memory.family] += 1
        self._touch([memory])
        return memory

    def _key(self, tensor: TensorState, storage: int) -> Hashable:
        """Identify a tensor's memory: by where its data starts, or with no data by its storage.

        One block of data can hold several storages' bytes, so the pointer into it counts too.
        """
        block = self._storages.get(storage)
        pointer = block and block.release.struct(block.kind)[_DATA_POINTER].read(block.data)
        return (tensor.device, tensor.data, pointer) if pointer else storage

    def _spare_family(self) -> int:
        """Choose the colours that the fewest live tensors have, but never the latest used."""
        return min(self._recent[:-1], key=lambda family: self._names[family])

    def _touch(self, memories: Iterable[Memory]) -> None:
        """Mark these memories' colours as the latest used."""
        for _, family in memories:
            self._recent.remove(family)
            self._recent.append(family)
