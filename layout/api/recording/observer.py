"""At the end of a statement: read the variables, ask both feeds, and write the account."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from layout.api.recording import failures
from layout.api.recording.instrument import Statement
from layout.api.recording.variables import Scope, Search
from layout.memory.block import Block
from layout.memory.events import Trace
from layout.sources import probes, this_torch
from layout.timeline.account import NO_CHANGE, opening, outcome
from layout.timeline.heap_steps import HeapSteps
from layout.timeline.names import Names, Observed
from layout.timeline.steps import Step
from layout.timeline.tensors import Name, TensorState
from layout.timeline.timeline import Timeline
from layout.wording import counted

if TYPE_CHECKING:
    from layout.timeline.torch_steps import TorchSteps


class Observer:
    def __init__(self, real_addresses: bool) -> None:
        self.timeline = Timeline()
        self.heap = HeapSteps(self.timeline, real_addresses)
        self.torch: TorchSteps | None = None
        """Made when the first real tensor turns up."""
        self.first_names: dict[int, str] = {}
        """By the number of a block."""
        self._real_addresses = real_addresses
        self._names = Names()
        self._addresses: dict[Name, int] = {}
        self._handles: dict[Name, Block] = {}
        self._scope = Scope(0, "", {})
        """The function that was last running, without its variables."""

    def real(self) -> TorchSteps:
        from layout.timeline.torch_steps import TorchSteps

        self.torch = self.torch or TorchSteps(self.timeline, self._real_addresses)
        return self.torch

    def start(self, traces: Sequence[Trace], scopes: Sequence[Scope]) -> None:
        """In a notebook, earlier cells have left tensors and simulators."""
        seen, search = Observed(), Search(scopes)
        for trace in traces:
            self.heap.start(trace)
        self._observe_simulated(search, seen)
        if search.names or search.spare:
            self._observe_real(search, False, seen)
        effects = self._names.update(seen, self.timeline.numbered)
        self._note_names(effects.bound)
        text = f"The notebook has {counted(len(effects.bound), 'tensor')} already."
        if self.torch:
            self.timeline.add(Step("start", 0, text, stands_alone=True), self.torch.blocks())
        self.timeline.end_statement((), account=text, **opening(effects))

    def end_statement(self, statement: Statement, line: int, scopes: Sequence[Scope]) -> None:
        local, left = scopes[-1], self._scope
        self._scope, has_returned = local._replace(variables={}), left.depth > local.depth
        mentioned = self._resolve(statement.paths, local)
        assigned = self._resolve(statement.assigned, local)
        seen, search = Observed(), Search(scopes)
        self._observe_simulated(search, seen)
        if search.names or search.spare or self.torch:
            if statement.kind == "entry":
                # An earlier call's variable may have had the same name and the same address.
                self._addresses |= {
                    name: 0 for name in self._addresses if name.depth >= local.depth
                }
            origin = self._resolve([statement.origin], local)[0]
            is_empty = statement.origin == "*" or (self.torch and self.torch.is_unwritten(origin))
            self._observe_real(search, bool(is_empty), seen, statement.kind == "entry")
        function = local.depth, local.function
        effects = self._names.update(seen, self.timeline.numbered, function, mentioned, assigned)
        fields = outcome(effects)
        self._note_names(effects.bound)
        is_real = self.torch and any(map(self.torch.snapshot, mentioned))
        if fields.get("account") and statement.kind == "entry":
            fields["account"] = f"In {local.function}, {fields['account']}"
        elif is_real and statement.kind == "simple" and not (fields or has_returned):
            fields["account"] = NO_CHANGE
        if fields:
            blocks = self.torch.blocks() if self.torch else []
            if blocks or not self.timeline.running:
                quiet = f"{left.function} returns, and its names go." if has_returned else NO_CHANGE
                fields["account"] = fields["account"] or quiet
                self.timeline.add(Step("line", line, fields["account"], stands_alone=True), blocks)
        self.timeline.end_statement((*effects.subject, *self._others(mentioned)), **fields)

    def say(self, text: str, line: int, statement: Statement | None) -> None:
        paths = statement.paths if statement else ()
        names = self._resolve(paths, self._scope)
        text = self.heap.mirror.without_addresses(text)
        self.timeline.say(text, line, (*self._names.held_by(names), *self._others(names)))

    def explain(
        self, error: BaseException, statement: Statement, attempt: failures.Attempt, scope: Scope
    ) -> None:
        """Add a step for one of torch's errors about views, overlap or in-place changes."""
        names, lines = self._resolve(statement.paths, scope), []
        if stale := failures.stale_write(error, self.timeline.steps):
            saved, sentence = stale
            names, lines = [saved.key], [sentence]
        if "view" in str(error):
            known = filter(None, map(self._names.named, names))
            names += [base.key for view in known for base in self._names.names_of(view.base)]
        found = ((name.path, self.torch and self.torch.snapshot(name)) for name in names)
        lines += failures.explanation(error, {path: each for path, each in found if each}, attempt)
        message = str(error).strip().splitlines()[0].partition(" Hint:")[0]
        text = f"raises {type(error).__name__}: {message}"
        why = "\n".join(lines)
        self.timeline.add(Step("call", statement.line, text, why=why, stands_alone=True))
        self.timeline.end_statement(self._names.held_by(names), account=text)

    def _note_names(self, tensors: Sequence[TensorState]) -> None:
        for tensor in tensors:
            self.first_names.setdefault(tensor.block, tensor.name)
        for tensor in tensors:
            if tensor.base:
                self.first_names.setdefault(tensor.base, f"{tensor.name}._base")

    def _resolve(self, paths: Sequence[str], scope: Scope) -> list[Name]:
        """A path is the function's if its variable is, or was until just now."""
        names = [Name(scope.depth, scope.function, path) for path in paths]
        return [
            name
            if _variable(name.path) in scope.variables or name in self._names.bound
            else Name(0, "", name.path)
            for name in names
        ]

    def _others(self, names: Sequence[Name]) -> tuple[int, ...]:
        """The blocks of the simulated objects among `names` that are no tensors."""
        blocks = (self._handles.get(name) for name in names if name not in self._names.bound)
        return tuple(filter(None, (self.heap.number(block) for block in blocks if block)))

    def _observe_simulated(self, search: Search, seen: Observed) -> None:
        held = {
            name: handle.block
            for name, handle in search.handles.items()
            if handle.parent is None and not handle.is_gone() and self.heap.number(handle.block)
        }
        changes, self._handles = _changes(self._handles, held), held
        tensors: dict[Name, Block | None] = {}
        for name, block in changes.items():
            is_tensor = block and search.handles[name].STRUCT == "TensorImpl"
            tensors[name] = block if is_tensor else None
            if block and (number := self.heap.number(block)):
                self.first_names.setdefault(number, name.path)
        self.heap.observe(tensors, seen)

    def _observe_real(
        self, search: Search, is_empty: bool, seen: Observed, is_entry: bool = False
    ) -> None:
        addresses = this_torch.addresses(search.tensors)
        if search.spare:
            self._name_spares(search, addresses)
        held = dict(zip(search.names, addresses, strict=True))
        changes, self._addresses = _changes(self._addresses, held), held
        by_address = dict(zip(addresses, search.tensors, strict=True)) if changes else {}
        named = [(name, address) for name, address in changes.items() if address]
        by_address = {address: by_address[address] for _, address in named}
        strays = search.strays(by_address, named) if named else {}
        if is_entry and sys.version_info < (3, 11):  # The caller's stack still has the arguments.
            strays = {address: count - 1 for address, count in strays.items()}
        bound = {name: by_address.get(address or 0) for name, address in changes.items()}
        storages = {probes.untyped(storage)._cdata for storage in search.storages}
        self.real().observe(bound, strays, storages, is_empty, seen)

    def _name_spares(self, search: Search, addresses: list[int]) -> None:
        """One that has been given its name keeps it, even once it has another."""
        named = set(addresses)
        spare = this_torch.addresses([tensor for _, tensor in search.spare])
        for (name, tensor), address in zip(search.spare, spare, strict=True):
            if address not in named or self._addresses.get(name) == address:
                named.add(address)
                search.names.append(name)
                search.tensors.append(tensor)
                addresses.append(address)


def _variable(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]


def _changes(before: dict[Name, Any], now: dict[Name, Any]) -> dict[Name, Any]:
    """The names that hold something else, with None for those that have gone."""
    if before == now:
        return {}
    get = before.get
    changes = {name: value for name, value in now.items() if get(name) != value}
    if len(before) + sum(name not in before for name in changes) == len(now):
        return changes
    return {name: None for name in before if name not in now} | changes
