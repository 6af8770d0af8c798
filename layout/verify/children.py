"""Run the checks' child processes, so that neither a hang nor Ctrl-C leaves one behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_running: set[int] = set()
_interrupted = threading.Event()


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
            if not _interrupted.is_set():
                output = child.communicate(stdin, timeout)
            if _interrupted.is_set():
                raise KeyboardInterrupt
            return Ended(child.returncode, *output)
        except subprocess.TimeoutExpired:
            _kill(child.pid)
            return Ended(None, *child.communicate())
        finally:
            _running.discard(child.pid)
            if child.returncode is None:
                _kill(child.pid)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Only the main thread hears Ctrl-C. This passes it on to the threads that run children."""
    _interrupted.clear()
    try:
        yield
    except KeyboardInterrupt:
        _interrupted.set()  # It stays set, for a thread that is only now starting its child.
        for pid in list(_running):
            _kill(pid)
        raise


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
