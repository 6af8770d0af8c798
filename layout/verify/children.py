"""Run the checks' child processes, so that neither a hang nor Ctrl-C leaves one behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from layout.memory.interrupts import swap_handler

_running: set[int] = set()
_interrupts: list[int] = []
"""Not an Event, whose lock a second signal could find taken by the first."""


class Ended(NamedTuple):
    status: int | None
    """None if it ran out of time."""
    stdout: str
    stderr: str

    @property
    def signal(self) -> str | None:
        """What killed it, such as `Segmentation fault`."""
        return signal.strsignal(-self.status) if self.status and self.status < 0 else None


def run(command: Sequence[object], timeout: float, stdin: str = "", **options: Any) -> Ended:
    # A compiler starts children of its own, so each child leads a group that can be ended whole.
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        **options,
    ) as child:
        _running.add(child.pid)
        try:
            stop_if_interrupted()  # Ctrl-C may have come before this child was on the list.
            output = child.communicate(stdin, timeout)
            stop_if_interrupted()
            return Ended(child.returncode, *output)
        except subprocess.TimeoutExpired:
            _kill(child.pid)
            return Ended(None, *child.communicate())
        finally:
            _running.discard(child.pid)
            if child.returncode is None:
                _kill(child.pid)


def stop_if_interrupted() -> None:
    """Only the main thread hears Ctrl-C, so the others have to ask."""
    if _interrupts:
        raise KeyboardInterrupt


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends the children at once, and is passed on when the block has wound down.

    Python's own handler raises wherever the main thread happens to be. Inside a finalizer that
    exception is dropped, and inside `threading` it can leave a lock held. This one never raises.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    swap_handler(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        swap_handler(signal.SIGINT, usual)
        if _interrupts:
            _interrupts.clear()
            usual(signal.SIGINT, None)


def _interrupt(number: int, frame: object) -> None:
    _interrupts.append(number)
    for pid in list(_running):
        _kill(pid)


def _kill(group: int) -> None:
    with contextlib.suppress(OSError):  # It has already gone.
        if sys.platform == "win32":
            os.kill(group, signal.SIGTERM)
        else:
            os.killpg(group, signal.SIGKILL)
