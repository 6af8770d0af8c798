"""Keys as they are pressed, on every host. An arrow key comes as its escape sequence."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _ARROWS = {"H": "\x1b[A", "P": "\x1b[B", "M": "\x1b[C", "K": "\x1b[D"}
    _OBEYS_ESCAPES = 4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING

    @contextmanager
    def keyboard() -> Iterator[Iterator[str]]:
        """The keys as they are pressed. Meanwhile the console obeys escape sequences."""
        screen = sys.stdout.fileno()
        mode = _console_mode(screen) or 0
        ctypes.windll.kernel32.SetConsoleMode(_handle(screen), mode | _OBEYS_ESCAPES)
        try:
            yield iter(_key, "\uffff")
        finally:
            ctypes.windll.kernel32.SetConsoleMode(_handle(screen), mode)

    def _key() -> str:
        key = msvcrt.getwch()
        if key == "\x03":
            raise KeyboardInterrupt
        return _ARROWS.get(msvcrt.getwch(), "") if key in "\x00\xe0" else key

    def _is_terminal(descriptor: int) -> bool:
        return _console_mode(descriptor) is not None  # `isatty` is true of NUL too.

    def _console_mode(descriptor: int) -> int | None:
        mode = wintypes.DWORD()
        found = ctypes.windll.kernel32.GetConsoleMode(_handle(descriptor), ctypes.byref(mode))
        return mode.value if found else None

    def _handle(descriptor: int) -> wintypes.HANDLE:
        return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))

else:
    import termios
    import tty

    _is_terminal = os.isatty

    @contextmanager
    def keyboard() -> Iterator[Iterator[str]]:
        terminal = sys.stdin.fileno()
        settings = termios.tcgetattr(terminal)
        tty.setcbreak(terminal, termios.TCSANOW)
        chunks = iter(lambda: os.read(terminal, 64).decode("latin-1"), "")
        try:
            yield (key for chunk in chunks for key in re.findall(r"(?s)\x1b[\[O].|.", chunk))
        finally:
            termios.tcsetattr(terminal, termios.TCSADRAIN, settings)


def is_interactive() -> bool:
    """Whether somebody can both see the output and press keys."""
    streams = sys.stdin, sys.stdout
    return all(each and each.isatty() and _is_terminal(each.fileno()) for each in streams)
