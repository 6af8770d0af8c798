"""What a shared library says to its loader, in the same terms for every format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from layout.errors import LayoutError

MAX_TABLE = 128 * 2**20
"""Bytes in a table of symbols or of their names. libtorch_cpu's take a tenth of this."""

_MARK = b" INTERNAL ASSERT FAILED at "
_PLACE = re.compile(rb'"([^"\0]+)":(\d{1,7}),')
_LONGEST_PLACE = 4096
_CHUNK = 4 * 2**20


class Damaged(LayoutError):
    """A file starts as a library does, and cannot be read as one."""


class Span(NamedTuple):
    """A stretch of a file."""

    start: int
    size: int


@dataclass(frozen=True)
class Binary:
    """One shared library. Symbols are spelled as the compiler mangled them."""

    platform: str
    links: tuple[str, ...]
    """The file names of the libraries that must load with it."""
    imports: Mapping[str, str | None]
    """The symbols that it must find, each with the library to look in. ELF names none."""
    exports: frozenset[str]
    soname: str | None = None
    """What other libraries call it, which need not be the name of its file."""
    search_path: tuple[str, ...] = ()
    """The folders in which it tells the loader to look."""
    constants: tuple[Span, ...] = ()
    """Where its string constants lie."""


class File:
    """Reads parts of a file whose offsets and sizes cannot be trusted."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.size = stream.seek(0, os.SEEK_END)

    def require(self, start: int, size: int) -> Span:
        """The same stretch, unless the file ends before it does."""
        if size and start + size > self.size:
            raise Damaged(f"it is cut short: {self.size:,} bytes of at least {start + size:,}")
        return Span(start, size)

    def read(self, start: int, size: int) -> bytes:
        self.require(start, size)
        if size > MAX_TABLE:
            raise Damaged(f"it claims a table of {size:,} bytes, over the limit of {MAX_TABLE:,}")
        self.stream.seek(start)
        return self.stream.read(size)

    def assertions(self, constants: Iterable[Span]) -> Iterator[tuple[str, int]]:
        """The source file and line in each message of `TORCH_INTERNAL_ASSERT`."""
        for start, size in constants:
            for at in range(start, start + size, _CHUNK):
                chunk = self.read(at, min(_CHUNK + _LONGEST_PLACE, start + size - at))
                found = -1
                while (found := chunk.find(_MARK, found + 1, _CHUNK + len(_MARK) - 1)) >= 0:
                    after = found + len(_MARK)
                    if place := _PLACE.match(chunk, after, found + _LONGEST_PLACE):
                        yield place[1].decode("utf-8", "replace"), int(place[2])


def names_at(table: bytes, offsets: Iterable[int]) -> list[str]:
    """The names that start at these offsets in a table of C strings."""
    text, names = table.decode("latin-1"), []
    room = 16 * len(text)  # Names may share their ends, but not so that memory runs out.
    for start in offsets:
        end = text.find("\0", start)
        room -= end - start
        if end < 0 or room < 0:
            raise Damaged("its symbols do not match its table of names")
        names.append(text[start:end])
    return names
