"""Which fields of a struct no check has confirmed. `cdefs/unproven.json` has the list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from layout.abi.fields import Field, Struct
from layout.abi.release import Release


def unproven_in(release: Release, struct: Struct) -> dict[str, str]:
    """Why, by the path of each such field, or by the struct's name if it is unproven as a whole."""
    if struct.name in release.unproven:
        return {struct.name: release.unproven[struct.name]}
    return dict(_members(release, struct.name, struct.fields))


def _members(release: Release, owner: str, fields: Sequence[Field]) -> Iterator[tuple[str, str]]:
    for field in fields:
        why = release.unproven.get(f"{owner}.{field.name}")
        if why := why or (None if field.is_pointer else release.unproven.get(field.type)):
            yield field.path, why
        else:
            yield from _members(release, field.type, field.fields)
