"""For other people's tests: `check_kernel`, assertions, an audited simulator and a malloc sweep.

The Hypothesis strategies are in `layout.testing.strategies`, and need the `hypothesis` extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layout.kernels.check import check_kernel
    from layout.testing.assertions import (
        assert_no_problems,
        assert_same_layout,
        assert_shared_storage,
    )
    from layout.testing.audit import audited_simulator
    from layout.testing.calls import assert_libc_calls, assert_no_allocation
    from layout.testing.offsets import assert_offsets
    from layout.testing.sweep import Sweep, sweep_allocations

# pytest imports this package in every run, for the plugin, so each name loads on first use.
_MODULES = {
    "Sweep": "testing.sweep",
    "assert_libc_calls": "testing.calls",
    "assert_no_allocation": "testing.calls",
    "assert_no_problems": "testing.assertions",
    "assert_offsets": "testing.offsets",
    "assert_same_layout": "testing.assertions",
    "assert_shared_storage": "testing.assertions",
    "audited_simulator": "testing.audit",
    "check_kernel": "kernels.check",
    "sweep_allocations": "testing.sweep",
}

__all__ = [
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


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"layout.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
