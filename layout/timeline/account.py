"""What a statement did to the named tensors, in a line that a student can read."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from layout.rules.contiguity import is_packed
from layout.rules.formats import CONTIGUOUS
from layout.timeline.names import METADATA, Effects
from layout.timeline.tensors import Name, TensorState
from layout.wording import in_bytes, joined, listed

_SPELLED_OUT = 2
"""Of more tensors than this with the same effect, one sentence speaks for all."""
NO_CHANGE = "No named tensor changed."
_NOT_COPIED = "Nothing was copied."


def outcome(effects: Effects) -> dict[str, Any]:
    """The fields of a statement's last step. Empty if there is nothing to tell or to draw."""
    tensors = (*effects.freed, *effects.shown)
    redrawn = (*effects.dropped, *effects.touched, *effects.shown)
    fields = {"account": _account(effects), "tensors": tensors, "redrawn": redrawn}
    return fields if any(fields.values()) else {}


def opening(effects: Effects) -> dict[str, Any]:
    """The same for the start of a replay, whose tensors were there before and need no telling."""
    return {"redrawn": tuple(replace(tensor, effect="") for tensor in effects.bound)}


def _account(effects: Effects) -> str:
    told = _Sentences(effects)
    parts = (told.new, told.found, told.views, told.same, told.changes, told.unnamed, told.freed)
    return " ".join(_sentence(sentence) for part in parts for sentence in part())


