"""At a pause in the program: read the variables, ask the witnesses, and write the account."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from types import FrameType

from layout.memory.block import Block
from layout.memory.events import Trace
from layout.timeline.copies import Place
from layout.timeline.steps import NO_CHANGE, Step
from layout.timeline.tensors import Name, TensorState
from layout.tracing.narration.account import opening, outcome
from layout.tracing.narration.facts import Observed
from layout.tracing.narration.names import RESULT, Effects, Names, Setting
from layout.tracing.real import refusals
from layout.tracing.real.watched import LENT_DATA
from layout.tracing.real.witness import RealWitness
from layout.tracing.scopes import Scopes
from layout.tracing.script.follower import Mark, Pause
from layout.tracing.script.statements import Statement
from layout.tracing.simulated.heap_steps import HeapSteps
from layout.tracing.timeline import Timeline
from layout.tracing.variables import Scope, Search
from layout.wording import counted, rounded_bytes


class Chronicler:
    def __init__(
        self, timeline: Timeline, scopes: Scopes, real_addresses: bool, note: Callable[[str], None]
    ) -> None:
        self.heap = HeapSteps(timeline, real_addresses)
        self.real: RealWitness | None = None
        self.first_names: dict[int, str] = {}
        """By the number of a block."""
        self._timeline, self._scopes, self._note = timeline, scopes, note
        self._names = Names()
        self._handles: dict[Name, Block] = {}
        self._returned_to: int | None = None
        """The least depth that functions have returned to since the last pause."""
        self._left, self._has_noted_lent_data = "", False
        self._scope, self._module = Scope(0, "", {}), ""
        """The function that was last running, with the names of its variables, and its module."""

    def mark(self) -> Mark:
        steps, blocks = len(self._timeline.steps), self._timeline.numbered
        if not self.real:
            return Mark(steps, blocks, 0, self.heap.may_have_copied)
        copies = self.heap.may_have_copied + self.real.table.count
        return Mark(steps, blocks, self.real.serial, copies)

    def arrive(self, frame: FrameType, traces: Collection[Trace]) -> None:
        """Catch up, in silence, with what earlier cells or unfollowed code have done."""
        mark = self.mark()
        for trace in traces:
            self.heap.start(trace)
        seen = self._look(self._scopes.at(frame), mark)
        effects = self._names.update(seen, Setting(mark.blocks))
        self._note_names(effects.bound)
        code = frame.f_code
        if code.co_name == "<module>":
            text, line = f"There {_are(len(effects.bound))} already.", 0
        else:
            text, line = f"{code.co_name} is called.", code.co_firstlineno
        if self.real and (blocks := self.real.steps.blocks()):
            start = Step("start", line, text, file=code.co_filename, stands_alone=True)
            self._timeline.add(start, blocks)
        self._timeline.end_statement((), account=text, **opening(effects))

    def leave(self, frame: FrameType) -> None:
        depth = self._scopes.depth_of(frame.f_back)
        if depth < self._scopes.depth_of(frame):
            self._left = frame.f_code.co_name
            self._returned_to = (
                depth if self._returned_to is None else min(depth, self._returned_to)
            )

    def pause(self, pause: Pause) -> None:
        statement, mark = pause.statement, pause.mark
        is_entry, has_returned = pause.why in ("entry", "resume"), self._returned_to is not None
        scopes = self._scopes.at(pause.frame)
        local = scopes[-1]
        if pause.why == "return" and local.depth:
            scopes[-1] = local._replace(variables={**local.variables, RESULT: pause.value})
        if not is_entry:  # There the statement is the caller's, whose variables are as they were.
            self._enter(pause.frame, local)
        mentioned = self._resolve(statement.paths)
        is_whole = pause.why in ("end", "return") and not pause.after_quiet
        assigned = self._resolve(statement.assigned) if is_whole else []
        self._enter(pause.frame, local)
        function = local.depth, local.function
        setting = Setting(mark.blocks, statement.place, function, mentioned, assigned)
        effects = self._names.update(self._look(scopes, mark), setting)
        if pause.why == "resume":
            _keep_quiet_about_old_names(effects)
        fields = outcome(effects)
        self._note_names(effects.bound)
        is_real = self.real and any(map(self.real.steps.snapshot, mentioned))
        if fields.get("account") and pause.after_quiet:
            fields["account"] = f"Here or in the lines just before: {fields['account']}"
        elif fields.get("account") and is_entry and local.depth:
            fields["account"] = f"In {local.function}, {_uncapitalised(fields['account'])}"
        elif is_real and is_whole and statement.kind == "simple" and not (fields or has_returned):
            fields["account"] = NO_CHANGE
        if fields:
            blocks = self.real.steps.blocks() if self.real else []
            if blocks or not self._timeline.running:
                quiet = f"{self._left} returns, and its names go." if has_returned else NO_CHANGE
                text = fields["account"] = fields["account"] or quiet
                file, line = statement.place
                self._timeline.add(Step("line", line, text, file=file, stands_alone=True), blocks)
        self._timeline.end_statement((*effects.subject, *self._others(mentioned)), **fields)

    def say(self, text: str, at: Place, statement: Statement | None) -> None:
        names = self._resolve(statement.paths if statement else ())
        subject = *self._names.held_by(names), *self._others(names)
        self._timeline.say(self.heap.mirror.without_addresses(text), at, subject)

    def explain(self, pause: Pause) -> None:
        """Add a step for one of torch's errors about views, overlap or in-place changes."""
        mentioned = self._resolve(pause.statement.paths)
        if self.real and (found := refusals.explained(pause, self.real, self._names, mentioned)):
            step, names = found
            self._timeline.add(step)
            self._timeline.end_statement(self._names.held_by(names), account=step.text)

    def _enter(self, frame: FrameType, local: Scope) -> None:
        self._scope = local._replace(variables=dict.fromkeys(local.variables))
        self._module = self._scopes.prefix_of(frame)

    def _look(self, scopes: Sequence[Scope], since: Mark) -> Observed:
        seen, search = Observed(), Search(scopes, self._scopes.modules)
        returned_to, self._returned_to = self._returned_to, None
        self._observe_simulated(search, seen)
        if self.real:
            self.real.observe(search, returned_to, since.operations, seen)
            self._note_limits(search, seen)
        is_deaf = self.real and not seen.heard_operators and not search.handles
        seen.copied_nothing = self.mark().copies == since.copies and not is_deaf
        return seen

    def _note_limits(self, search: Search, seen: Observed) -> None:
        assert self.real
        for variable in search.unfinished:
            self._note(f"{variable} is too large to look through, and may hold other tensors")
        large, self.real.steps.too_large = self.real.steps.too_large, []
        if large and not self._has_noted_lent_data:
            names = {number: name.path for name, number in seen.bound.items()} | self.first_names
            self._has_noted_lent_data = True
            self._note(
                f"only {rounded_bytes(LENT_DATA)} of the data that numpy or another process can "
                f"write is compared, so such a write to {names.get(large[0], 'a large tensor')}, "
                "or to one like it, can be missed"
            )

    def _note_names(self, tensors: Sequence[TensorState]) -> None:
        named = [tensor for tensor in tensors if not tensor.name.startswith(RESULT)]
        for tensor in named:
            self.first_names.setdefault(tensor.block, tensor.name)
        for tensor in named:
            if tensor.base:
                self.first_names.setdefault(tensor.base, f"{tensor.name}._base")

    def _resolve(self, paths: Sequence[str]) -> list[Name]:
        """Turn paths into names: the function's if it has or just had the variable, else global."""
        depth, function, variables = self._scope
        names = [Name(depth, function, path) for path in paths]
        return [
            name
            if depth and (_variable(name.path) in variables or name in self._names.bound)
            else Name(0, "", self._module + name.path)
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
        before, self._handles = self._handles, held
        tensors: dict[Name, Block | None] = {name: None for name in before if name not in held}
        for name, block in held.items():
            if before.get(name) is not block:
                tensors[name] = block if search.handles[name].STRUCT == "TensorImpl" else None
                if not name.path.startswith(RESULT) and (number := self.heap.number(block)):
                    self.first_names.setdefault(number, name.path)
        self.heap.observe(tensors, seen)


def _keep_quiet_about_old_names(effects: Effects) -> None:
    """Say nothing of a resumed generator's variables, which were only out of sight."""
    old = [tensor for tensor in effects.bound if tensor.effect == "same"]
    effects.bound = [tensor for tensor in effects.bound if tensor.effect != "same"]
    effects.back_in_sight = old


def _are(count: int) -> str:
    return f"{'is' if count == 1 else 'are'} {counted(count, 'tensor')}"


def _uncapitalised(account: str) -> str:
    return f"t{account[1:]}" if account.startswith("The ") else account


def _variable(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]
