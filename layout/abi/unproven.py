"""Which fields and steps no check has confirmed. `cdefs/unproven.json` has the list."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from layout.abi.fields import Field, Struct
from layout.abi.release import Release

BEHAVIOURS = ("behaviour", "symbolic nodes")
"""The rows that are about the simulator's steps: all of them, and those that work on symbols."""


def caveats(release: Release, kinds: Collection[str]) -> list[str]:
    """What to say of a simulation that has made blocks of these kinds."""
    if not (kinds and release.unproven):
        return []
    structs = (release.struct(name) for name in release.struct_names if name in kinds)
    reasons = [why for struct in structs for why in unproven_in(release, struct).values()]
    everything, symbols = map(release.unproven.get, BEHAVIOURS)
    found = dict.fromkeys([everything, "SymNodeImpl" in kinds and symbols, *reasons])
    return [f"unproven on {release.platform}: {why}" for why in found if why]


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
