"""Take what a program prints, so that it can become steps."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

_LONGEST_PARTIAL_LINE = 200
"""Text with no line end becomes a step once there is this much of it."""
_LONGEST_STEP = 20_000


class Output:
    """A program's output. This base class leaves it alone."""

    seen = 0
    """How much of it there was at the last look, with any unfinished line."""

    def texts(self, is_last: bool) -> Iterator[str]:
        """The text that is ready to be steps. With `is_last`, an unfinished line is too."""
        yield from ()

    def release(self) -> None:
        """Give the program its output back. No more of it will be taken."""


class Tee(Output, io.TextIOBase):
    """Stands in for `sys.stdout`, and passes the text on to another stream, if it is given one."""

    def __init__(self, onward: TextIO | None) -> None:
        self._onward, self._parts, self._is_taken = onward, list[str](), True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._onward, name)

    def write(self, text: str) -> int:
        if self._is_taken:
            self._parts.append(text)
            self.seen += len(text)
        return self._onward.write(text) if self._onward else len(text)

    def flush(self) -> None:
        if self._onward:
            self._onward.flush()

    def texts(self, is_last: bool) -> Iterator[str]:
        parts, self._parts = self._parts, []
        text = "".join(parts)
        if text and (is_last or text.endswith("\n") or len(text) >= _LONGEST_PARTIAL_LINE):
            yield text.removesuffix("\n")
        elif text:
            self._parts.insert(0, text)

    def release(self) -> None:
        self._is_taken = False


class FileOutput(Output):
    """The output of a process whose standard output is a file.

    So the text of C code, of threads and of child processes is there too, in its true order.
    """

    def __init__(self, path: Path, encoding: str, release: Callable[[], None]) -> None:
        self.taken = 0
        """How many of the file's bytes have become steps."""
        self._path, self._release = path, release
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")

    def texts(self, is_last: bool) -> Iterator[str]:
        flush_stdout()
        size = self.seen = os.stat(self._path).st_size
        while size > self.taken:
            with open(self._path, "rb") as file:
                file.seek(self.taken)
                data = file.read(min(size - self.taken, _LONGEST_STEP))
            if self.taken + len(data) < size and b"\n" in data:
                data = data[: data.rindex(b"\n") + 1]
            if not (
                data and (is_last or data.endswith(b"\n") or len(data) >= _LONGEST_PARTIAL_LINE)
            ):
                return
            self.taken += len(data)
            yield as_step(self._decoder.decode(data))

    def release(self) -> None:
        flush_stdout()
        self._release()


def as_step(text: str) -> str:
    return text.replace("\r\n", "\n").removesuffix("\n")


def flush_stdout() -> None:
    """Flush the program's standard output.

    No code of the program's runs, and a stream that it has closed or detached is no matter.
    """
    for stream in (sys.__stdout__, sys.stdout):
        if type(stream) is io.TextIOWrapper:
            with contextlib.suppress(ValueError, OSError, RuntimeError):
                stream.flush()
