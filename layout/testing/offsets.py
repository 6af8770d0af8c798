"""Pin the offsets that an extension relies on, so that upgrading torch fails a test first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module

from layout import abi
from layout.abi import Release, ReleaseLike, Struct, versions
from layout.abi.spelling import position
from layout.errors import UnknownName, UnsupportedRelease
from layout.sources import this_torch
from layout.testing.failure import columns, failure
from layout.wording import counted

__tracebackhide__ = True

_Place = int | tuple[int, int]


def assert_offsets(
    struct: str, offsets: Mapping[str, _Place], *, release: ReleaseLike = None
) -> None:
    """Each field of `struct` is at this byte, or this `(byte, bit)`, in the installed torch.

    A nested field has a dotted path, and the key `sizeof` pins the size of the whole.
    """
    if not offsets:
        raise ValueError("give at least one offset to pin")
    chosen = _installed() if release is None else abi.release(release)
    table = chosen.struct(struct)
    if rows := list(_moved(table, offsets)):
        headline = f"{table.name} in torch {chosen} breaks {counted(len(rows), 'pinned offset')}"
        raise failure(headline, columns([("", "pinned", f"torch {chosen}"), *rows]))


def _installed() -> Release:
    """Proven on probe tensors. The default release may be just the newest, which pins nothing."""
    version = versions.installed_version()
    if version is None:
        raise UnsupportedRelease("torch is not installed; to pin another, pass release=")
    versions.parse(version)
    import_module("torch")
    return this_torch.source().release


def _moved(table: Struct, offsets: Mapping[str, _Place]) -> Iterator[tuple[str, str, str]]:
    for path, place in offsets.items():
        match place:
            case int(byte):
                bit, pinned = 0, str(byte)
            case (int(byte), int(bit)):
                pinned = f"{byte} bit {bit}"
            case _:
                raise TypeError(f"pin {path} to a byte or to (byte, bit), not to {place!r}")
        bit_offset, found = _find(table, path)
        if bit_offset != 8 * byte + bit:
            yield path, pinned, found


def _find(table: Struct, path: str) -> tuple[int | None, str]:
    if path == "sizeof":
        return 8 * table.size, str(table.size)
    try:
        return table[path].bit_offset, position(table[path])
    except UnknownName as error:  # A field that was renamed or removed has moved too.
        return None, str(error)
