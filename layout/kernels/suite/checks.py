"""Check each distinct kind of call once, when the test that made it is over.

At the call, the process forks and the copy waits. So a check starts from the state that the call
saw, while the test's clocks, mocks and captured output notice nothing of it.
"""

from __future__ import annotations

import importlib
import io
import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch

from layout.kernels import hosting, trees
from layout.kernels.check import check_kernel
from layout.kernels.isolation import allocator, children
from layout.kernels.isolation.runners import SLOW_MODULES
from layout.kernels.outcomes import error_text
from layout.kernels.report import KernelError
from layout.kernels.suite import ranks
from layout.kernels.suite.kinds import kind_of
from layout.kernels.suite.ledger import Bug, Result

__tracebackhide__ = True

_MOST_WAITING = 32  # Each keeps the memory that the test has changed since.


@dataclass(eq=False)
class _Pending:
    name: str
    kind: str
    test: str
    child: children.Child | None = None
    result: Result | None = None


class Checks:
    def __init__(self) -> None:
        self.test = ""  # The one that is running.
        self.calls = 0
        self.results: list[Result] = []
        self._seen: set[tuple[str, str]] = set()
        self._passed_over: set[tuple[str, str]] = set()  # A later call may yet be checked.
        self._pending: list[_Pending] = []
        self._pid = os.getpid()
        for name in SLOW_MODULES:  # Otherwise each child would import them.
            importlib.import_module(name)
        if children.obstacle(()) is None:
            allocator.bindings()

    @contextmanager
    def observe(
        self, name: str, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterator[None]:
        """Surround a test's own call. One that raises is no example, so its kind stays open."""
        pending = self._begin(name, fn, args, kwargs) if self._is_observing() else None
        try:
            yield
        except BaseException:
            if pending and pending in self._pending:
                self._drop(pending)
            raise

    def finish(self) -> None:
        """Run the checks that wait, one at a time."""
        while self._pending:
            pending = self._pending[0]
            if pending.child:
                with suppress(OSError):
                    pending.child.connection.send(None)
                answer = pending.child.receive(math.inf)
                pending.result = answer if isinstance(answer, Result) else None
                pending.child.end()
            lost = Result(pending.name, pending.kind, [], [], "the process that checked it died")
            self.results.append(pending.result or lost)
            self._pending.remove(pending)

    def cancel(self) -> None:
        for pending in list(self._pending):
            self._drop(pending)

    def _is_observing(self) -> bool:
        """Not in a test's own child process, nor where something records or replaces each call."""
        is_ours = hosting.progress.is_checking or os.getpid() != self._pid
        is_traced = torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state()
        is_transformed = torch._C._functorch.peek_interpreter_stack() is not None
        return bool(self.test) and not (is_ours or is_traced or is_transformed)

    def _begin(
        self, name: str, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> _Pending | None:
        with torch._C.DisableTorchFunction():  # A test's own mode must not see us look.
            kind = kind_of(args, kwargs)
            leaves = [leaf for _, leaf in trees.leaves((args, kwargs), "")]
            devices = {each.device for each in leaves if torch.is_tensor(each)}
        self.calls += kind is not None
        if kind is None or (name, kind) in self._seen:
            return None
        if ranks.has_live_group():
            if (name, kind) not in self._passed_over:
                self._passed_over.add((name, kind))
                self.results.append(Result(name, kind, [], [], ranks.LIVE_GROUP))
            return None
        self._seen.add((name, kind))
        if len(self._pending) >= _MOST_WAITING:
            self.finish()
        pending = _Pending(name, kind, self.test)
        work = partial(_checked, pending, fn, args, kwargs)
        if children.obstacle(devices) is None:
            threads = torch.get_num_threads() if children.stop_thread_pool() else 1
            pending.child = children.Child(partial(_wait_and_check, work, threads))
        else:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                pending.result = work()
        self._pending.append(pending)
        return pending

    def _drop(self, pending: _Pending) -> None:
        self._pending.remove(pending)
        self._seen.discard((pending.name, pending.kind))
        if pending.child:
            pending.child.end()


def _wait_and_check(work: Callable[[], Result], threads: int, connection: Connection) -> None:
    _let_go_of_pipes(connection.fileno())
    connection.recv()
    children.die_with_parent()
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)
    connection.send(work())


def _let_go_of_pipes(own: int) -> None:
    """A test that closes a pipe or a socket must see it close."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {own}:
        with suppress(OSError):  # One of them was the listing's.
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                os.dup2(null, descriptor)


def _checked(call: _Pending, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Result:
    try:
        with ranks.without_new_groups():
            report = check_kernel(fn, args, kwargs)
    except KernelError as error:
        report = error.report
    except Exception as error:
        return Result(call.name, call.kind, [], [], error_text(error))
    groups: dict[object, Bug] = {}
    for each in report.failures:
        bug = Bug(call.name, each.tensor or "-", [], each.text, call.test)
        groups.setdefault(each.reason or each, bug).layouts.append(each.layout)
    return Result(call.name, call.kind, list(groups.values()), report.notes)
