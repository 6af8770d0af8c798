"""`check_kernel` itself: its options, and what is wrong with them."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from layout.errors import UnsupportedRelease
from layout.kernels.layouts import Skip, Skipped
from layout.kernels.report import KernelError, KernelReport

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
    isolate: bool = True,
    timeout: float | None = None,
) -> KernelReport:
    """`fn(*args, **kwargs)` gives one answer however its tensors lie, and stays inside them.

    Raises an AssertionError, whose `failures` say what went wrong, or else returns a report.

    `reference` takes the same arguments and gives the right answer. `skip` names the layouts to
    leave out, or maps arguments to such names. A layout on which `fn` raises is listed in
    `refusals`, and fails only if `allow_refusals` is false. `rtol` and `atol` replace the
    tolerance that would be worked out from the dtypes and the kernel. With `isolate`, the calls
    are made in a child process where that is safe, and one that takes over `timeout` seconds hangs.
    """
    import torch  # Only here, so that `from layout.testing import *` works without it.

    if not hasattr(torch.Tensor, "untyped_storage"):
        raise UnsupportedRelease(f"check_kernel needs torch 2, not {torch.__version__}")

    from layout.kernels import hosting
    from layout.kernels.checker import Options
    from layout.kernels.examples import Example
    from layout.kernels.tolerance import Tolerance

    if not callable(fn):
        raise TypeError(f"expected a function to check, not {type(fn).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, such as (x,), not {type(args).__name__}")
    _expect("kwargs", kwargs, kwargs is None or isinstance(kwargs, Mapping), "a dict")
    _expect("reference", reference, reference is None or callable(reference), "a function")
    _expect("allow_refusals", allow_refusals, allow_refusals in (True, False), "True or False")
    _expect("isolate", isolate, isolate in (True, False), "True or False")
    _expect("timeout", timeout, timeout is None or isinstance(timeout, numbers.Real), "a number")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
    example = Example(fn, args, kwargs or {})
    if not example.tensors:
        raise ValueError("the call has no tensor among its arguments, so no layout to try")
    for kind in {each.type for each in example.devices} - {"cpu", "meta"}:
        if not hasattr(getattr(torch, kind, None), "get_rng_state"):  # Such as XLA's.
            raise ValueError(
                f"check_kernel cannot lay out or seed the tensors of the device {kind!r}"
            )
    options = Options(reference, Skipped(skip, example.names), Tolerance(rtol, atol))
    report = hosting.check(example, options, isolate, timeout)
    if not allow_refusals:
        report.failures += report.refusals
    if report.failures:
        raise KernelError(report)
    return report


def _expect(option: str, value: object, is_valid: bool, kind: str) -> None:
    if not is_valid:
        raise TypeError(f"{option} must be {kind}, not {value!r}")
