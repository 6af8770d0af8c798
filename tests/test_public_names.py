import subprocess
import sys
from importlib.metadata import version

import layout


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
        "diff",
        "explain",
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


def test_version():
    printed = subprocess.check_output([sys.executable, "-m", "layout", "--version"], text=True)
    assert printed == f"c10-layout {version('c10-layout')}\n"
