import os
import re
import sys
from collections import defaultdict

import pytest

import layout
from layout.cli import main

collect_ignore = [] if sys.platform == "linux" else ["scan"]


@pytest.fixture
def cli(capsys):
    """Run the command in this process. Gives (exit status, stdout, stderr)."""

    def run(*argv):
        status = main([str(each) for each in argv])
        return status, *capsys.readouterr()

    return run


def pytest_addoption(parser):
    parser.addoption(
        "--one-release",
        action="store_true",
        help="of a test that runs on every release, run only 2.13. "
        "This is for runs in which the Python or the host is what is under test",
    )


def pytest_configure():
    """A test that runs pip brings its own wheels, so the host's settings are shut out."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        del os.environ[name]
    os.environ["PIP_CONFIG_FILE"] = os.devnull


def pytest_collection_modifyitems(config, items):
    """A test that is about another host is left out. It is not skipped, as that would fail CI."""
    absent = {item for item in items if _is_elsewhere(item)}
    if config.getoption("one_release"):
        absent.update(_repeats(items))
    config.hook.pytest_deselected(items=list(absent))
    items[:] = [item for item in items if item not in absent]


def _is_elsewhere(item):
    return any(mark.args[0] not in (sys.platform, os.name) for mark in item.iter_markers("needs"))


def _repeats(items):
    """Of each test that has a case for every release, the cases for all but 2.13."""
    names = {release.name for release in layout.releases()}
    cases = defaultdict(dict)
    for item in items:
        test, _, case = item.nodeid.partition("[")
        cases[test][item] = names.intersection(re.findall(r"\d+\.\d+", case))
    for named in cases.values():
        if set().union(*named.values()) == names:
            yield from (item for item in named if named[item] and "2.13" not in named[item])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a failed one: an oracle that did not run proved nothing."""
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("C10_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which tools/check does not allow: {report.longrepr}"
    return report


@pytest.fixture
def torch():
    """The real thing. Tests that use it are marked `oracle`."""
    return pytest.importorskip("torch")


@pytest.fixture
def sim():
    """A simulator of torch 2.13. Closing it fails the test if a block leaked."""
    with layout.Simulator("2.13") as simulator:
        yield simulator
