"""What the standard library's constructors write into a struct that is otherwise zero."""

from __future__ import annotations

import struct as packing
from functools import cache
from typing import Any

from layout.abi.fields import Field, Struct
from layout.abi.release import Release


def construct(release: Release, struct: Struct, memory: Any, address: int) -> None:
    """Set up every mutex and hash table in `memory`, which holds a `struct` at `address`."""
    for field, initial in _not_zero(release, struct):
        if isinstance(initial, list):
            packing.pack_into(f"<{len(initial)}Q", memory, field.offset, *initial)
            continue
        for name, value in initial.items():
            member = struct[f"{field.path}.{name}"]
            if isinstance(value, float):
                packing.pack_into("<f", memory, member.offset, value)
            elif isinstance(value, str):  # It points at another member.
                member.write(memory, address + struct[f"{field.path}.{value}"].offset)
            else:
                member.write(memory, value)


@cache
def _not_zero(release: Release, struct: Struct) -> list[tuple[Field, Any]]:
    initial = release.runtime.initial
    return [(field, initial[field.type]) for field in struct.walk() if field.type in initial]
