"""Which variable holds which tensor, and what one statement did to each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.typing import NDArray

from layout.timeline.tensors import Name, TensorState

_PLACEMENT = ("sizes", "strides", "storage_offset")
METADATA = (
    *(*_PLACEMENT, "storage", "storage_nbytes", "data"),
    *("dtype", "device", "lazy", "requires_grad", "is_strided", "note"),
)
_MOST_ELEMENTS_TRIED = 1 << 22
_SUBJECTS = 8


@dataclass
class Observed:
    """What the feeds saw of one statement. Numbers are those of blocks."""

    bound: dict[Name, int | None] = field(default_factory=dict)
    """The names that now hold another tensor, or none."""
    tensors: dict[int, TensorState] = field(default_factory=dict)
    """The tensors that are new, or may have changed."""
    written: dict[int, NDArray[np.bool_]] = field(default_factory=dict)
    """Which bytes of a data block changed, as far as it is watched."""
    ended: list[int] = field(default_factory=list)
    maybe_older: set[int] = field(default_factory=set)
    """Tensors that are first seen now, but share something with an owner that is out of sight."""


@dataclass
class Effects:
    """What one statement did. Numbers are those of blocks."""

    names: Names
    numbered: int
    """Blocks with higher numbers than this are the statement's own."""
    function: tuple[int, str]
    """The depth and name of the function that the statement is in."""
    mentioned: Sequence[Name]
    assigned: Sequence[Name]
    before: dict[int, TensorState]
    ended: set[int]
    bound: list[TensorState] = field(default_factory=list)
    """Names that hold another tensor than they did."""
    kept: list[TensorState] = field(default_factory=list)
    """Names that were assigned the tensor that they already held."""
    changed: list[TensorState] = field(default_factory=list)
    sees: dict[int, bool | None] = field(default_factory=dict)
    """True for a tensor whose elements changed, and None for one whose may have."""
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
        """The tensors that it mentions come first among those it affected, then the oldest."""
        exact = len(self.mentioned)
        ranked = sorted((min(self.rank(tensor), exact), tensor.block) for tensor in self.shown)
        blocks = [block for _, block in ranked[:_SUBJECTS]]
        return tuple(dict.fromkeys((*blocks, *self.names.held_by(self.mentioned))))

    def rank(self, tensor: TensorState) -> int:
        """How early the statement mentions it, or else what it is inside of."""
        if tensor.key in self.mentioned:
            return self.mentioned.index(tensor.key)
        outer = (
            index
            for index, (depth, _, path) in enumerate(self.mentioned)
            if depth == tensor.depth and tensor.name.startswith((f"{path}.", f"{path}["))
        )
        return len(self.mentioned) + next(outer, len(self.mentioned))


