"""Where one field has been, over every release."""

from __future__ import annotations

from itertools import pairwise

from layout.abi import platforms
from layout.abi.changes import pairs
from layout.abi.fields import Field, Struct
from layout.abi.release import release, releases, struct_name
from layout.errors import UnknownName, unknown_name


def history(
    struct: str, field: str, *, cxx11_abi: bool | None = None, platform: str = platforms.DEFAULT
) -> dict[str, Field | None]:
    """The field in each release, oldest first, or None where it is absent. Follows renames.

    `field` is a dotted path, or the bare name of a nested field if only one has it.
    """
    name = struct_name(struct)
    tables = {
        each.name: release(each, cxx11_abi=cxx11_abi).struct(name)
        for each in releases(platform)
        if name in each.struct_names
    }
    path = _resolve(name, field, list(tables.values()))
    found = {key: table[path] for key, table in tables.items() if path in table}
    steps = list(pairwise(tables))
    for here, there in [*steps, *((later, earlier) for earlier, later in reversed(steps))]:
        if here in found and there not in found:
            for known, partner in pairs(tables[here].fields, tables[there].fields):
                if partner and known == found[here]:
                    found[there] = partner
    return {each.name: found.get(each.name) for each in releases()}


def _resolve(struct: str, spelling: str, tables: list[Struct]) -> str:
    """The path that `spelling` means. Letter case and the trailing underscore are optional."""

    def plain(path: str) -> str:
        return ".".join(part.rstrip("_") for part in path.strip().lower().split("."))

    paths = list(dict.fromkeys(field.path for table in tables for field in table.walk()))
    wanted = plain(spelling)
    matches = [path for path in paths if plain(path) == wanted] or [
        path for path in paths if plain(path).endswith(f".{wanted}")
    ]
    if not matches:
        raise unknown_name(f"field of {struct}", spelling, paths)
    if any(sum(path in table for path in matches) > 1 for table in tables):
        raise UnknownName(f"{struct} has several {spelling!r}: {', '.join(matches)}")
    return matches[0]
