"""Keep a recorder's allocations from setting off Python's cycle collector.

It runs once enough objects have been made. Were ours to count, a script's cycles would be collected
sooner than in a plain run, and the tensors in them freed sooner.
"""

from __future__ import annotations

import gc
from typing import Any


class CollectorPause:
    """Whatever is allocated inside a `with` of this raises the threshold by as much."""

    def __init__(self) -> None:
        self._extra = self._threshold = self._count = 0
        self._was_enabled = False
        gc.callbacks.append(self._reset)

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()
        self._count = gc.get_count()[0]

    def __exit__(self, *error: object) -> None:
        self._raise_by(gc.get_count()[0] - self._count)
        if self._was_enabled:
            gc.enable()

    def close(self) -> None:
        gc.callbacks.remove(self._reset)
        self._reset()

    def _reset(self, *_: Any) -> None:
        """A collection starts the count again."""
        self._raise_by(-self._extra)

    def _raise_by(self, count: int) -> None:
        threshold = gc.get_threshold()[0]
        if threshold != self._threshold:  # The script has set its own.
            self._extra = 0
        count = max(count, -self._extra) if threshold else 0
        self._extra, self._threshold = self._extra + count, threshold + count
        gc.set_threshold(self._threshold)
