"""See to it that a traced script gets each signal just once, and does not outlive its tracer.

Ctrl-C reaches every process of a group, but `kill` reaches one, and nothing tells a handler which
it was. So an idle third process stands by. If the signal has killed that, the script has had it.
"""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

from layout.memory.interrupts import swap_handler

_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_GRACE_SECONDS = 0.2
_BYSTANDER = """
import os, sys
if not sys.stdin.read():  # The tracer was killed outright.
    import shutil
    try:
        os.kill(int(sys.argv[1]), 9)
    finally:
        shutil.rmtree(sys.argv[2], ignore_errors=True)
"""


class Forwarder:
    def __init__(self, script: subprocess.Popen[bytes], folder: str) -> None:
        self.received: list[int] = []
        self._script, self._folder, self._handled = script, folder, 0

    @contextlib.contextmanager
    def standing_by(self, is_command: bool) -> Iterator[None]:
        """Collect this process's signals, for `forward`.

        In a caller's process, only Python's handlers are put off, and nothing beneath them.
        """
        install = signal.signal if is_command else swap_handler
        numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
        with contextlib.ExitStack() as stack:
            self._bystander = self._start()
            stack.callback(lambda: self._bystander.communicate(b"done"))
            for number in numbers if threading.current_thread() is threading.main_thread() else ():
                before: Any = signal.getsignal(number)
                if callable(before) or (is_command and before is signal.SIG_DFL):
                    stack.callback(install, number, before)
                    install(number, lambda number, frame: self.received.append(number))
            yield

    def forward(self) -> None:
        for number in self.received[self._handled :]:
            self._handled += 1
            try:
                self._bystander.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                if sys.platform != "win32":  # There it can only have come from the console.
                    self._script.send_signal(number)
            else:
                self._bystander.communicate()
                self._bystander = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            _BYSTANDER,
            str(self._script.pid),
            self._folder,
        ]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
