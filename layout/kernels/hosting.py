"""One whole check: in child processes where that is safe, and otherwise in place."""

from __future__ import annotations

import threading
from functools import partial

from layout.kernels import compiled, omissions
from layout.kernels.calls import Call
from layout.kernels.checker import Checker, Options
from layout.kernels.examples import Example
from layout.kernels.isolation import children
from layout.kernels.isolation.runners import Runner
from layout.kernels.isolation.supervisor import Supervisor, Unfit
from layout.kernels.layouts import FENCED
from layout.kernels.report import KernelReport
from layout.kernels.state import State
from layout.wording import joined

__tracebackhide__ = True


class _Progress(threading.local):
    is_checking = False  # The calls of this thread are ours, and not a test's.


progress = _Progress()


def check(example: Example, options: Options, isolate: bool, timeout: float | None) -> KernelReport:
    was_checking, progress.is_checking = progress.is_checking, True
    try:
        obstacle = children.obstacle(example.devices) if isolate else "`isolate` is off"
        if obstacle is None:
            try:
                return Supervisor(partial(_in_child, example, options), timeout).run()
            except Unfit as unfit:
                obstacle = str(unfit)
        return _in_place(example, options, obstacle)
    finally:
        progress.is_checking = was_checking


def _in_child(example: Example, options: Options, runner: Runner) -> KernelReport:
    if compiled.count():
        compiled.forget()
    return _checked(example, options, runner, _state_of(example, options))


def _in_place(example: Example, options: Options, obstacle: str) -> KernelReport:
    state = _state_of(example, options)
    if hasattr(example.fn, "_torchdynamo_orig_callable"):
        compiled.forget()
    graphs = compiled.count()
    try:
        report = _checked(example, options, Runner(), state)
    finally:
        state.restore()
        if has_compiled := compiled.count() != graphs:
            compiled.forget()  # Our layouts have used up the caller's recompilations.
    report.notes += [
        f"the kernel ran in place, in this process, as {obstacle}: a crash would have ended it, "
        f"so {joined(list(map(repr, FENCED)))} were not tried, and C++'s own blocks had no guards",
        "the tensors that Python can reach from the call were put back; other state was not",
    ]
    if state.lost:
        report.notes.append(f"{omissions.some_of(sorted(state.lost))} could not be put back")
    if has_compiled:
        report.notes.append("torch.compile's caches were cleared, so it will compile again")
    return report


def _checked(example: Example, options: Options, runner: Runner, state: State) -> KernelReport:
    if state.has_lazy_tensors:  # A lazy module makes its tensors in its first call.
        Call(example, state, runner).run_on_clones()
        example = Example(example.fn, example.args, example.kwargs)
        state = _state_of(example, options)
    return Checker(Call(example, state, runner), options).check()


def _state_of(example: Example, options: Options) -> State:
    return State(example.reach(options.reference), example.devices)