def differing(before: bytes, after: bytes) -> NDArray[np.bool_]:
    return np.asarray(np.frombuffer(before, np.uint8) != np.frombuffer(after, np.uint8))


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
        self._numbered = 0
        """Blocks with higher numbers than this are the running statement's."""

    def update(
        self,
        seen: Observed,
        numbered: int,
        function: tuple[int, str] = (0, ""),
        mentioned: Sequence[Name] = (),
        assigned: Sequence[Name] = (),
    ) -> Effects:
        """End a statement, which `mentioned` some names and `assigned` to some."""
        before = {n: self._states[n] for n in seen.tensors if n in self._states}
        effects = Effects(
            self, self._numbered, function, mentioned, assigned, before, set(seen.ended)
        )
        for name, number in seen.bound.items():
            if name in self.bound and self.bound[name] != number:
                effects.dropped.append(self._unbind(name, effects.ended))
        effects.freed += (tensor for tensor in effects.dropped if tensor.effect == "freed")
        told = {tensor.block: tensor for tensor in effects.freed}
        for number in seen.ended:
            self._end(number, told.get(number), effects)
        for state in seen.tensors.values():
            self._store(state)
        self._compare(seen, effects)
        changed = {tensor.key for tensor in effects.changed}
        kept = (name for name in assigned if name in self.bound and name not in changed)
        effects.kept += (self._as(name, "same") for name in kept)
        for name, number in seen.bound.items():
            if number in self._states and name not in self.bound:
                effects.bound.append(self._bind(name, number, number in seen.maybe_older))
        if seen.bound or effects.shown:  # Else what was made is on its way, as a `return` value is.
            self._numbered = numbered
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

    def _bind(self, name: Name, number: int, may_be_older: bool) -> TensorState:
        self.bound[name], self._names[number][name] = number, None
        state = self._states[number]
        if number <= self._numbered:
            return self._as(name, "same")
        if any(part and part <= self._numbered for part in (state.storage, state.base)):
            return self._as(name, "view")
        return self._as(name, "found" if may_be_older else "new")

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

    def _end(self, number: int, told: TensorState | None, effects: Effects) -> None:
        """`told` is the tensor under a name that it lost in this statement."""
        self._users.pop(number, None)
        if last := self._outlived.pop(number, None):
            effects.released.append(last)
        if number not in self._states:
            return
        for name in list(self._names[number]):  # A simulated one can be freed under its name.
            effects.dropped.append(self._unbind(name, effects.ended))
        if not told and (last := self.last_named(number)):
            effects.freed.append(told := _named(last, last.key, "freed"))
        state = self._states.pop(number)
        for part in (state.storage, state.data):
            self._users.get(part, {}).pop(number, None)
        if told and state.storage and state.storage not in effects.ended:
            self._outlived[state.storage] = told
        del self._names[number]
        self._last_name.pop(number, None)

    def _compare(self, seen: Observed, effects: Effects) -> None:
        """Sort out the tensors that keep a name."""
        target = next((name for name in effects.mentioned if name in self.bound), None)
        for number, old in effects.before.items():
            new = self._states[number]
            sees = _sees(old, new, seen.written.get(new.data or 0))
            if old == new and not sees:
                continue
            moved = any(getattr(old, name) != getattr(new, name) for name in METADATA)
            for name in self._names.get(number, ()):
                if sees is not False:
                    effects.sees[number] = sees
                is_target = old.version != new.version and name == target
                if moved or sees is not False or is_target:
                    effects.changed.append(self._as(name, "changed"))
                else:
                    effects.touched.append(self._as(name, ""))


def _named(state: TensorState, name: Name, effect: str) -> TensorState:
    depth, scope, path = name
    named = object.__new__(TensorState)  # `dataclasses.replace` takes five times as long.
    vars(named).update(vars(state), depth=depth, scope=scope, name=path, effect=effect)
    return named


def _sees(old: TensorState, new: TensorState, written: NDArray[np.bool_] | None) -> bool | None:
    """Whether any of a tensor's elements changed. None if that cannot be told."""
    if new.data != old.data:
        return False
    if new.is_strided and written is not None:
        sizes, strides = cast("tuple[tuple[int, ...], tuple[int, ...]]", (new.sizes, new.strides))
        start, steps = (
            cast(int, new.storage_offset) * new.itemsize,
            [s * new.itemsize for s in strides],
        )
        sizes = tuple(
            size if step else min(size, 1) for size, step in zip(sizes, steps, strict=True)
        )
        if 0 <= math.prod(sizes) <= _MOST_ELEMENTS_TRIED:
            try:
                own = np.ndarray((*sizes, new.itemsize), bool, written, start, (*steps, 1))
            except (ValueError, TypeError, OverflowError):
                pass  # It reaches past the bytes that are watched.
            else:
                return bool(own.any())
    is_placed_alike = all(getattr(old, name) == getattr(new, name) for name in _PLACEMENT)
    is_read_alike = old.values and new.values and (old.dtype, old.lazy) == (new.dtype, new.lazy)
    if is_placed_alike and is_read_alike and old.values != new.values:
        return True
    is_written = old.version != new.version or (written is not None and written.any())
    return None if is_written and is_placed_alike else False
