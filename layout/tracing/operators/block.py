"""`layout.copies`: the copies that torch makes inside a `with` block."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from layout.errors import LayoutError
from layout.sources import this_torch
from layout.timeline.copies import Copies
from layout.tracing.operators.listener import Listener
from layout.tracing.operators.table import CopyTable
from layout.tracing.places import OwnFiles


def copies() -> AbstractContextManager[Copies]:
    """Find the lines that copy tensors in a `with` block, on this thread and in backward passes.

    It gives a list, which is filled as the block ends and prints as a table, the most bytes first.
    """
    if "torch" not in sys.modules:
        raise LayoutError("layout.copies() watches real torch, so import torch first")
    return _listening(OwnFiles(sys._getframe(1).f_code.co_filename))


@contextmanager
def _listening(own: OwnFiles) -> Iterator[Copies]:
    def give_up(fault: Exception) -> None:
        faults.append(fault)
        listener.mute()

    found, faults = Copies(), list[Exception]()
    table = CopyTable(own, this_torch.source().release)
    listener = Listener(own, table.add, give_up, hears_births=False)
    try:
        yield found
    finally:
        listener.close()
        found += table.rows()
    if faults:
        raise LayoutError(f"not all copies were counted: {faults[0]}") from faults[0]
