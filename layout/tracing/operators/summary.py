"""Count the copies of a whole run, and nothing else."""

from __future__ import annotations

import sys
from collections.abc import Callable

from layout.sources import this_torch
from layout.tracing.operators.listener import Listener
from layout.tracing.operators.operations import Operation
from layout.tracing.operators.table import CopyTable
from layout.tracing.script.selection import Selection


class Summary:
    """Listens for copies alone, and calls `on_operation` as each ends. Raises NoOperators."""

    def __init__(
        self,
        selection: Selection,
        on_operation: Callable[[], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        def heard(operation: Operation) -> None:
            if selection.is_inside(sys._getframe()):
                self.table.add(operation)
            on_operation()

        self.release = this_torch.source().release
        self.table = CopyTable(selection, self.release)
        listener = Listener(selection, heard, on_fault, hears_births=False)
        self.mute, self.close = listener.mute, listener.close
