"""Keep a check from talking to other ranks, which would take its messages for the test's.

No call shows that a kernel keeps to itself: it may send only in its backward pass, or only in
another layout. So nothing is run again while a process group is live.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from unittest import mock
from weakref import WeakSet

import torch

LIVE_GROUP = "a process group was live, so running it again might have reached other ranks"

_BACKENDS = ("Gloo", "NCCL", "UCC", "XCCL")
_THREADS = (b"pt_gloo", b"gloo_", b"pt_nccl")

_groups: WeakSet[Any] = WeakSet()  # One made without `init_process_group` is in no registry.
_is_barred = ContextVar("is_barred", default=False)


def has_live_group() -> bool:
    """One that was made before `watching` shows by its threads, which name themselves late."""
    if _groups or (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return True
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # It has ended.
            if (thread / "comm").read_bytes().startswith(_THREADS):
                return True
    return False


@contextmanager
def watching() -> Iterator[None]:
    """Note each group that a test makes, and let `without_new_groups` stop one."""
    with ExitStack() as stack:
        if torch.distributed.is_available():
            module = torch.distributed.distributed_c10d
            stack.enter_context(
                mock.patch.object(module, "rendezvous", _for_tests(module.rendezvous))
            )
            for name in _BACKENDS:
                if kind := getattr(torch._C._distributed_c10d, f"ProcessGroup{name}", None):
                    stack.enter_context(mock.patch.object(kind, "__init__", _noting(kind.__init__)))
        yield


@contextmanager
def without_new_groups() -> Iterator[None]:
    """In here, starting a group raises before it meets another rank."""
    token = _is_barred.set(True)
    try:
        yield
    finally:
        _is_barred.reset(token)


def _for_tests(start: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if _is_barred.get():
            raise RuntimeError("it starts a process group, which a check must not do")
        return start(*args, **kwargs)

    return guarded


def _noting(initialize: Callable[..., None]) -> Callable[..., None]:
    def __init__(group: Any, *args: Any, **kwargs: Any) -> None:
        _for_tests(initialize)(group, *args, **kwargs)
        _groups.add(group)

    return __init__
