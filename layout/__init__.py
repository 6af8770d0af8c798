"""The C++ structs inside a PyTorch tensor, simulated byte for byte."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from layout.errors import CheckError, LayoutError, MemoryFault, UnsupportedRelease

if TYPE_CHECKING:
    from layout.abi import Release, release, releases
    from layout.abi.history import history
    from layout.api.differences import diff
    from layout.api.inspect import inspect
    from layout.api.simulator import Simulator
    from layout.api.table import table
    from layout.decode.snapshot import Snapshot

# Each name loads on first use, so that the pytest plugin and `--help` start at once.
_HOMES = {
    "Release": "layout.abi",
    "Simulator": "layout.api.simulator",
    "Snapshot": "layout.decode.snapshot",
    "inspect": "layout.api.inspect",
    "diff": "layout.api.differences",
    "history": "layout.abi.history",
    "release": "layout.abi",
    "releases": "layout.abi",
    "table": "layout.api.table",
}

__all__ = [
    "CheckError",
    "LayoutError",
    "MemoryFault",
    "Release",
    "Simulator",
    "Snapshot",
    "UnsupportedRelease",
    "diff",
    "history",
    "inspect",
    "release",
    "releases",
    "table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'layout' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
