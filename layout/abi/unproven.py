"""Which fields and steps no check has confirmed. `cdefs/unproven.json` has the list."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from layout.abi.fields import Field, Struct
from layout.abi.release import Release

BEHAVIOURS = {"behaviour": None, "symbolic nodes": "SymNodeImpl", "std_mutex": "SymbolicShapeMeta"}
"""The rows that are about the simulator, and the kind of block that each concerns, if only one."""


def caveats(release: Release, kinds: Collection[str]) -> list[str]:
    """List what is unproven about a simulation that has made blocks of these kinds."""
    return [
        f"unproven on {release.platform}: {release.unproven[what]}"
        for what, kind in BEHAVIOURS.items()
        if what in release.unproven and (kind in kinds if kind else kinds)
    ]


def doubted_fields(release: Release, structs: Iterable[Struct]) -> list[str]:
    """The fields of these structs whose place is unproven, as `Struct::field`."""
    about_simulator = {release.unproven.get(what) for what in BEHAVIOURS}
    return [
        path if path == struct.name else f"{struct.name}::{path}"
        for struct in (dict.fromkeys(structs) if release.unproven else ())
        for path, why in unproven_in(release, struct).items()
        if why not in about_simulator
    ]


def unproven_in(release: Release, struct: Struct) -> dict[str, str]:
    """Map the path of each unproven field to the reason why it is unproven.

    A struct that is unproven as a whole has one entry, under its own name.
    """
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
