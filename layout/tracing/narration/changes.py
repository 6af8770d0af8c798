"""Sentences about what a statement changed in place."""

from __future__ import annotations

from layout.timeline.tensors import TensorState
from layout.tracing.narration.names import METADATA
from layout.tracing.narration.phrases import (
    SPELLED_OUT,
    Phrases,
    Sentences,
    by_storage,
    geometry,
    shape,
    size,
    verb,
)
from layout.tracing.narration.sight import Sight

_WHAT_HAPPENED = {
    Sight.CHANGED: "changed in place",
    Sight.REWRITTEN: "was written in place, with the values that it had",
    Sight.WRITTEN: "was written in place",
    Sight.PERHAPS: "may have been written in place",
}


class Changes(Phrases):
    def named(self) -> Sentences:
        effects = self.effects
        groups = by_storage(sorted(effects.changed, key=self._precedence))
        if len(groups) > SPELLED_OUT:
            yield self._many(sorted((group[0] for group in groups), key=lambda t: t.block))
        else:
            for group in groups:
                yield from self._change(group)
        changed = {tensor.storage for tensor in effects.changed}
        bumped = [
            tensor
            for tensor in effects.touched
            if tensor.storage not in changed and tensor.version != self._old(tensor).version
        ]
        if bumped:
            first = min(bumped, key=effects.rank)
            yield f"The version of {self.call(first)} is now {first.version}."
        others = (*effects.touched, *effects.changed)
        if lent := [t for t in others if self._old(t).is_resizable and not t.is_resizable]:
            owner = self.call(min(lent, key=effects.rank))
            yield f"The storage of {owner} is lent to numpy, so it can no longer be resized."

    def unnamed(self) -> Sentences:
        """Tell of the changes that reached no named tensor."""
        effects = self.effects
        told = {tensor.storage for tensor in (*effects.changed, *effects.bound)}
        hidden = sorted(effects.changed_unnamed, key=lambda t: t.block not in effects.sees)
        tensors = [group[0] for group in by_storage(t for t in hidden if t.storage not in told)]
        if len(tensors) > 1:
            yield f"The tensors that were {self.some(tensors)} were changed in place."
        elif tensors:
            first, who = tensors[0], f"the tensor that was {self.call(tensors[0])}"
            if sight := effects.sees.get(first.block):
                yield f"{who} {_WHAT_HAPPENED[sight]}."
            else:
                yield _reshaping(self._old(first), first, who, "")
        if operators := effects.seen.unfollowed_writes:
            what = verb(operators, "an older tensor that has", "older tensors that have")
            yield f"{operators[0]} wrote to {what} no name here."

    def _precedence(self, tensor: TensorState) -> tuple[bool, int]:
        """Sort changed tensors: those that were surely written first, then those mentioned."""
        return self.effects.sees.get(tensor.block) is Sight.PERHAPS, self.effects.rank(tensor)

    def _old(self, tensor: TensorState) -> TensorState:
        return self.effects.before[tensor.block]

    def _many(self, tensors: list[TensorState]) -> str:
        pairs = [(self._old(tensor), tensor) for tensor in tensors]
        sights = {self.effects.sees.get(tensor.block, Sight.CHANGED) for tensor in tensors}
        if all(old.storage != new.storage for old, new in pairs):
            what = "now use other storages"
        elif all(new.requires_grad and not old.requires_grad for old, new in pairs):
            what = "now require grad"
        elif all(old.requires_grad and not new.requires_grad for old, new in pairs):
            what = "no longer require grad"
        elif sights == {Sight.CHANGED}:
            what = "changed in place"
        elif sights == {Sight.REWRITTEN}:
            what = "were written in place, with the values that they had"
        elif Sight.PERHAPS in sights:
            what = "changed in place, or may have"
        else:
            what = "were written in place"
        return f"{self.some(tensors)} {what}."

    def _change(self, group: list[TensorState]) -> Sentences:
        """Tell what happened to the tensors of one storage. The first is the subject."""
        effects, (first, *others) = self.effects, group
        old, who = self._old(first), self.call(first)
        lender = self.other(self.names.users_of(first.storage), first, "block")
        if reshaping := _reshaping(old, first, who, lender):
            yield reshaping
            if old.storage in effects.seen.ended:
                yield "Its old storage is freed."
        written = [tensor for tensor in group if tensor.block in effects.sees]
        others = [tensor for tensor in others if tensor.block not in effects.sees]
        change = _change_of(old, first)
        alike = [t for t in others if _change_of(self._old(t), t) == change]
        if alike:
            yield f"The same goes for {self.some(alike)}."
        others = [t for t in others if _change_of(self._old(t), t) != change]
        if others:
            yield f"The metadata of {self.some(others)} changed too."
        if written:
            yield from self._write(written)

    def _write(self, group: list[TensorState]) -> Sentences:
        effects, (first, *others) = self.effects, group
        old, who, sight = self._old(first), self.call(first), effects.sees[first.block]
        sure = [t for t in others if effects.sees[t.block] is not Sight.PERHAPS]
        unsure = [t for t in others if effects.sees[t.block] is Sight.PERHAPS]
        apart = [t for t in effects.touched if t.storage and t.storage == first.storage]
        if sight is Sight.REWRITTEN:
            yield f"{who} {_WHAT_HAPPENED[sight]}."
        else:
            seen = f", and {self.some(sure)} {verb(sure, 'sees', 'see')} it" if sure else ""
            yield f"{who} {_WHAT_HAPPENED[sight]}{seen}."
            if unsure:
                yield f"{self._share(unsure)} its storage, and may see it."
            if apart:
                yield f"{self._share(apart)} its storage, but no element that changed."
        yield from self._versions(first, [*others, *apart], sight is not Sight.REWRITTEN)
        if first.grad_fn and first.grad_fn != old.grad_fn:
            yield f"{who}'s grad_fn is now {first.grad_fn}."

    def _share(self, tensors: list[TensorState]) -> str:
        return f"{self.some(tensors)} {verb(tensors, 'shares', 'share')}"

    def _versions(self, new: TensorState, others: list[TensorState], are_told: bool) -> Sentences:
        """Tell what a write did to the version counters.

        `are_told` says whether the account has named the `others`.
        """
        if new.version is None:
            return
        unaware = [t for t in others if t.version == self._old(t).version]
        is_shared = bool(others) and all(tensor.version == new.version for tensor in others)
        if is_shared and are_told and len(unaware) in (0, len(others)):
            whose = "Their"
        else:
            whose = f"{self.call(new)}'s" if others and are_told else "Its"
        if new.version == self._old(new).version:
            whose = f"{self.call(new)}'s" if len(unaware) < len(others) else whose
            yield f"{whose} version stays {new.version}, so autograd cannot tell."
        elif unaware and unaware[0].version is not None:
            stays = f"{self.call(unaware[0])}'s stays {unaware[0].version}"
            now = f"{self.call(new)}'s version is now {new.version}"
            yield f"{now}, but {stays}, so autograd cannot tell."
        else:
            yield f"{whose} version is now {new.version}."