class _Sentences:
    def __init__(self, effects: Effects) -> None:
        self.effects, self.names = effects, effects.names
        self.depth, self.scope = effects.function

    def new(self) -> Iterator[str]:
        tensors = [tensor for tensor in self.effects.bound if tensor.effect == "new"]
        groups = _grouped(tensors, lambda tensor: tensor.storage or -tensor.block)
        if len(groups) > _SPELLED_OUT:
            held = [group[0] for group in groups if group[0].data]
            nbytes = sum(t.storage_nbytes for t in held if isinstance(t.storage_nbytes, int))
            what = f"have new storages, {in_bytes(nbytes)} in all" if held else "are new"
            yield f"{self.some(tensors)} {what}."
            return
        for group in groups:
            first, who = group[0], self.some(group)
            has = "has" if len(group) == 1 else "share"
            lender = self.other(self.names.users_of(first.data), first, "storage")
            if not first.has_sizes or (first.kind and not first.data):
                yield f"{who} {_is(group)} a new {_kind(first)}{_shape(first)}."
            elif not first.storage:
                yield f"{who} {_is(group)} a tensor with no storage."
            elif first.is_copy_on_write and lender:
                yield f"{who} {has} a new storage that shares the data of {lender}, copy-on-write."
                yield "Nothing is copied until one of them is written."
            elif first.is_copy_on_write:
                yield f"{who} {has} a new copy-on-write storage of {_bytes(first)}."
            elif lender:
                yield f"{who} {has} a new storage over the data of {lender}. {_NOT_COPIED}"
            elif first.is_borrowed:
                lent = f"{_bytes(first)} that it borrows, as from a numpy array or shared memory"
                yield f"{who} {has} a new storage over {lent}."
            else:
                place = "" if first.device == "cpu" else f" on {first.device}"
                yield f"{who} {has} a new storage of {_bytes(first)}{place}."
                if len(group) == 1 and not (
                    _covers(first) and is_packed(CONTIGUOUS, first.sizes, first.strides)
                ):
                    yield f"It has {_geometry(first)}."
            yield from (*_lazy(first, None), *_autograd(first)) if len(group) == 1 else ()

    def found(self) -> Iterator[str]:
        tensors = [tensor for tensor in self.effects.bound if tensor.effect == "found"]
        unseen = "shared with something that the trace does not follow"
        if len(tensors) > 1:
            yield f"{self.some(tensors)} are {unseen}, so they may be older than this statement."
        elif tensors:
            (tensor,) = tensors
            over = f" over {_bytes(tensor)}" if tensor.data else ""
            yield f"{self.call(tensor)} is a {_kind(tensor)}{over}{_shape(tensor)}."
            yield f"It is {unseen}, so it may be older than this statement."
            yield from (*_lazy(tensor, None), *_autograd(tensor))

    def views(self) -> Iterator[str]:
        tensors = [tensor for tensor in self.effects.bound if tensor.effect == "view"]
        if len(tensors) > _SPELLED_OUT:
            is_alike = len({tensor.storage for tensor in tensors}) == 1
            owner = self.owner(tensors[0]) if is_alike else None
            of = self.call(owner) if owner else "older storages"
            yield f"{self.some(tensors)} are views of {of}."
        for tensor in tensors if len(tensors) <= _SPELLED_OUT else ():
            owner = self.owner(tensor)
            of = self.call(owner) if owner else "an older storage"
            if owner and owner.key not in self.effects.mentioned and owner.block != tensor.base:
                of = f"the same storage as {of}"
            dtype = tensor.dtype if owner and owner.dtype != tensor.dtype else ""
            yield f"{self.call(tensor)} is a view of {of}{_shape(tensor, dtype)}."
            base = next(self.names.names_of(tensor.base), None)
            if base and owner and base.block != owner.block:
                yield f"Its base is {self.call(base)}."
            yield from _lazy(tensor, owner)
            if owner and owner.requires_grad and not tensor.requires_grad:
                yield "It does not require grad."
            yield from _autograd(tensor)
        if tensors:
            yield _NOT_COPIED

    def same(self) -> Iterator[str]:
        tensors = [tensor for tensor in self.effects.bound if tensor.effect == "same"]
        if len(tensors) > _SPELLED_OUT:
            yield f"{self.some(tensors)} are new names for older tensors."
        fresh = {tensor.key for tensor in tensors}
        for tensor in tensors if len(tensors) <= _SPELLED_OUT else ():
            others = (t for t in self.names.names_of(tensor.block) if t.key not in fresh)
            if other := min(islice(others, 16), key=self.effects.rank, default=None):
                yield f"{self.call(tensor)} is another name for {self.call(other)}."
            elif last := self.names.last_named(tensor.block):
                was = "back" if last.key == tensor.key else f"the tensor that was {self.call(last)}"
                yield f"{self.call(tensor)} is {was}."
            else:
                yield f"{self.call(tensor)} names a tensor that was already there."
        if kept := self.effects.kept:
            yield f"{self.some(kept)} {_is(kept)} still the same tensor{'s' * (len(kept) > 1)}."
        if (tensors or kept) and not any(t.effect == "view" for t in self.effects.bound):
            yield _NOT_COPIED

    def changes(self) -> Iterator[str]:
        effects = self.effects
        changed = sorted(effects.changed, key=effects.rank)
        groups = _grouped(changed, lambda tensor: tensor.storage or -tensor.block)
        if len(groups) > _SPELLED_OUT:
            firsts = sorted((group[0] for group in groups), key=lambda tensor: tensor.block)
            pairs = [(effects.before[tensor.block], tensor) for tensor in firsts]
            if all(old.storage != new.storage for old, new in pairs):
                what = "now use other storages"
            elif all(old.requires_grad != new.requires_grad for old, new in pairs):
                what = f"{'now' if firsts[0].requires_grad else 'no longer'} require grad"
            else:
                what = "changed in place"
            yield f"{self.some(firsts)} {what}."
            return
        for group in groups:
            yield from self._change(group)
        lent = [t for t in effects.touched if effects.before[t.block].is_resizable > t.is_resizable]
        if lent:
            owner = self.call(min(lent, key=effects.rank))
            yield f"The storage of {owner} is lent to numpy, so it can no longer be resized."

    def _change(self, group: list[TensorState]) -> Iterator[str]:
        """The tensors of one storage, with the one that the statement names in front."""
        effects, (first, *others) = self.effects, group
        old, who = effects.before[first.block], self.call(first)
        lender = self.other(self.names.users_of(first.storage), first, "block")
        if reshaping := _reshaping(old, first, who, lender):
            yield reshaping
            if old.storage in effects.ended:
                yield "Its old storage is freed."
            if first.block not in effects.sees:
                if others:
                    yield f"The same goes for {self.some(others)}."
                return
        sure = [
            t for t in others if effects.sees.get(t.block) or _covers(t) or t.block == first.block
        ]
        apart = [t for t in effects.touched if t.storage and t.storage == first.storage]
        if first.block not in effects.sees:
            yield f"{who} was written in place, with the values that it had."
        else:
            seen = f", and {self.some(sure)} see{'s' * (len(sure) == 1)} it" if sure else ""
            yield f"{who} changed in place{seen}."
            known = set(map(id, sure))
            if unsure := [tensor for tensor in others if id(tensor) not in known]:
                yield f"{self.some(unsure)} {_share(unsure)} its storage, and may see it."
            if apart:
                shares = f"{self.some(apart)} {_share(apart)}"
                yield f"{shares} its storage, but no element that changed."
        yield from self._versions(old, first, [*others, *apart], first.block in effects.sees)
        if first.grad_fn and first.grad_fn != old.grad_fn:
            yield f"{who}'s grad_fn is now {first.grad_fn}."

    def _versions(
        self, old: TensorState, new: TensorState, others: list[TensorState], are_told: bool
    ) -> Iterator[str]:
        """`are_told` says whether the account has named the `others`."""
        if new.version is None:
            return
        unaware = [t for t in others if t.version == self.effects.before[t.block].version]
        whose = f"{self.call(new)}'s" if unaware else "Their" if others and are_told else "Its"
        if new.version == old.version:
            yield f"{whose} version stays {new.version}, so autograd cannot tell."
        elif unaware:
            stays = f"{self.call(unaware[0])}'s stays {unaware[0].version}"
            yield f"{whose} version is now {new.version}, but {stays}, so autograd cannot tell."
        else:
            yield f"{whose} version is now {new.version}."

    def unnamed(self) -> Iterator[str]:
        """Only a tensor's last name is worth a word, unless the statement deleted the name."""
        lost, said = [], (*self.effects.mentioned, *self.effects.assigned)
        for tensor in (t for t in self.effects.dropped if t.effect == "unnamed"):
            other = next(self.names.names_of(tensor.block), None)
            if other is None:
                lost.append(tensor)
            elif tensor.key in said and not self.names.named(tensor.key):
                yield f"The name {tensor.name} is gone, but {self.call(other)} holds its tensor."
        lost = [group[0] for group in _grouped(lost, lambda tensor: tensor.block)]
        if not lost:
            return
        views = (t for t in self.names.users_of(lost[0].storage) if t.base == lost[0].block)
        if len(lost) > 1:
            why = "live on without a name: something else holds them"
        elif view := self.other(views, lost[0], "block"):
            why = f"lives on without a name, as the base of {view}"
        elif lost[0].requires_grad or any(t.grad_fn for t in self.effects.bound):
            why = "lives on without a name: something else holds it, such as autograd's graph"
        else:
            why = "lives on without a name: something else holds it"
        yield f"{self.some(lost)} {why}."

    def freed(self) -> Iterator[str]:
        ended = self.effects.ended
        tensors = [group[0] for group in _grouped(self.effects.freed, lambda t: t.block)]
        gone = [
            group[0]
            for group in _grouped(tensors, lambda t: t.storage)
            if group[0].storage in ended
        ]
        if tensors:
            text, alive = f"{self.some(tensors)} {_is(tensors)} freed", None
            if len(gone) == 1:
                is_one = len({tensor.storage for tensor in tensors}) == 1
                whose = "its" if len(tensors) == 1 else "their" if is_one else "a"
                text += f", and so is {whose} storage of {_bytes(gone[0])}"
            elif gone:
                text += f", and so are {len(gone)} storages"
            elif alive := tensors[0].storage:
                user = self.other(self.names.users_of(alive), tensors[0], "block")
                whose = "its" if len(tensors) == 1 else "their"
                text += f", but {whose} storage lives on: {user or 'something else'} uses it"
            yield f"{text}."
        told = {tensor.storage for tensor in gone}
        if released := [t for t in self.effects.released if t.storage not in told]:
            what = "storage that {} had is" if len(released) == 1 else "storages that {} had are"
            yield f"The {what.format(self.some(released))} freed."

    # Naming

    def owner(self, view: TensorState) -> TensorState | None:
        """What it is a view of: a tensor that the statement names, or else the oldest."""
        mentioned = map(self.names.named, self.effects.mentioned)
        lost = sorted(self.effects.dropped, key=self.effects.rank)
        named = self.names.users_of(view.storage)
        said = (tensor for tensor in lost if tensor.key in self.effects.mentioned)
        for tensors in (said, mentioned, self.names.names_of(view.base), named, lost):
            for tensor in tensors:
                is_older = tensor and tensor.name and tensor.block <= self.effects.numbered
                if tensor and is_older and view.storage and tensor.storage == view.storage:
                    return tensor
        return next(self.names.names_of(view.base), None)  # A sparse base has no storage.

    def other(self, tensors: Iterable[TensorState], than: TensorState, by: str) -> str:
        """The name of the first that has one, and differs `by` some field."""
        others = (t for t in tensors if t.name and getattr(t, by) != getattr(than, by))
        return next(map(self.call, others), "")

    def call(self, tensor: TensorState) -> str:
        """Its name, and whose that is where it could be mistaken."""
        now = self.names.named(tensor.key)
        if now and now.block != tensor.block:
            return f"the old {tensor.name}"
        if tensor.scope and not now and (tensor.depth, tensor.scope) != self.effects.function:
            return f"{tensor.scope}'s {tensor.name}"
        is_hidden = tensor.depth < self.depth and self.names.named(
            Name(self.depth, self.scope, tensor.name)
        )
        if is_hidden:
            return (
                f"{tensor.scope}'s {tensor.name}" if tensor.scope else f"the global {tensor.name}"
            )
        return tensor.name

    def some(self, tensors: Sequence[TensorState]) -> str:
        """Two or three by name, and a count of the rest. One name may have had several."""
        first = tensors[: 3 if len(tensors) == 3 else 2]
        names: dict[str, None] = {}
        for tensor in first:
            name = self.call(tensor)
            names[f"an earlier {tensor.name}" if name in names else name] = None
        if len(names) < len(tensors):
            names[f"{len(tensors) - len(names):,} more"] = None
        return joined(list(names))


