"""See inside PyTorch's tensors, with tools on a byte-exact model of their C++ structs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from layout import hooks
from layout.api import display
from layout.errors import CheckError, LayoutError, LimitExceeded, MemoryFault, UnsupportedRelease

if TYPE_CHECKING:
    from layout.abi import Release, release, releases
    from layout.abi.history import history
    from layout.api.differences import diff
    from layout.api.explain import explain
    from layout.api.inspect import inspect
    from layout.api.read import read
    from layout.api.replay import replay
    from layout.api.scan import scan
    from layout.api.simulator import Simulator
    from layout.api.table import table
    from layout.decode.snapshot import Snapshot
    from layout.extensions import fits
    from layout.lessons import lesson
    from layout.timeline.steps import Replay
    from layout.tracing.operators.block import copies

hooks.display = display

# Each name loads on first use, so that the pytest plugin and `--help` start at once.
_HOMES = {
    "Release": "layout.abi",
    "Replay": "layout.timeline.steps",
    "Simulator": "layout.api.simulator",
    "Snapshot": "layout.decode.snapshot",
    "copies": "layout.tracing.operators.block",
    "inspect": "layout.api.inspect",
    "diff": "layout.api.differences",
    "explain": "layout.api.explain",
    "fits": "layout.extensions",
    "history": "layout.abi.history",
    "lesson": "layout.lessons",
    "read": "layout.api.read",
    "replay": "layout.api.replay",
    "scan": "layout.api.scan",
    "release": "layout.abi",
    "releases": "layout.abi",
    "table": "layout.api.table",
}

__all__ = [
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


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext layout` calls this."""
    import_module("layout.api.magic").register(shell)


def __getattr__(name: str) -> Any:
    if name in ("testing", "verify"):
        return import_module(f"layout.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("c10-layout")
    if name not in _HOMES:
        raise AttributeError(f"module 'layout' has no attribute {name!r}")
    # Not kept: pytester unloads modules between runs, and a kept class would outlive its module.
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
