"""Make Ctrl-C wait for the end of a call, as it does while real torch is in C++.

Python raises KeyboardInterrupt between any two instructions: between a `malloc` and the store of
its pointer, say. No code can be made safe against that, so the handler is put off instead.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds enums, at ten times the cost.
import sys
import time
from _signal import getsignal, signal
from collections.abc import Callable
from types import FrameType
from typing import Any

from layout.memory.libc import ffi, libc

_Handler = Callable[[int, FrameType | None], object]
_Install = Callable[[int, _Handler], object]

PATIENCE = 1.0
"""Seconds after which a second signal gets through, so that a call can always be stopped."""

_SIGNALS = [getattr(_signal, n) for n in ("SIGALRM", "SIGTERM", "SIGINT") if hasattr(_signal, n)]

# Under a signal's Python handler lies its *action*, which is a C handler and some flags.
# `signal.signal` resets that too, though faulthandler, asyncio or an extension may have set it.
ffi.cdef("int sigaction(int, void *, void *);")
_sigaction: Any = None if sys.platform == "win32" else libc.sigaction
_ACTION, _NULL = ffi.typeof("uint64_t[32]"), ffi.NULL
"""Room for a `struct sigaction`."""
_C_HANDLER, _FLAGS = 0, (17 if sys.platform == "linux" else 1)
"""The words of it that have `sa_handler` and `sa_flags`. The other host is macOS."""
_pythons_actions: set[tuple[int, int]] = set()
"""What `signal.signal` has been seen to set. Over such an action, it does no harm."""


class Interrupts:
    """Between `hold` and `release`, a stand-in takes the signals that have a Python handler."""

    def __init__(self) -> None:
        self._holding = False
        self._replaced: dict[int, tuple[_Handler, _Install]] = {}
        self._waiting: dict[int, tuple[float, _Handler]] = {}
        self._stand_in = self._wait
        self._action = ffi.new(_ACTION)

    def hold(self) -> None:
        self._holding = True
        for number in _SIGNALS:
            if callable(handler := getsignal(number)) and handler is not self._stand_in:
                install, action = signal, self._action
                if _sigaction:
                    _sigaction(number, _NULL, action)
                    if (action[_C_HANDLER], action[_FLAGS]) not in _pythons_actions:
                        install = swap_handler
                self._replaced[number] = handler, install
                try:
                    install(number, self._stand_in)
                except ValueError:  # This is not the main thread, so no handler runs here.
                    self._replaced.clear()
                    return

    def release(self) -> None:
        try:
            for number, (handler, install) in self._replaced.items():
                if getsignal(number) is self._stand_in:  # Or else the user has set a new one.
                    install(number, handler)
            self._replaced = {}
        finally:
            self._holding = False
            if self._waiting:
                self._deliver()

    def _wait(self, number: int, frame: FrameType | None) -> None:
        now, (handler, _) = time.monotonic(), self._replaced[number]
        since, _ = self._waiting.setdefault(number, (now, handler))
        if not self._holding or now - since > PATIENCE:
            self._waiting.pop(number, None)
            handler(number, frame)

    def _deliver(self) -> None:
        """Call the handler of each waiting signal. Raising it again would tell asyncio twice."""
        number, (_, handler) = self._waiting.popitem()
        try:
            handler(number, sys._getframe())
        finally:
            if self._waiting:
                self._deliver()


def _action_of(number: int) -> Any:
    action = ffi.new(_ACTION)
    _sigaction(number, _NULL, action)
    return action


def swap_handler(number: int, handler: _Handler) -> None:
    """Replace one Python handler with another, and put back the action that the signal had."""
    if not _sigaction:
        signal(number, handler)
        return
    action = _action_of(number)
    try:
        signal(number, handler)
        pythons = _action_of(number)
        _sigaction(number, action, _NULL)
    except ValueError:  # Another thread changes nothing, and must not undo the main one's work.
        raise
    except BaseException:  # Unlike `finally`, this cannot be what a single interrupt cuts short.
        _sigaction(number, action, _NULL)
        raise
    _pythons_actions.add((pythons[_C_HANDLER], pythons[_FLAGS]))