def _reshaping(old: TensorState, new: TensorState, who: str, lender: str) -> str:
    """The change to a tensor's metadata, if there is one."""
    shape = "" if _geometry(old) == _geometry(new) else _shape(new)
    if new.storage != old.storage:
        storage = f"the storage of {lender}" if lender else f"another storage, of {_bytes(new)}"
        dtype = f", as {new.dtype}" * (new.dtype != old.dtype)
        return f"{who} now uses {storage}{dtype}{shape}."
    if new.data != old.data and old.is_borrowed and not new.is_borrowed:
        return f"{who} changed in place, so it first got its own copy of the {_bytes(new)}{shape}."
    if new.data != old.data and new.data:
        return f"{who}'s data moved to a new block of {_bytes(new)}{shape}."
    if new.storage_nbytes != old.storage_nbytes:
        return f"{who}'s storage now has {_bytes(new)}{shape}."
    if shape:
        return f"{who} changed in place{shape}. No element moved."
    if new.requires_grad != old.requires_grad:
        return f"{who} {'now' if new.requires_grad else 'no longer'} requires grad."
    is_alike = all(getattr(old, name) == getattr(new, name) for name in METADATA)
    return "" if is_alike else f"{who}'s metadata changed."


def _geometry(tensor: TensorState) -> str:
    if not tensor.has_sizes:
        return ""
    text = f"sizes {listed(tensor.sizes)}"
    if tensor.strides:
        text += f", strides {listed(tensor.strides)}"
    if tensor.storage_offset:
        text += f", offset {tensor.storage_offset}"
    return text


