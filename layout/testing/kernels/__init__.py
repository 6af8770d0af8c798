"""`check_kernel`: run one call again with the same values in other layouts, and compare.

To read this package, start with `layouts.py` (what is tried), `slots.py` (where a tensor is put)
and `checker.py` (the order of the work). It is plain torch: no struct is read.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from layout.testing.kernels.layouts import Skip, Skipped
from layout.testing.kernels.report import KernelError, KernelReport

__tracebackhide__ = True


def check_kernel(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    skip: Skip = (),
    allow_refusals: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> KernelReport:
    """`fn(*args, **kwargs)` gives the same answer however its tensors lie in memory.

    Raises an AssertionError, whose `failures` say what went wrong, or else returns a report.

    `reference` takes the same arguments and gives the right answer. `skip` names the layouts to
    leave out, or maps arguments to such names. A layout on which `fn` raises is listed in
    `refusals`, and fails only if `allow_refusals` is false. `rtol` and `atol` replace the
    tolerance that would be worked out from the dtypes and the kernel.
    """
    # Imported here so that `from layout.testing import *` works without torch.
    from layout.testing.kernels.calls import Call
    from layout.testing.kernels.checker import Checker
    from layout.testing.kernels.tolerance import Tolerance

    if not callable(fn):
        raise TypeError(f"expected a function to check, not {type(fn).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, such as (x,), not {type(args).__name__}")
    call = Call(fn, args, kwargs or {})
    skipped = Skipped(skip, call.names)
    report = Checker(call, reference, skipped, Tolerance(rtol, atol)).check()
    if not allow_refusals:
        report.failures += report.refusals
    if report.failures:
        raise KernelError(report)
    return report
