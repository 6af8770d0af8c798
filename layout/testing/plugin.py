"""The pytest plugin.

Every pytest run loads it, however old its pytest. So it uses nothing that pytest 6 lacks, such as
the stash, and it imports the simulator only when asked to.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pytest

import layout
from layout.kernels.signatures import parameters_of

if TYPE_CHECKING:
    from layout.testing.audit import Audit


@dataclass
class _Pending:
    """A test's simulator, until it has been judged."""

    audit: Audit
    cleans_up_later: bool
    passed: bool = False


_pending: dict[pytest.Item, _Pending] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("c10", "c10-layout")
    group.addoption(
        "--c10-torch",
        metavar="RELEASE",
        help="the torch release that c10_sim simulates (default: the installed one, or the newest)",
    )
    group.addoption(
        "--c10-check-kernels",
        action="store_true",
        help="run check_kernel on each custom operator that the tests call, and fail on a finding",
    )
    parser.addini(
        "c10_known_findings",
        "findings of --c10-check-kernels that do not fail: OPERATOR [TENSOR [LAYOUT, ...]]",
        type="linelist",
    )
    parser.addini(
        "c10_kernel_functions",
        "Python functions that --c10-check-kernels checks too, such as package.module.function",
        type="linelist",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "c10_releases(*releases): run once for each torch release named; with none, for all.",
        "c10_allow_problems(*patterns): the test leaks or breaks something in c10_sim on purpose. "
        "Given regular expressions, only the problems that match one are allowed.",
    ):
        config.addinivalue_line("markers", marker)
    if (name := config.getoption("c10_torch")) is not None:
        try:
            layout.release(name)
        except layout.UnsupportedRelease as error:
            raise pytest.UsageError(f"--c10-torch: {error}") from None
    if config.getoption("c10_check_kernels"):
        from layout.testing.kernel_plugin import KernelPlugin

        config.pluginmanager.register(KernelPlugin(config), "c10-kernels")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("c10_releases")
    if marker is None:
        return
    try:
        releases = _named_releases(*marker.args, **marker.kwargs)
    except (TypeError, layout.UnsupportedRelease) as error:
        message = f"c10_releases on {metafunc.definition.name}: {error}"
        raise pytest.fail.Exception(message, pytrace=False) from None
    if "c10_release" not in metafunc.fixturenames:
        metafunc.fixturenames.append("c10_release")
    metafunc.parametrize("c10_release", releases, indirect=True, ids=str, scope="function")


@pytest.fixture(scope="session")
def c10_release(request: pytest.FixtureRequest) -> layout.Release:
    """The torch release under test: from `c10_releases`, else `--c10-torch`, else the default."""
    return layout.release(getattr(request, "param", request.config.getoption("c10_torch")))


@pytest.fixture
def c10_sim(
    request: pytest.FixtureRequest, c10_release: layout.Release
) -> Iterator[layout.Simulator]:
    """A fresh Simulator. The test fails if it leaks a block or leaves a broken invariant."""
    from layout.testing.audit import AuditedSimulator

    item, sim = request.node, AuditedSimulator(c10_release)
    _pending[item] = _Pending(sim.machine, _can_add_teardown(getattr(item, "function", None)))
    yield sim
    if item in _pending:
        _judge(item)


def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any], request: Any) -> None:
    """A fixture that starts after `c10_sim` ends before it, and may free its blocks only then."""
    if (test := _pending.get(request.node)) and _can_add_teardown(fixturedef.func):
        test.cleans_up_later = True


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs only after a test that passed. A verdict here is a failure; at teardown, an error."""
    if test := _pending.get(item):
        test.passed = True
        if not test.cleans_up_later:
            _judge(item)


def _named_releases(*names: Any) -> list[layout.Release]:
    return list(dict.fromkeys(map(layout.release, _listed(names))) or layout.releases())


def _listed(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """A marker's arguments may also come as one list."""
    is_list = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    return tuple(arguments[0]) if is_list else arguments


def _can_add_teardown(function: Any) -> bool:
    """pytest's own fixtures, such as `tmp_path`, know nothing of the simulator."""
    if function is None or function.__module__.startswith("_pytest."):
        return False
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return yields or "request" in parameters_of(function)


def _allowed(item: pytest.Item) -> Iterator[re.Pattern[str]]:
    for marker in item.iter_markers("c10_allow_problems"):
        for pattern in _listed(marker.args or ("",)):
            try:
                compiled = re.compile(pattern)
                compiled.search("")  # A pattern of bytes compiles, but cannot search text.
            except (re.error, TypeError) as error:
                message = f"c10_allow_problems: {pattern!r} is not a regular expression: {error}"
                raise pytest.fail.Exception(message, pytrace=False) from None
            yield compiled


def _judge(item: pytest.Item) -> None:
    from layout.testing.audit import left_behind

    test = _pending.pop(item)
    problems = test.audit.finish()
    if not test.passed:  # A test that stopped early had no chance to clean up.
        return
    allowed = list(_allowed(item))
    if problems := [p for p in problems if not any(each.search(p.text) for each in allowed)]:
        pytest.fail(str(left_behind("the test", test.audit.release, problems)), pytrace=False)
