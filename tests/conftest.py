import os
import sys

import pytest

import layout
from layout.cli import main


@pytest.fixture
def cli(capsys):
    """Run the command in this process. Gives (exit status, stdout, stderr)."""

    def run(*argv):
        status = main([str(each) for each in argv])
        return status, *capsys.readouterr()

    return run


def pytest_collection_modifyitems(config, items):
    """A test that is about another host is left out. It is not skipped, as that would fail CI."""
    here = {sys.platform, os.name}
    absent = [i for i in items if any(m.args[0] not in here for m in i.iter_markers("needs"))]
    config.hook.pytest_deselected(items=absent)
    items[:] = [item for item in items if item not in absent]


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
