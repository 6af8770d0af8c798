"""Fork this process, talk to the child, and make sure that it ends."""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe
from typing import Any

import torch

ENDED, SILENT = "ended", "silent"

_SET_DEATH_SIGNAL, _SET_DUMPABLE = 1, 4  # Options of prctl.


def obstacle(devices: Iterable[Any]) -> str | None:
    """Why a kernel on these devices cannot run in a forked child, if it cannot."""
    if sys.platform != "linux":
        return "a child process is used only on Linux"
    if others := sorted({each.type for each in devices} - {"cpu", "meta"}):
        return f"a child process cannot use the device {others[0]!r}"
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return "a child process cannot use torch.distributed's process group"
    return None


def stop_thread_pool() -> bool:
    """End OpenMP's idle threads, which a child would wait for in vain. They restart on demand.

    Returns whether this OpenMP can do that. If not, the child must keep to one thread.
    """
    pause = getattr(_torch_library(), "omp_pause_resource_all", None)
    return pause is not None and pause(1) == 0


def set_threads(count: int) -> None:
    """Unlike `torch.set_num_threads`, this rebuilds no pool and clears no cache."""
    _torch_library().omp_set_num_threads(count)


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))


class Child:
    """A copy of this process that runs `main`. What it prints is kept, and not shown."""

    def __init__(self, main: Callable[[Connection], None]) -> None:
        self.status: int | None = None  # As `subprocess` gives it.
        self.cpu_seconds = 0.0
        self._streams = [os.memfd_create(name) for name in ("stdout", "stderr")]
        self.connection, theirs = Pipe()
        with warnings.catch_warnings():  # Python warns of every fork beside a thread.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pid = os.fork()
        if not self._pid:
            self._live(main, theirs)
        theirs.close()

    def receive(self, seconds: float) -> Any:
        """Its next message, or else ENDED or SILENT."""
        deadline = time.monotonic() + seconds
        while not self.connection.poll(0.1):
            # The connection stays open for as long as any child of its own lives.
            if self._has_ended(os.WNOHANG) and not self.connection.poll():
                return ENDED
            if time.monotonic() > deadline:
                return SILENT
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return ENDED

    def end(self) -> list[str]:
        """Kill it, if it still runs. Gives what it wrote to its standard output and error."""
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._has_ended(0)
        self.connection.close()
        texts = []
        for descriptor in self._streams:
            with open(descriptor, encoding="utf-8", errors="replace") as stream:
                stream.seek(0)
                texts.append(stream.read())
        return texts

    def _has_ended(self, flags: int) -> bool:
        try:
            pid, status, usage = os.wait4(self._pid, flags)
        except ChildProcessError:  # The program has asked not to hear of its children.
            self.status = self.status or 0
            return True
        if pid:
            self.status = os.waitstatus_to_exitcode(status)
            self.cpu_seconds = usage.ru_utime + usage.ru_stime
        return bool(pid)

    def _live(self, main: Callable[[Connection], None], connection: Connection) -> None:
        """Nothing of the parent's runs here: no signal handler, finalizer or exit function."""
        try:
            gc.freeze()
            self.connection.close()
            ctypes.CDLL(None).prctl(_SET_DUMPABLE, ctypes.c_ulong(0))  # No core files.
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears it, and ends us.
            inherited = sys.stdout, sys.stderr  # noqa: F841 (Dropping them would flush them.)
            sys.stdout, sys.stderr = (_redirected(*each) for each in enumerate(self._streams, 1))
            main(connection)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


@cache
def _torch_library() -> Any:
    """Symbols are also looked up in what it depends on, such as its OpenMP."""
    return ctypes.CDLL(torch._C.__file__)


def _redirected(number: int, descriptor: int) -> Any:
    os.dup2(descriptor, number)
    return open(number, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
