"""What real torch's allocators hand out, as its own profiler reports it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def data_allocations() -> Iterator[list[tuple[int, str]]]:
    """Record allocations. Once the block ends, the list has the size and device type of each.

    This covers tensor data on the calling thread. C++'s `new` and plain `malloc` go unreported.
    """
    import torch
    from torch.autograd.profiler import profile

    if torch.autograd._profiler_enabled():
        raise RuntimeError("torch's profiler is running already, and cannot be nested")
    allocations: list[tuple[int, str]] = []
    with profile(profile_memory=True, use_kineto=True) as recording:
        yield allocations
    allocations += (
        (event.nbytes(), event.device_type().name.lower())
        for event in recording.kineto_results.events()
        if event.name() == "[memory]" and event.nbytes() > 0
    )
