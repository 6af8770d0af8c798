import subprocess
import sys
from importlib.metadata import version

import layout
import layout.testing
from layout.cli import COMMANDS


def test_the_public_names():
    assert layout.__all__ == [
        "CheckError",
        "LayoutError",
        "LimitExceeded",
        "MemoryFault",
        "Release",
        "Replay",
        "Simulator",
        "Snapshot",
        "UnsupportedRelease",
        "copies",
        "diff",
        "explain",
        "fits",
        "history",
        "inspect",
        "lesson",
        "read",
        "release",
        "releases",
        "replay",
        "scan",
        "table",
    ]
    assert [getattr(layout, name).__name__ for name in layout.__all__] == layout.__all__


def test_the_names_for_test_authors():
    assert layout.testing.__all__ == [
        "Sweep",
        "assert_libc_calls",
        "assert_no_allocation",
        "assert_no_problems",
        "assert_offsets",
        "assert_same_layout",
        "assert_shared_storage",
        "audited_simulator",
        "check_kernel",
        "sweep_allocations",
    ]


def test_the_commands_and_platforms():
    commands = "diff export fits gdb lesson read scan show struct trace verify word"
    assert sorted(COMMANDS) == commands.split()
    for name in ("linux-x86_64", "linux-aarch64", "macos-arm64", "windows-x86_64"):
        assert layout.release(f"2.13@{name}").platform == name


def test_version():
    printed = subprocess.check_output([sys.executable, "-m", "layout", "--version"], text=True)
    assert printed == f"c10-layout {version('c10-layout')}\n"
