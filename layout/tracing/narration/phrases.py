"""The nouns of an account: what to call a tensor, and how to give its shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from layout.decode.tensor_summary import tensor_summary
from layout.timeline.tensors import Name, TensorState
from layout.tracing.narration.facts import Source
from layout.tracing.narration.names import RESULT, Effects
from layout.wording import in_bytes, joined

SPELLED_OUT = 2
"""Of more tensors than this with the same effect, one sentence speaks for all."""
_MOST_NAMED = 3


class Phrases:
    def __init__(self, effects: Effects) -> None:
        self.effects, self.names = effects, effects.names
        self._lost = {g[0].block: g for g in grouped(effects.dropped, lambda t: t.block)}
        self._fresh = {tensor.key for tensor in effects.bound}

    def call(self, tensor: TensorState) -> str:
        """What to call a tensor: its name, and whose that is where it could be mistaken."""
        depth, function = self.effects.setting.function
        now = self.names.named(tensor.key)
        if tensor.name.startswith(RESULT):
            return f"the result{tensor.name.removeprefix(RESULT)} of {tensor.scope}"
        if now and now.block != tensor.block:
            return f"the old {tensor.name}"
        if tensor.scope and not now and (tensor.depth, tensor.scope) != (depth, function):
            return f"{tensor.scope}'s {tensor.name}"
        if tensor.depth < depth and self.names.named(Name(depth, function, tensor.name)):
            outer = "the outer " if tensor.scope == function else ""
            owner = f"{outer}{tensor.scope}'s" if tensor.scope else "the global"
            return f"{owner} {tensor.name}"
        return tensor.name

    def some(self, tensors: Sequence[TensorState]) -> str:
        """Name two or three tensors, and count the rest. One name may have held several."""
        names: dict[str, None] = {}
        for tensor in tensors if len(tensors) <= _MOST_NAMED else tensors[: _MOST_NAMED - 1]:
            name = self.call(tensor)
            names[f"an earlier {tensor.name}" if name in names else name] = None
        if len(names) < len(tensors):
            names[f"{len(tensors) - len(names):,} more"] = None
        return joined(list(names))

    def other(self, tensors: Iterable[TensorState], than: TensorState, by: str) -> str:
        """Name the first of some tensors that has a name, and differs in the field `by`."""
        others = (t for t in tensors if t.name and getattr(t, by) != getattr(than, by))
        return next(map(self.call, others), "")

    def as_it_was_named(self, block: int) -> TensorState | None:
        """A tensor under a name that it had before the statement, preferably a mentioned one."""
        kept = (tensor for tensor in self.names.names_of(block) if tensor.key not in self._fresh)
        return min((*kept, *self._lost.get(block, ())), key=self.effects.rank, default=None)

    def source(self, source: Source) -> str:
        """What to call something that was copied. Empty if no name leads to it."""
        if tensor := next(filter(None, map(self.as_it_was_named, source.tensors)), None):
            is_whole = tensor.is_strided and source.numel == numel(tensor)
            return self.call(tensor) if is_whole else f"elements of {self.call(tensor)}"
        users = (each.block for each in self.names.users_of(source.storage))
        tensor = next(filter(None, map(self.as_it_was_named, users)), None)
        return f"data from the storage of {self.call(tensor)}" if tensor else ""


def geometry(tensor: TensorState) -> str:
    return tensor_summary(tensor, without=("dtype",)) if tensor.has_sizes else ""


def shape(tensor: TensorState, dtype: str = "") -> str:
    """A tensor's sizes and strides, as the end of a sentence."""
    facts = ", ".join(filter(None, (dtype, geometry(tensor))))
    return facts and f": {facts}"


def size(tensor: TensorState) -> str:
    """The size of a tensor's storage, in words."""
    return in_bytes(tensor.storage_nbytes)


def numel(tensor: TensorState) -> int:
    """The number of elements of a tensor whose sizes are plain."""
    return math.prod(map(int, tensor.sizes))


def verb(tensors: Sequence[object], one: str = "is", several: str = "are") -> str:
    return one if len(tensors) == 1 else several


def grouped(
    tensors: Iterable[TensorState], key: Callable[[TensorState], Hashable]
) -> list[list[TensorState]]:
    groups: dict[Hashable, list[TensorState]] = {}
    for tensor in tensors:
        groups.setdefault(key(tensor), []).append(tensor)
    return list(groups.values())


def by_storage(tensors: Iterable[TensorState]) -> list[list[TensorState]]:
    return grouped(tensors, lambda tensor: tensor.storage or -tensor.block)


Sentences = Iterator[str]
