"""Changes between releases, and one field's history, as text and JSON."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from layout.abi import Field, Release
from layout.abi.changes import Change, kinds
from layout.abi.spelling import declared_type, position, width
from layout.abi.unproven import unproven_in
from layout.render.lines import Line, hanging
from layout.render.struct_table import field_dict, unproven_lines
from layout.render.terminal import WIDTH
from layout.wording import counted

_VALUES = ("trait", "abi", "platform")
_STYLES = {"added": "green", "removed": "red"}


def diff_lines(
    old: Release, new: Release, only: str | None, changes: Sequence[Change]
) -> Iterator[Line]:
    is_across = old.platform != new.platform
    names = [f"{r.name}@{r.platform}" if is_across else str(r) for r in (old, new)]
    if {old.string_abi, new.string_abi} == {"cxx11", "pre-cxx11"}:
        names = [f"{name} ({r.string_abi})" for name, r in zip(names, (old, new), strict=True)]
    verdict = counted(len(changes), "difference") if changes else "no differences"
    title = f"torch {names[0]} -> {names[1]}{f', {only}' if only else ''}: {verdict}"
    yield from ([(line, "bold")] for line in textwrap.wrap(title, WIDTH))
    for heading, group in groupby(changes, _heading):
        yield []
        yield [(heading, "bold")]
        section = list(group)
        for label, text in _enum(section) if section[0].kind == "enum" else _entries(section):
            yield from hanging(f"  {label:10}", _STYLES.get(label, "yellow"), text)
    for each in dict.fromkeys((old, new)):
        reasons = unproven(each, only).items()
        yield from unproven_lines({what: f"in {each}, {why}" for what, why in reasons})


def unproven(release: Release, only: str | None) -> Mapping[str, str]:
    """Give the reasons for what is unproven on one side of a diff, or only in struct `only`."""
    if only is None:
        return release.unproven
    return unproven_in(release, release.struct(only)) if only in release.struct_names else {}


def _heading(change: Change) -> str:
    if change.kind in ("trait", "abi"):
        return "Encodings and behaviour"
    if change.kind == "platform":
        return "The platform"
    return f"enum {change.struct}" if change.kind == "enum" else change.struct


def _entries(changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    shifts: dict[str | None, int] = {}
    for change in changes:
        if change.kind == "moved":
            shifts[change.name] = change.new.bit_offset - change.old.bit_offset
            if shifts.get(change.new.path.rpartition(".")[0]) == shifts[change.name]:
                continue  # It only went along with the struct that holds it.
        yield "changed" if change.kind in _VALUES else change.kind, _text(change)


def _text(change: Change) -> str:
    old, new, name = change.old, change.new, change.name
    if change.kind == "abi":
        return f"std::string uses the {'new (cxx11)' if new else 'old (pre-cxx11)'} ABI"
    if change.kind == "platform":
        return f"{name}: {old} -> {new}"
    if change.kind == "trait":
        return f"{change.struct} {name}: {json.dumps(old)} -> {json.dumps(new)}\n({change.doc})"
    if name is None:
        sizes = " -> ".join(str(size) for size in (old, new) if size is not None)
        return f"the whole struct: {sizes} bytes"
    if change.kind in ("added", "removed"):
        return f"{name}: {width(old or new)} at {position(old or new)}"
    if change.kind == "reordered":
        return f"{name}: its members are in a new order"
    if change.kind == "renamed":
        return f"{old.path} -> {new.path}"
    spell = {"moved": position, "resized": width}.get(change.kind, declared_type)
    return f"{name}: {spell(old)} -> {spell(new)}"


def _enum(changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """The lines for an enum's changes. A run of values that shift together takes one."""
    if added := [f"{c.name}={c.new}" for c in changes if c.old is None]:
        yield "added", ", ".join(added)
    if removed := [f"{c.name}={c.old}" for c in changes if c.new is None]:
        yield "removed", ", ".join(removed)
    runs: list[list[Change]] = []
    for change in sorted((c for c in changes if None not in (c.old, c.new)), key=lambda c: c.old):
        last = runs[-1][-1] if runs else None
        shifts_alike = last and change.new - change.old == last.new - last.old
        if last and shifts_alike and change.old <= last.old + 1:
            runs[-1].append(change)
        else:
            runs.append([change])
    for first, *rest in runs:
        if rest and (end := rest[-1]).old > first.old:
            numbers = f"{first.old}..{end.old} -> {first.new}..{end.new}"
            yield "shifted", f"{first.name} to {end.name}: {numbers}"
        else:
            names = ", ".join(str(each.name) for each in (first, *rest))
            yield "shifted", f"{names}: {first.old} -> {first.new}"


def change_dict(change: Change) -> dict[str, Any]:
    old, new = (
        field_dict(side, nested=False) if isinstance(side, Field) else side
        for side in (change.old, change.new)
    )
    body = {"kind": change.kind, "struct": change.struct, "name": change.name}
    return {**body, "old": old, "new": new, **({"doc": change.doc} if change.doc else {})}


def history_lines(
    struct: str, platform: str, history: Mapping[str, Field | None]
) -> Iterator[Line]:
    fields = list(history.values())
    latest = next(field for field in reversed(fields) if field)
    yield from hanging(f"{struct}::{latest.path} ", "bold", f"on {platform}")
    yield from ([(text, "dim") for text, _ in line] for line in hanging("", "", latest.doc))
    yield []
    yield [(f"{'torch':7}{'offset':12}{'size':11}change", "bold")]
    for name, (before, field) in zip(history, pairwise([fields[0], *fields]), strict=True):
        notes = [
            f"renamed from {before.path}" if kind == "renamed" and before else kind
            for kind in kinds(before, field)
        ]
        place, size = (position(field), width(field)) if field else ("-", "-")
        yield from hanging(f"{name:7}{place:12}{size:11}", "", ", ".join(notes))
