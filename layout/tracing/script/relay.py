"""Pass a traced script's output on while it runs."""

from __future__ import annotations

import codecs
import os
import time
from typing import BinaryIO, TextIO

_HELD_SECONDS = 2.0
_PROMPT_SECONDS = 0.5
_CHUNK = 1 << 16


class Relay:
    """Copies a growing file to a stream.

    With `holds`, a short script's output is left for its replay to show, and so shows once.
    """

    def __init__(self, source: BinaryIO, stream: TextIO, encoding: str, holds: bool) -> None:
        self._source, self._stream, self._holds = source, stream, holds
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._size, self._first, self._last = 0, 0.0, 0.0
        """How much is held, and when it was first and last seen to grow."""
        self.is_broken = False
        """Whether the reader, such as `head`, has gone."""

    def release(self) -> None:
        self._holds = False

    def poll(self) -> None:
        if self._holds and not self._is_overdue():
            return
        self._holds = False
        while not self.is_broken and (data := self._source.read(_CHUNK)):
            try:
                self._write(data)
            except OSError:
                self.is_broken = True

    def _is_overdue(self) -> bool:
        now, size = time.monotonic(), self._source.seek(0, 2)
        if size > self._size:
            self._size, self._first, self._last = size, self._first or now, now
        self._source.seek(max(size - 1, 0))
        is_prompt = self._source.read(1) != b"\n" and now - self._last > _PROMPT_SECONDS
        self._source.seek(0)
        return size > 0 and (is_prompt or now - self._first > _HELD_SECONDS)

    def _write(self, data: bytes) -> None:
        buffer = getattr(self._stream, "buffer", None)
        if buffer and self._stream.encoding == self._encoding:
            buffer.write(data)
        else:
            self._stream.write(self._decoder.decode(data).replace(os.linesep, "\n"))
        self._stream.flush()
