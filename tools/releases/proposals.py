"""Draft the files that `cdefs/` needs in order to agree with what was measured."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence

from layout.abi import Field, Release, catalog, platforms
from layout.abi.gaps import overlapping
from layout.abi.spelling import declaration
from layout.verify.build import TorchBuild, build_id
from layout.verify.compiler.compare import compare
from layout.verify.measured import Measured


def proposals(name: str, build: TorchBuild, real: Measured | None) -> Iterator[tuple[str, str]]:
    """Pairs of what to change and the text to put there, for the release called `name`."""
    release = build.release
    row = _row(name, build)
    if row != catalog.table("releases").get(name):
        yield "cdefs/releases.json, the row", f'  "{name}": {json.dumps(row)}\n'
    if (found := allocator(build)) not in (None, release.allocator):
        yield f"cdefs/platforms.json, {release.platform}'s allocators", f'  "{name}": "{found}"\n'
    if real:
        yield from _declarations(name, release, real)


def allocator(build: TorchBuild) -> str | None:
    """What the library gets aligned memory from, going by the names that it holds."""
    data = build.library.read_bytes() if build.library else b""
    names = ("mimalloc", "_aligned_malloc", "posix_memalign")
    return next((name for name in names if name.encode() in data), None)


def _declarations(name: str, release: Release, real: Measured) -> Iterator[tuple[str, str]]:
    members = _members(release, real)
    for struct in dict.fromkeys(mismatch.struct for mismatch in compare(release, real)):
        if struct == "platform":
            yield f"cdefs/platforms.json, {release.platform}", f"  {json.dumps(real.constants)}\n"
            continue
        if struct in real.enums:
            text = _enum(struct, release, real)
        elif struct in members:
            text = _struct(struct, release, members)
        else:
            yield f"cdefs/{struct}/", "// The compiler found no such struct.\n"
            continue
        if text.split() != _current(struct, release).split():  # Else only its parts changed.
            library = "".join((_revision(struct, release) or "").partition("@")[1:])
            yield f"cdefs/{struct}/{name}{library}.h", text
    for dtype in real.enums["ScalarType"]:
        if dtype not in (*catalog.table("dtypes"), "Undefined", "NumOptions"):
            yield "cdefs/dtypes.json, a row", f'  "{dtype}": {{"name": ?, "itemsize": ?}}\n'


def _row(name: str, build: TorchBuild) -> dict[str, object]:
    rows = catalog.table("releases")
    row = rows[build.release.name] | {"measured": str(build.version).partition("+")[0]}
    if build.release.platform == platforms.DEFAULT:
        row["cxx11_abi"] = build.release.cxx11_abi
    known = rows[name]["build_ids"] if name in rows else []
    ids = dict.fromkeys([*known, build_id(build.library)])
    return row | {"build_ids": [each for each in ids if each]}


def _revision(name: str, release: Release) -> str | None:
    return catalog.revision(name, release.name, release.runtime.standard_library)


def _current(name: str, release: Release) -> str:
    revision = _revision(name, release)
    return catalog.source(name, revision) if revision else f"// ?\nstruct {name} {{\n}};\n"


def _enum(name: str, release: Release, real: Measured) -> str:
    # `~` keeps each name and its value on one line.
    values = " ".join(f"{key}~=~{value}," for key, value in real.enums[name].items())
    body = textwrap.indent(textwrap.fill(values, 96), "    ").replace("~", " ")
    return "\n".join([*_current(name, release).splitlines()[:2], body, "};\n"])


def _members(release: Release, real: Measured) -> dict[str, Sequence[Field]]:
    """The real members of each struct, including those that are measured only when nested."""
    members = {name: struct.fields for name, struct in real.structs.items()}
    for name in set(real.structs) & set(release.struct_names):
        for ours in release.struct(name).walk():
            if ours.fields and ours.path in real.structs[name]:
                members.setdefault(ours.type, real.structs[name][ours.path].fields)
    return members


def _struct(name: str, release: Release, members: dict[str, Sequence[Field]]) -> str:
    """The real members in their real order. Those that we know keep their type and words."""
    head = _current(name, release).splitlines()[:2]
    base = re.search(r": (\w+)", head[1])
    fields = members[name][len(members[base[1]]) if base else 0 :]
    ours = {f.name: f for f in release.struct(name)} if name in release.struct_names else {}
    rows = []
    for group in overlapping(fields):
        lines = [_member(release, ours.get(field.name), field) for field in group]
        if len(group) > 1:
            lines = [("union {", ""), *((f"    {code}", doc) for code, doc in lines), ("};", "")]
        rows += lines
    column = max((len(code) for code, _ in rows), default=0)
    body = (f"    {code:{column}}  // {doc}" if doc else f"    {code}" for code, doc in rows)
    return "\n".join([*head, *body, "};\n"])


def _member(release: Release, ours: Field | None, real: Field) -> tuple[str, str]:
    if ours and (ours.fields or (ours.type in release.opaque_types and not real.is_pointer)):
        return f"{declaration(ours)};", ours.doc
    scalar = real
    while len(scalar.fields) == 1 and scalar.type not in release.struct_names:
        scalar = scalar.fields[0]
    if ours and ours.bit_width == real.bit_width:
        same = ours.count or (ours.is_pointer and scalar.is_pointer) or ours.type == scalar.type
        if same:
            return f"{declaration(ours)};", ours.doc
    code = re.sub(rf"\b{scalar.name}(?=\[| :|$)", real.name, declaration(scalar))
    return f"{code};", ours.doc if ours else "?"
