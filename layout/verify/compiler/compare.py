"""Hold a release's declarations to what a compiler measured."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from layout.abi import Field, Release
from layout.abi.spelling import declared_type, position, width
from layout.verify.measured import Measured
from layout.verify.result import Mismatch

ABSENT = "absent"
SIZE = "sizeof"
"""Stands in for a field's name in a mismatch about a whole struct."""

_AUTOGRAD = ("AutogradMeta", "DifferentiableViewMeta", "Node", "Edge")
"""The structs from outside c10. A folder may come without their headers."""


def compare(release: Release, real: Measured) -> tuple[Mismatch, ...]:
    """List every mismatch, once. One inside a nested struct is reported under that struct."""
    found = list(_structs(release, real))
    for name in dict.fromkeys([*release.enum_names, *real.enums]):
        ours = release.enum(name) if name in release.enum_names else {}
        found += _enum(name, ours, real.enums.get(name, {}))
    if real.constants:
        found += _enum("platform", _constants(release), real.constants)
    return tuple(dict.fromkeys(found))


def covered(release: Release, real: Measured) -> list[str]:
    """The names of our structs that the measurement should hold, itself or inside another."""
    if real.structs.keys() & _AUTOGRAD:
        return list(release.struct_names)

    def parts(roots: Iterable[str]) -> set[str]:
        return {each.type for root in roots for each in release.struct(root).walk() if each.fields}

    left_out = {*_AUTOGRAD, *parts(_AUTOGRAD)}
    left_out -= parts(set(release.struct_names) - left_out)
    return [name for name in release.struct_names if name not in left_out]


def _constants(release: Release) -> dict[str, int]:
    runtime = release.runtime
    ours = {"alignment": runtime.alignment, "int64_is_long": int(runtime.int64 == "l")}
    if mutex := runtime.initial.get("std_mutex"):
        ours["mutex_signature"] = mutex[0]
    return ours


def _structs(release: Release, real: Measured) -> Iterator[Mismatch]:
    ours = {name: release.struct(name) for name in covered(release, real)}
    nested = {field.type for struct in ours.values() for field in struct if field.fields}
    for name, theirs in real.structs.items():
        if name not in ours:
            yield Mismatch(name, SIZE, ABSENT, str(theirs.size))
            continue
        if ours[name].size != theirs.size:
            yield Mismatch(name, SIZE, str(ours[name].size), str(theirs.size))
        yield from _members(release, name, theirs.fields, 0)
    for name in sorted(ours.keys() - real.structs.keys() - nested):
        yield Mismatch(name, SIZE, str(ours[name].size), ABSENT)


def _members(release: Release, name: str, real: Sequence[Field], start: int) -> Iterator[Mismatch]:
    """Compare our struct `name` with real members, whose struct begins at bit `start`."""
    ours = release.struct(name)
    theirs = {field.name: field for field in real}
    for field in ours:
        if field.name in theirs:
            yield from _member(release, name, field, theirs[field.name], start)
        else:
            yield Mismatch(name, field.name, _whole(field, 0), ABSENT)
    for field in real:
        if field.name not in ours:
            yield Mismatch(name, field.name, ABSENT, _whole(field, start))


def _member(
    release: Release, struct: str, ours: Field, real: Field, start: int
) -> Iterator[Mismatch]:
    if ours.bit_offset != real.bit_offset - start:
        yield Mismatch(struct, ours.name, _place(ours, 0), _place(real, start))
    if ours.bit_width != real.bit_width:
        yield Mismatch(struct, ours.name, width(ours), width(real))
    if ours.fields:
        # With no name in common, this is another type, and our nested struct is not to blame.
        if {each.name for each in ours.fields} & {each.name for each in real.fields}:
            yield from _members(release, ours.type, real.fields, real.bit_offset)
        else:
            yield Mismatch(struct, ours.name, _content(ours), _content(real))
    elif not ours.count and ours.type not in release.opaque_types:
        # Arrays go by size alone: upstream keeps a SmallVector's elements in one of chars.
        while len(real.fields) == 1:
            real = real.fields[0]
        if _content(ours) != _content(real):
            yield Mismatch(struct, ours.name, _content(ours), _content(real))


def _content(field: Field) -> str:
    if field.fields:
        return f"a struct of {', '.join(each.name for each in field.fields)}"
    return "a pointer" if field.is_pointer else declared_type(field)


def _place(field: Field, start: int) -> str:
    return f"offset {position(field, start)}"


def _whole(field: Field, start: int) -> str:
    return f"{width(field)} at {_place(field, start)}"


def _enum(name: str, ours: Mapping[str, int], real: Mapping[str, int]) -> Iterator[Mismatch]:
    # Added and removed names come first: they are why the others were renumbered.
    for key in sorted({**real, **ours}, key=lambda key: key in ours and key in real):
        if ours.get(key) != real.get(key):
            yield Mismatch(name, key, str(ours.get(key, ABSENT)), str(real.get(key, ABSENT)))