def _change_of(old: TensorState, new: TensorState) -> dict[str, object]:
    """The fields of a tensor's metadata that differ, with their new values."""
    return {key: getattr(new, key) for key in METADATA if getattr(old, key) != getattr(new, key)}


def _reshaping(old: TensorState, new: TensorState, who: str, lender: str) -> str:
    """The change to a tensor's metadata, if there is one."""
    new_shape = "" if geometry(old) == geometry(new) else shape(new)
    if new.storage != old.storage:
        storage = f"the storage of {lender}" if lender else f"another storage, of {size(new)}"
        dtype = f", as {new.dtype}" if new.dtype != old.dtype else ""
        return f"{who} now uses {storage}{dtype}{new_shape}."
    if new.data != old.data and old.is_copy_on_write and not new.is_copy_on_write:
        return (
            f"{who} changed in place, so it first got its own copy of the {size(new)}{new_shape}."
        )
    if new.data != old.data and new.data:
        return f"{who}'s data moved to a new block of {size(new)}{new_shape}."
    if new.storage_nbytes != old.storage_nbytes:
        return f"{who}'s storage now has {size(new)}{new_shape}."
    if new_shape:
        return f"{who} changed in place{new_shape}. No element moved."
    if new.requires_grad != old.requires_grad:
        return f"{who} {'now' if new.requires_grad else 'no longer'} requires grad."
    return f"{who}'s metadata changed." if _change_of(old, new) else ""
