"""Take a script's standard output, from wherever it comes, and still let its prompts show."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

_STDOUT = 1


@contextlib.contextmanager
def captured_output(on_write: Callable[[], None]) -> Iterator[Callable[[], str]]:
    """Gives a function that takes the text which has come since it was last called.

    The descriptor itself goes to a file, so the text of C code, of threads and of child processes
    is there too, in its true order. `on_write` runs after each write to `sys.stdout`.
    """
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    output = io.TextIOWrapper(_Output(on_write), "utf-8", "backslashreplace", write_through=True)
    usual = sys.stdout
    usual.flush()

    def take() -> str:
        usual.flush()  # A script can still reach it, as `sys.__stdout__`.
        return decoder.decode(reader.read()).replace("\r\n", "\n")

    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "output")
        writer, reader = (stack.enter_context(path.open(mode, 0)) for mode in ("ab", "rb"))
        saved = os.dup(_STDOUT)
        stack.callback(os.close, saved)
        stack.callback(os.dup2, saved, _STDOUT)
        os.dup2(writer.fileno(), _STDOUT)
        stack.enter_context(contextlib.redirect_stdout(output))
        yield take


@contextlib.contextmanager
def announced_input(on_read: Callable[[], None]) -> Iterator[None]:
    """`on_read` runs before the script waits for standard input."""
    saved = sys.stdin
    sys.stdin = saved and _Input(saved, on_read)
    try:
        yield
    finally:
        sys.stdin = saved


class _Output(io.RawIOBase):
    name = "<stdout>"

    def __init__(self, on_write: Callable[[], None]) -> None:
        self._on_write = on_write

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _STDOUT

    def write(self, data: Any) -> int:
        count = os.write(_STDOUT, data)
        self._on_write()
        return count


class _Input:
    def __init__(self, stream: TextIO, on_read: Callable[[], None]) -> None:
        self._stream, self._on_read = stream, on_read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("read") or name == "buffer":
            self._on_read()
        return getattr(self._stream, name)

    def __iter__(self) -> _Input:
        return self

    def __next__(self) -> str:
        self._on_read()
        return next(self._stream)

    def __enter__(self) -> _Input:
        return self

    def __exit__(self, *error: object) -> None:
        """Standard input stays open, for the player's keys."""
