"""What differs between two releases: fields, enum values, traits, the ABI and the platform."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from layout.abi import catalog
from layout.abi.fields import Field, Struct
from layout.abi.release import Release, struct_name
from layout.abi.spelling import declared_type

Kind: TypeAlias = Literal[
    "added",
    "removed",
    "renamed",
    "moved",
    "resized",
    "retyped",
    "reordered",
    "enum",
    "trait",
    "abi",
    "platform",
]

_FIRST = ("TensorImpl", "StorageImpl", "ExtraMeta", "SymbolicShapeMeta", "AutogradMeta")
_HELD_BY = {
    "ScalarType": "TensorImpl",
    "BackendComponent": "TensorImpl",
    "DispatchKey": "TensorImpl",
    "DeviceType": "Device",
}
"""The struct whose bytes change their meaning when an enum is renumbered."""


@dataclass(frozen=True)
class Change:
    """One difference. `old` or `new` is None on the side that lacks the thing."""

    kind: Kind
    struct: str
    """The struct or enum that it concerns."""
    name: str | None
    """A field's dotted path, an enumerator or a trait; None for the struct as a whole."""
    old: Any
    """A Field, a whole struct's size, or the value of an enumerator, a trait, the ABI and so on."""
    new: Any
    doc: str = ""
    """What a trait means."""


def changes(old: Release, new: Release, only: str | None = None) -> tuple[Change, ...]:
    """All the differences, or those that bear on the struct or enum `only`."""
    names = sorted({*old.struct_names, *new.struct_names}, key=_prominence)
    enums = sorted({*old.enum_names, *new.enum_names})
    concerned = {*names, "std_string"}
    if only in enums:
        names, enums, concerned = [], [only], set()
    elif only is not None:
        names, concerned = [only], _parts(only, old, new)
        enums = [name for name in enums if _HELD_BY.get(name) in concerned]
    found = [
        change for name in names for change in _struct(name, _find(old, name), _find(new, name))
    ]
    if only is None:
        found += _platform(old, new)
    if {old.string_abi, new.string_abi} == {"cxx11", "pre-cxx11"} and "std_string" in concerned:
        found.append(Change("abi", "std::string", "cxx11_abi", old.cxx11_abi, new.cxx11_abi))
    for name, trait in catalog.table("traits").items():
        before, after = getattr(old.traits, name), getattr(new.traits, name)
        differs = before != after and not _are_library_names(before, after)
        if differs and (only is None or trait["about"] in concerned):
            found.append(Change("trait", trait["about"], name, before, after, trait["doc"]))
    for name in enums:
        found += _enum(name, old, new)
    return tuple(found)


def subject(spelling: str, release: Release) -> str:
    """Give the proper name of the struct or enum that `spelling` means."""
    enums = {name.lower(): name for name in release.enum_names}
    return enums.get(spelling.strip().rpartition("::")[2].lower()) or struct_name(spelling)


def _platform(old: Release, new: Release) -> Iterator[Change]:
    for name, before, after in (
        ("standard library", old.runtime.standard_library, new.runtime.standard_library),
        ("RTTI", old.runtime.rtti, new.runtime.rtti),
        ("allocator", old.allocator, new.allocator),
    ):
        if before != after:
            yield Change("platform", "platform", name, before, after)


def _are_library_names(*names: object) -> bool:
    """Whether all these names are a standard library's private ones, which start with `_`.

    Each library has its own names for such members, so a difference in them changes no byte.
    """
    return all(str(name).startswith("_") for name in names)


def _prominence(name: str) -> tuple[int, str]:
    """A sort key that puts the best-known structs first, and the rest in alphabetical order."""
    return _FIRST.index(name) if name in _FIRST else len(_FIRST), name.lower()


def _find(release: Release, name: str) -> Struct | None:
    return release.struct(name) if name in release.struct_names else None


def _parts(name: str, old: Release, new: Release) -> set[str]:
    """Name a struct, its base, and every type that lies inside it, in either release."""
    structs = [each for each in (_find(old, name), _find(new, name)) if each] or [new.struct(name)]
    fields = [field for struct in structs for field in struct.walk()]
    base = {"intrusive_ptr_target" for field in fields if field.name.endswith("refcount_")}
    return {name, *base, *(field.type for field in fields if not field.is_pointer)}


def _enum(name: str, old: Release, new: Release) -> Iterator[Change]:
    before, after = (each.enum(name) if name in each.enum_names else {} for each in (old, new))
    for key in dict.fromkeys([*after, *before]):
        if before.get(key) != after.get(key):
            yield Change("enum", name, key, before.get(key), after.get(key))


def _struct(name: str, old: Struct | None, new: Struct | None) -> Iterator[Change]:
    if old is None or new is None:
        kind: Kind = "removed" if old else "added"
        yield Change(kind, name, None, old.size if old else None, new.size if new else None)
        return
    if old.size != new.size:
        yield Change("resized", name, None, old.size, new.size)
    for before, after in pairs(old.fields, new.fields):
        field = after or before
        assert field is not None
        yield from (Change(kind, name, field.path, before, after) for kind in kinds(before, after))


def kinds(old: Field | None, new: Field | None) -> list[Kind]:
    """What became of a field."""
    if old is None or new is None:
        return ["removed"] if old else ["added"] if new else []
    resized = old.bit_width != new.bit_width
    is_renamed = old.name != new.name and not _are_library_names(old.name, new.name)
    happened: dict[Kind, bool] = {
        "renamed": is_renamed or old.path.count(".") != new.path.count("."),
        "moved": old.bit_offset != new.bit_offset,
        "resized": resized,
        "retyped": not resized and declared_type(old) != declared_type(new),
        "reordered": _is_reordered(old, new),
    }
    return [kind for kind, did in happened.items() if did]


def _is_reordered(old: Field, new: Field) -> bool:
    """Whether members that a nested struct kept have changed places."""
    matched = pairs(old.fields, new.fields)
    offsets = [before.bit_offset for before, after in matched if before and after in new.fields]
    return offsets != sorted(offsets)


def pairs(old: Sequence[Field], new: Sequence[Field]) -> list[tuple[Field | None, Field | None]]:
    """Match the fields of two revisions of a struct, at every depth.

    Two fields are the same if they share a name. Failing that, they are the same if they share
    their explanation, even when one has moved into or out of a nested struct.
    """
    partner = {b.path: a for a in old for b in new if a.name == b.name}
    only_old = [field for field in old if field not in partner.values()]
    only_new = [field for field in new if field.path not in partner]
    for a in (each for field in only_old for each in (field, *field.fields)):
        for b in (each for field in only_new for each in (field, *field.fields)):
            if a.doc == b.doc and b.path not in partner and a not in partner.values():
                partner[b.path] = a
    found: list[tuple[Field | None, Field | None]] = []
    for field in new:
        found += _descend(partner.get(field.path), field, partner)
    found += [(field, None) for field in only_old if field not in partner.values()]
    return found


def _descend(
    old: Field | None, new: Field, partner: dict[str, Field]
) -> list[tuple[Field | None, Field | None]]:
    """Pair a new field with its old self, if it has one, and then pair its members."""
    if old is not None:
        return [(old, new), *pairs(old.fields, new.fields)]
    moved_in = (field for field in new.fields if field.path in partner)
    return [(None, new), *(p for f in moved_in for p in _descend(partner[f.path], f, partner))]
