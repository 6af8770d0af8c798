"""Make Ctrl-C wait for the end of a call, as it does while real torch is in C++.

Python raises KeyboardInterrupt between any two instructions: between a `malloc` and the store of
its pointer, say. No code can be made safe against that, so the handler is put off instead.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds enums, at ten times the cost.
import time
from _signal import getsignal, raise_signal, signal
from typing import Any

PATIENCE = 1.0
"""Seconds after which a second signal gets through, so that a call can always be stopped."""

_SIGNALS = [getattr(_signal, n) for n in ("SIGALRM", "SIGTERM", "SIGINT") if hasattr(_signal, n)]


class Interrupts:
    def __init__(self) -> None:
        self._holding = False
        self._handlers: dict[int, Any] = {}
        self._waiting: dict[int, float] = {}
        self._stand_in = self._wait

    def hold(self) -> None:
        self._holding = True
        for number in _SIGNALS:
            if callable(handler := getsignal(number)) and handler is not self._stand_in:
                self._handlers[number] = handler
                try:
                    signal(number, self._stand_in)
                except ValueError:  # This is not the main thread, so no handler runs here.
                    self._handlers.clear()
                    return

    def release(self) -> None:
        try:
            for number in self._handlers:
                signal(number, self._handlers[number])
            self._handlers = {}
        finally:
            self._holding = False
            while self._waiting:
                raise_signal(self._waiting.popitem()[0])

    def _wait(self, number: int, frame: object) -> None:
        now = time.monotonic()
        if not self._holding or now - self._waiting.setdefault(number, now) > PATIENCE:
            self._waiting.pop(number, None)
            self._handlers[number](number, frame)
