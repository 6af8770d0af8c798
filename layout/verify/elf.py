"""What a libc10.so says about itself, read without loading it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from layout.errors import LayoutError


@contextmanager
def _opened(library: Path) -> Iterator[Any]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with library.open("rb") as stream:
            yield ELFFile(stream)
    except ELFError as error:
        raise LayoutError(f"{library.name} is damaged, or not a Linux library: {error}") from error


def foreign_machine(library: Path) -> str | None:
    """The processor that the library is for, unless that is x86-64."""
    with _opened(library) as elf:
        return None if elf["e_machine"] == "EM_X86_64" else str(elf.get_machine_arch())


def needed(library: Path) -> list[str]:
    """The libraries that it links to."""
    with _opened(library) as elf:
        sections = elf.iter_sections("SHT_DYNAMIC")
        return [tag.needed for section in sections for tag in section.iter_tags("DT_NEEDED")]


def build_id(library: Path) -> str | None:
    with _opened(library) as elf:
        notes = (note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes())
        return next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), None)
