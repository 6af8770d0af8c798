"""`pytest --c10-check-kernels`: the hooks. `plugin.py` loads this only when the flag is given."""

from __future__ import annotations

import importlib.util
import pkgutil
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from layout.errors import UnknownName
from layout.kernels.suite.ledger import Known, Ledger, Result

if TYPE_CHECKING:
    from layout.kernels.suite.checks import Checks

KNOWN_FINDINGS, FUNCTIONS = "c10_known_findings", "c10_kernel_functions"
_SENT = "c10_kernels"  # Our key in what an xdist worker sends home.


class KernelPlugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._stack = config, ExitStack()
        if importlib.util.find_spec("torch") is None:
            raise pytest.UsageError("--c10-check-kernels needs torch, which is not installed")
        self._checks: Checks | None = None
        self._functions = list(_lines(config, FUNCTIONS))
        try:
            self._ledger = Ledger([Known(line) for line in _lines(config, KNOWN_FINDINGS)])
        except UnknownName as error:
            raise pytest.UsageError(f"{KNOWN_FINDINGS}: {error}") from None
        self._mistakes: list[str] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        """As the outermost wrapper, it runs the checks after a test's time limit is lifted."""
        checks = self._checks or self._start(item.session)
        checks.test = item.nodeid
        outcome = yield
        checks.test = ""
        if outcome.excinfo is None:
            checks.finish()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get(_SENT):
            self._ledger.results += map(Result.from_plain, sent["results"])
            self._ledger.calls += sent["calls"]
            self._mistakes += sent["mistakes"]
        else:
            self._mistakes.append(f"the worker {node.gateway.id} died, and its findings with it")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stack.close()
        if self._checks:
            self._ledger.results += self._checks.results
            self._ledger.calls += self._checks.calls
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_SENT] = {
                "results": [each.to_plain() for each in self._ledger.results],
                "calls": self._ledger.calls,
                "mistakes": self._mistakes,
            }
        elif session.exitstatus == pytest.ExitCode.OK and (self._ledger.new_bugs or self._mistakes):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        has_failed = bool(self._ledger.new_bugs or self._mistakes)
        terminalreporter.section("check_kernel", red=has_failed, green=not has_failed)
        for mistake in dict.fromkeys(self._mistakes):
            terminalreporter.line(f"error: {mistake}")
        for line in self._ledger.lines(self._functions, self._config.getoption("verbose") > 0):
            terminalreporter.line(line)

    def _start(self, session: pytest.Session) -> Checks:
        """Only now is torch imported: the suite is collected, and has set up what it needs."""
        from layout.kernels.suite import checks, interception, ranks

        self._checks = checks.Checks()
        self._stack.callback(self._checks.cancel)
        self._stack.enter_context(ranks.watching())
        self._stack.enter_context(interception.operators(self._checks.observe))
        parameters = [each.callspec.params for each in session.items if hasattr(each, "callspec")]
        for name in self._functions:
            try:
                function = _function_named(name)
            except Exception as error:
                self._mistakes.append(f"{FUNCTIONS}: cannot use {name!r} ({error})")
            else:
                observe = self._checks.observe
                self._stack.enter_context(
                    interception.function(name, function, observe, parameters)
                )
        return self._checks


def _lines(config: pytest.Config, option: str) -> Iterator[str]:
    """Without their comments."""
    return filter(None, (line.partition("#")[0].strip() for line in config.getini(option)))


def _function_named(name: str) -> Any:
    function = pkgutil.resolve_name(name)
    if isinstance(function, type) or not callable(function):
        raise TypeError("it is not a function")
    return function
