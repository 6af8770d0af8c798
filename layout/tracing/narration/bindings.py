"""Sentences about the names that a statement gave: to new tensors, to views, and to old ones."""

from __future__ import annotations

from itertools import islice

from layout.rules.contiguity import is_packed
from layout.rules.formats import CONTIGUOUS
from layout.timeline.tensors import TensorState
from layout.tracing.narration.facts import Birth, How
from layout.tracing.narration.names import RESULT
from layout.tracing.narration.phrases import (
    SPELLED_OUT,
    Phrases,
    Sentences,
    by_storage,
    geometry,
    numel,
    shape,
    size,
    verb,
)
from layout.tracing.places import line_from
from layout.wording import in_bytes, joined

_MOST_OWNERS = 3
_NAMES_TRIED = 16


class Bindings(Phrases):
    def new(self) -> Sentences:
        tensors = self._with("new")
        groups = by_storage(tensors)
        if len(groups) <= SPELLED_OUT:
            for group in groups:
                yield from self._new(group)
            return
        held = [group[0] for group in groups if group[0].data]
        nbytes = sum(t.storage_nbytes for t in held if isinstance(t.storage_nbytes, int))
        what = f"have new storages, {in_bytes(nbytes)} in all" if held else "are new"
        yield f"{self.some(tensors)} {what}."

    def _new(self, group: list[TensorState]) -> Sentences:
        first, who, has = group[0], self.some(group), verb(group, "has", "share")
        birth = self.effects.seen.births[first.block]
        assert birth
        lender = self.other(self.names.users_of(first.data), first, "storage")
        if not first.has_sizes or (first.kind and not first.data):
            yield f"{who} {verb(group)} a new {_kind(first)}{shape(first)}."
        elif not first.storage:
            yield f"{who} {verb(group)} a tensor with no storage."
        elif first.is_copy_on_write and lender:
            yield f"{who} {has} a new storage that shares the data of {lender}, copy-on-write."
            yield "Nothing is copied until one of them is written."
        elif first.is_copy_on_write:
            yield f"{who} {has} a new copy-on-write storage of {size(first)}."
        elif lender:
            yield f"{who} {has} a new storage over the data of {lender}."
            yield from self.not_copied()
        elif first.is_borrowed and birth.how in (How.FILLED, How.GIVEN):
            lent = f"{size(first)} that it borrows, as from a numpy array or shared memory"
            yield f"{who} {has} a storage over {lent}."
        else:
            yield from self._made(group, birth)
        if len(group) == 1:
            yield from (*_lazy(first, None), *_autograd(first))

    def _made(self, group: list[TensorState], birth: Birth) -> Sentences:
        first, who, has = group[0], self.some(group), verb(group, "has", "share")
        storage = f"storage of {size(first)}"
        if first.device != "cpu":
            storage += f" on {first.device}"
        if copy := birth.copy:
            source = self.source(copy.source)
            is_whole = len(group) == 1 and _nbytes(first) == copy.nbytes
            what = "is a copy" if is_whole else f"{verb(group, 'is a view', 'are views')} of a copy"
            what = what.replace("is a copy", "began as a copy") if birth.was_written else what
            of = f" of {source}" if source else ""
            yield f"{who} {what}{of}, made by {copy.operator}{copy.reason and f': {copy.reason}'}."
            later = ", which has been written since" if birth.was_written else ""
            yield f"{verb(group, 'It', 'They')} {has} a new {storage}{later}."
        elif birth.how is How.GIVEN:
            yield f"{who} {has} a {storage} that no operator made, as when a file is loaded."
        else:
            how = {
                How.COMPUTED: f", computed by {birth.operator}",
                How.UNWRITTEN: f", allocated by {birth.operator}",
            }.get(birth.how, f", made by {birth.operator}")
            later = " and then written" if birth.was_written else ""
            yield f"{who} {has} a new {storage}{birth.operator and how + later}."
            if birth.lost_channels_last:
                yield "Its input was channels-last, and it is not."
        if len(group) == 1 and not _is_whole_and_contiguous(first):
            yield f"It has {geometry(first)}."

    def found(self) -> Sentences:
        tensors = self._with("found")
        if len(tensors) > SPELLED_OUT:
            births = [self.effects.seen.births.get(tensor.block) for tensor in tensors]
            age = "are older than" if all(births) else "were not seen being made in"
            yield f"{self.some(tensors)} use storages that {age} this statement."
            return
        for tensor in tensors:
            over = f" over {size(tensor)}" if tensor.data else ""
            yield f"{self.call(tensor)} is a {_kind(tensor)}{over}{shape(tensor)}."
            birth = self.effects.seen.births.get(tensor.block)
            if birth and birth.place:
                line = line_from(birth.place, self.effects.setting.place)
                when = "an earlier run of this line" if line == "this line" else line
                yield f"Its storage is older than this statement: {when} made it."
            elif birth:
                yield "Its storage is older than this statement."
            elif tensor.is_borrowed:
                yield "It borrows that memory, as from a buffer or a file."
            else:
                yield "No operator was seen to make it, so it may be older than this statement."
            yield from (*_lazy(tensor, None), *_autograd(tensor))

    def views(self) -> Sentences:
        tensors = self._with("view")
        if len(tensors) <= SPELLED_OUT:
            for tensor in tensors:
                yield from self._view(tensor)
            return
        owners = [self._owner(tensor) for tensor in tensors]
        names = list(dict.fromkeys(name for _, name in owners))
        if len(names) == 1:
            yield f"{self.some(tensors)} are views of {names[0]}."
        elif len(names) == len(tensors) <= _MOST_OWNERS:
            yield f"{self.some(tensors)} are views of {joined(names)}, in that order."
        else:
            yield f"{self.some(tensors)} are views of older storages."

    def _view(self, tensor: TensorState) -> Sentences:
        owner, of = self._owner(tensor)
        dtype = tensor.dtype if owner and owner.dtype != tensor.dtype else ""
        yield f"{self.call(tensor)} is a view of {of}{shape(tensor, dtype)}."
        base = next(self.names.names_of(tensor.base), None)
        if base and owner and base.block != owner.block:
            yield f"Its base is {self.call(base)}."
        yield from _lazy(tensor, owner)
        if owner and owner.requires_grad and not tensor.requires_grad:
            yield "It does not require grad."
        yield from _autograd(tensor)

    def _owner(self, view: TensorState) -> tuple[TensorState | None, str]:
        """What a view was made from, and the words for it. With no witness, only its storage."""
        parents = self.effects.seen.parents.get(view.block, ())
        if parent := next(filter(None, map(self.as_it_was_named, parents)), None):
            return parent, self.call(parent)
        mentioned = filter(None, map(self.names.named, self.effects.setting.mentioned))
        users = islice(self.names.users_of(view.storage), _NAMES_TRIED)
        blocks = (t.block for t in (*self.effects.dropped, *mentioned, *users))
        older = (self.as_it_was_named(block) for block in dict.fromkeys(blocks))
        sharing = [t for t in older if t and view.storage and t.storage == view.storage]
        said = [t for t in sharing if t.key in self.effects.setting.mentioned]
        base = self.as_it_was_named(view.base or 0)
        # Had an operator made a real view of the one that is mentioned, `parents` would tell.
        is_heard = self.effects.seen.heard_operators and view.block in self.effects.seen.parents
        if len(said) == 1 and (len(sharing) == 1 or not is_heard):
            return said[0], self.call(said[0])
        if base:
            return base, self.call(base)
        if sharing:
            nearest = (said or sharing)[0]
            return nearest, f"the same storage as {self.call(nearest)}"
        return None, "an older storage"

    def same(self) -> Sentences:
        tensors = self._with("same")
        if len(tensors) > SPELLED_OUT:
            yield f"{self.some(tensors)} are new names for older tensors."
        for tensor in tensors if len(tensors) <= SPELLED_OUT else ():
            others = (t for t in self.names.names_of(tensor.block) if t.key not in self._fresh)
            other = min(islice(others, _NAMES_TRIED), key=self.effects.rank, default=None)
            if other and tensor.name == RESULT:
                yield f"{tensor.scope} returns {self.call(other)}."
            elif other:
                yield f"{self.call(tensor)} is another name for {self.call(other)}."
            elif last := self.names.last_named(tensor.block):
                was = "back" if last.key == tensor.key else f"the tensor that was {self.call(last)}"
                yield f"{self.call(tensor)} is {was}."
            else:
                yield f"{self.call(tensor)} names a tensor that was already there."
        if kept := self.effects.kept:
            still = verb(kept, "is still the same tensor", "are still the same tensors")
            yield f"{self.some(kept)} {still}."

    def without_a_copy(self) -> Sentences:
        if self.effects.kept or self._with("view") or self._with("same"):
            yield from self.not_copied()

    def not_copied(self) -> Sentences:
        if self.effects.seen.copied_nothing:
            yield "Nothing was copied."

    def _with(self, effect: str) -> list[TensorState]:
        return [tensor for tensor in self.effects.bound if tensor.effect == effect]


def _kind(tensor: TensorState) -> str:
    return f"{tensor.kind} tensor".lstrip()


def _lazy(tensor: TensorState, owner: TensorState | None) -> Sentences:
    for bit in tensor.lazy:
        if not owner or bit not in owner.lazy:
            yield f"Its {bit.lower()} bit changes each value as it is read."


def _autograd(tensor: TensorState) -> Sentences:
    if tensor.grad_fn:
        yield f"Its grad_fn is {tensor.grad_fn}."
    elif tensor.requires_grad:
        yield "It requires grad."


def _nbytes(tensor: TensorState) -> int | None:
    return numel(tensor) * tensor.itemsize if tensor.is_strided else None


def _is_whole_and_contiguous(tensor: TensorState) -> bool:
    is_whole = _nbytes(tensor) == tensor.storage_nbytes
    return is_whole and is_packed(CONTIGUOUS, tensor.sizes, tensor.strides)