def _shape(tensor: TensorState, dtype: str = "") -> str:
    """The end of a sentence about it."""
    facts = ", ".join(filter(None, (dtype, _geometry(tensor))))
    return facts and f": {facts}"


def _kind(tensor: TensorState) -> str:
    return f"{tensor.kind} tensor".lstrip()


def _lazy(tensor: TensorState, owner: TensorState | None) -> Iterator[str]:
    for bit in tensor.lazy:
        if not owner or bit not in owner.lazy:
            yield f"Its {bit.lower()} bit changes each value as it is read."


def _autograd(tensor: TensorState) -> Iterator[str]:
    if tensor.grad_fn:
        yield f"Its grad_fn is {tensor.grad_fn}."
    elif tensor.requires_grad:
        yield "It requires grad."


def _covers(tensor: TensorState) -> bool:
    """Whether it has as many elements as its storage, and repeats none by a stride of 0."""
    if not tensor.is_strided or 0 in tensor.strides:
        return False
    return math.prod(map(int, tensor.sizes)) * tensor.itemsize == tensor.storage_nbytes


def _bytes(tensor: TensorState) -> str:
    return in_bytes(tensor.storage_nbytes)


def _is(tensors: Sequence[TensorState]) -> str:
    return "is" if len(tensors) == 1 else "are"


def _share(tensors: Sequence[TensorState]) -> str:
    return "shares" if len(tensors) == 1 else "share"


def _sentence(text: str) -> str:
    """A variable keeps its case, even at the start."""
    return f"T{text[1:]}" if text.startswith("the ") else text


def _grouped(
    tensors: Iterable[TensorState], key: Callable[[TensorState], Hashable]
) -> list[list[TensorState]]:
    groups: dict[Hashable, list[TensorState]] = {}
    for tensor in tensors:
        groups.setdefault(key(tensor), []).append(tensor)
    return list(groups.values())
