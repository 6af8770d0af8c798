"""Which variable holds which tensor, and what one statement did to each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from layout.timeline.copies import Place
from layout.timeline.tensors import Name, TensorState
from layout.tracing.narration.facts import Observed
from layout.tracing.narration.sight import Sight, sight_of

METADATA = (
    *("sizes", "strides", "storage_offset", "storage", "storage_nbytes", "data"),
    *("dtype", "device", "lazy", "requires_grad", "is_strided", "note"),
)
RESULT = "<result>"
"""The variable that stands for what a function returns."""
_SUBJECTS = 8


class Setting(NamedTuple):
    """The statement that has ended."""

    numbered: int
    """Blocks with higher numbers than this came into sight while it ran."""
    place: Place | None = None
    function: tuple[int, str] = (0, "")
    """The depth and name of the function that it is in."""
    mentioned: Sequence[Name] = ()
    assigned: Sequence[Name] = ()


@dataclass
class Effects:
    """What one statement did. Numbers are those of blocks."""

    names: Names
    setting: Setting
    seen: Observed
    before: dict[int, TensorState]
    bound: list[TensorState] = field(default_factory=list)
    """Names that hold another tensor than they did."""
    back_in_sight: list[TensorState] = field(default_factory=list)
    """Names that are to be drawn again, with no word."""
    kept: list[TensorState] = field(default_factory=list)
    """Names that were assigned the tensor that they already held."""
    changed: list[TensorState] = field(default_factory=list)
    sees: dict[int, Sight] = field(default_factory=dict)
    """For the tensors whose elements were written, or may have been."""
    changed_unnamed: list[TensorState] = field(default_factory=list)
    """Those of them that have lost their names, each under its last."""
    touched: list[TensorState] = field(default_factory=list)
    """Tensors that stayed as they were, though something that they point at did not."""
    dropped: list[TensorState] = field(default_factory=list)
    """Names that let go of a tensor, which is then `freed` or only `unnamed`."""
    freed: list[TensorState] = field(default_factory=list)
    released: list[TensorState] = field(default_factory=list)
    """Tensors that were freed earlier, whose storage has now followed."""

    @property
    def shown(self) -> tuple[TensorState, ...]:
        return (*self.bound, *self.changed, *self.kept)

    @property
    def subject(self) -> tuple[int, ...]:
        """The blocks that the statement is about: those that it mentions, then the oldest."""
        exact = len(self.setting.mentioned)
        ranked = sorted((min(self.rank(tensor), exact), tensor.block) for tensor in self.shown)
        blocks = [block for _, block in ranked[:_SUBJECTS]]
        return tuple(dict.fromkeys((*blocks, *self.names.held_by(self.setting.mentioned))))

    def rank(self, tensor: TensorState) -> int:
        """How early the statement mentions a tensor, or else the container that holds it."""
        if tensor.key in self.setting.mentioned:
            return self.setting.mentioned.index(tensor.key)
        outer = (
            index
            for index, (depth, _, path) in enumerate(self.setting.mentioned)
            if depth == tensor.depth and tensor.name.startswith((f"{path}.", f"{path}["))
        )
        return len(self.setting.mentioned) + next(outer, len(self.setting.mentioned))


class Names:
    def __init__(self) -> None:
        self.bound: dict[Name, int] = {}
        self._states: dict[int, TensorState] = {}
        """Every live tensor that is known, with or without a name."""
        self._names: dict[int, dict[Name, None]] = defaultdict(dict)
        self._last_name: dict[int, Name] = {}
        self._users: dict[int | None, dict[int, None]] = defaultdict(dict)
        """The known tensors of each storage or data block, oldest first."""
        self._outlived: dict[int, TensorState] = {}
        """For a storage with no such tensor, the last that had a name."""

    def update(self, seen: Observed, setting: Setting) -> Effects:
        """Take in what the witnesses saw of a statement, and give its effects."""
        before = {n: self._states[n] for n in seen.tensors if n in self._states}
        effects, ended = Effects(self, setting, seen, before), set(seen.ended)
        for name, number in seen.bound.items():
            if name in self.bound and self.bound[name] != number:
                effects.dropped.append(self._unbind(name, ended))
        effects.freed += (tensor for tensor in effects.dropped if tensor.effect == "freed")
        told = {tensor.block: tensor for tensor in effects.freed}
        for number in seen.ended:
            self._end(number, told.get(number), ended, effects)
        for state in seen.tensors.values():
            self._store(state)
        self._compare(seen, effects)
        changed = {tensor.key for tensor in effects.changed}
        kept = (name for name in setting.assigned if name in self.bound and name not in changed)
        effects.kept += (self._as(name, "same") for name in kept)
        for name, number in seen.bound.items():
            if number in self._states and name not in self.bound:
                effects.bound.append(self._bind(name, number, seen, setting.numbered))
        return effects

    def held_by(self, names: Sequence[Name]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self.bound[name] for name in names if name in self.bound))

    # What an account asks

    def names_of(self, block: int | None) -> Iterator[TensorState]:
        return (self._as(name, "") for name in self._names.get(block or 0, ()))

    def users_of(self, block: int | None) -> Iterator[TensorState]:
        """The tensors over a storage or a data block, each under its first name, if it has one."""
        for number in self._users.get(block, ()):
            yield next(self.names_of(number), self._states[number])

    def last_named(self, block: int) -> TensorState | None:
        """A tensor as it was last called, or a storage's last tensor."""
        if block in self._last_name:
            return _named(self._states[block], self._last_name[block], "")
        return self._outlived.get(block)

    def named(self, name: Name) -> TensorState | None:
        return self._as(name, "") if name in self.bound else None

    # Keeping track

    def _as(self, name: Name, effect: str) -> TensorState:
        return _named(self._states[self.bound[name]], name, effect)

    def _bind(self, name: Name, number: int, seen: Observed, numbered: int) -> TensorState:
        self.bound[name], self._names[number][name] = number, None
        state = self._states[number]
        if number <= numbered:
            return self._as(name, "same")
        if any(part and part <= numbered for part in (state.storage, state.base)):
            return self._as(name, "view")
        birth = seen.births.get(number)
        return self._as(name, "new" if birth and not birth.is_older else "found")

    def _unbind(self, name: Name, ended: set[int]) -> TensorState:
        state = self._as(name, "freed" if self.bound[name] in ended else "unnamed")
        del self._names[self.bound.pop(name)][name]
        self._last_name[state.block] = name
        return state

    def _store(self, state: TensorState) -> None:
        old, self._states[state.block] = self._states.get(state.block), state
        before = (old.storage, old.data) if old else (None, None)
        for was, now in zip(before, (state.storage, state.data), strict=True):
            if was != now:
                self._users[was].pop(state.block, None)
                self._users[now].update({state.block: None} if now else {})

    def _end(
        self, number: int, told: TensorState | None, ended: set[int], effects: Effects
    ) -> None:
        """Forget a freed block. `told` is its tensor, under a name that it has just lost."""
        self._users.pop(number, None)
        if last := self._outlived.pop(number, None):
            effects.released.append(last)
        if number not in self._states:
            return
        for name in list(self._names[number]):  # A simulated one can be freed under its name.
            effects.dropped.append(self._unbind(name, ended))
        if not told and (last := self.last_named(number)):
            effects.freed.append(told := _named(last, last.key, "freed"))
        state = self._states.pop(number)
        for part in (state.storage, state.data):
            self._users.get(part, {}).pop(number, None)
        if told and state.storage and state.storage not in ended:
            self._outlived[state.storage] = told
        del self._names[number]
        self._last_name.pop(number, None)

    def _compare(self, seen: Observed, effects: Effects) -> None:
        """Sort out the tensors that were there before, and still are."""
        for number, old in effects.before.items():
            new = self._states[number]
            sight = sight_of(old, new, seen)
            if old == new and not sight:
                continue
            if sight:
                effects.sees[number] = sight
            has_changed = sight or any(getattr(old, key) != getattr(new, key) for key in METADATA)
            for name in self._names.get(number, ()):
                if has_changed:
                    effects.changed.append(self._as(name, "changed"))
                else:
                    effects.touched.append(self._as(name, ""))
            if has_changed and not self._names.get(number) and (last := self.last_named(number)):
                effects.changed_unnamed.append(last)


def _named(state: TensorState, name: Name, effect: str) -> TensorState:
    depth, scope, path = name
    named = object.__new__(TensorState)  # `dataclasses.replace` takes five times as long.
    vars(named).update(vars(state), depth=depth, scope=scope, name=path, effect=effect)
    return named
