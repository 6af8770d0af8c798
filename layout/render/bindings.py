"""A release's declarations for use without this package: JSON, a C header, a ctypes module."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Iterator
from itertools import chain
from typing import Any

from layout.abi import Field, Release, Struct
from layout.abi.gaps import overlapping
from layout.abi.spelling import declaration, position
from layout.render.struct_table import described, struct_dict


def release_dict(release: Release) -> dict[str, Any]:
    return {
        "cxx11_abi": release.cxx11_abi,
        "standard_library": release.runtime.standard_library,
        "allocator": release.allocator,
        "unproven": dict(release.unproven),
        "structs": {name: struct_dict(release.struct(name)) for name in release.struct_names},
        "enums": {name: dict(release.enum(name)) for name in release.enum_names},
        "traits": dataclasses.asdict(release.traits),
    }


def _banner(release: Release, format_: str) -> list[str]:
    abi = f" --abi {release.string_abi}" if release.string_abi else ""
    return [
        f"The c10 structs of {described(release)}.",
        f"Made by `c10-layout export --format {format_} --torch {release}{abi}`.",
        *(f"Unproven: {what}: {why}." for what, why in release.unproven.items()),
    ]


def c_header(release: Release) -> str:
    """A header for C and C++. In C++ its names are in the namespace `c10_layout`.

    Each name starts with the release and platform, so that one file can include many headers.
    """
    old_abi = "" if release.cxx11_abi else "_pre_cxx11"
    prefix = re.sub(r"\W", "_", f"torch_{release.name}_{release.platform}{old_abi}_")
    guard = re.sub(r"\W", "_", f"C10_LAYOUT_{release}{old_abi or '_cxx11'}_H").upper()
    types = [*release.opaque_types, *release.struct_names]
    enums = {
        name: {f"{name}_{key}": value for key, value in release.enum(name).items()}
        for name in release.enum_names
    }
    lines = [
        *(f"// {line}" for line in _banner(release, "c")),
        f"// Every name starts with {prefix}.",
        "// In the first such header that a file includes, the names also work without that.",
        f"#ifndef {guard}\n#define {guard}\n",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n",
        f'#ifndef C10_LAYOUT_RELEASE\n#define C10_LAYOUT_RELEASE "{release.name}"',
        f'#define C10_LAYOUT_PLATFORM "{release.platform}"',
        *(f"#define {prefix}{name} {name}" for name in chain(types, enums, *enums.values())),
        "#endif\n",
        "#ifdef __cplusplus\n#define C10_LAYOUT_ASSERT(test) static_assert(test, #test)",
        "namespace c10_layout {",
        "#else\n#define C10_LAYOUT_ASSERT(test) _Static_assert(test, #test)\n#endif\n",
        "// Types whose insides are not modelled.",
        *(f"typedef uint64_t {prefix}{name}[{n}];" for name, n in release.opaque_types.items()),
        "",
        *(f"typedef struct {prefix}{name} {prefix}{name};" for name in release.struct_names),
    ]
    for struct in release.structs_in_order():
        lines += ["", *_c_struct(struct, prefix, types)]
    for name, values in enums.items():
        rows = (f"    {prefix}{key} = {value}," for key, value in values.items())
        lines += ["", f"enum {prefix}{name} {{", *rows, "};"]
    lines.append("\n#ifdef __cplusplus\n}  // namespace c10_layout\n#endif\n")
    return "\n".join([*lines, "#undef C10_LAYOUT_ASSERT\n#endif"])


def _c_struct(struct: Struct, prefix: str, our_types: list[str]) -> Iterator[str]:
    name = prefix + struct.name
    yield f"// {struct.doc}\nstruct {name} {{"
    for group in overlapping(struct.fields):
        members = []
        for field in group:
            line = f"{declaration(field)};  // at {position(field)}: {field.doc}"
            members.append(f"    {prefix}{line}" if field.type in our_types else f"    {line}")
        if len(group) > 1:
            members = ["    union {", *(f"    {member}" for member in members), "    };"]
        yield from members
    yield f"}};\nC10_LAYOUT_ASSERT(sizeof({name}) == {struct.size});"
    for field in struct:
        if not field.is_bit_field:  # C cannot ask where a bit-field is.
            yield f"C10_LAYOUT_ASSERT(offsetof({name}, {field.name}) == {field.offset});"


def ctypes_module(release: Release) -> str:
    """A Python module that needs only the standard library."""
    structs = release.structs_in_order()
    lines = [
        '"""' + "\n\n".join(_banner(release, "ctypes")),
        "`TensorImpl.from_address(tensor._cdata)` is a live tensor's own memory.",
        '"""\n\nimport ctypes\nimport enum\n',
        f'RELEASE = "{release.name}"\nPLATFORM = "{release.platform}"',
        f"CXX11_ABI = {release.cxx11_abi}\n",
        "# Types whose insides are not modelled.",
        *(f"{name} = ctypes.c_uint64 * {words}" for name, words in release.opaque_types.items()),
    ]
    for name in release.enum_names:
        values = (f"    {key} = {value}" for key, value in release.enum(name).items())
        lines += [f"\n\nclass {name}(enum.IntEnum):", *values]
    lines += [f'\n\nclass {each.name}(ctypes.Structure):\n    """{each.doc}"""' for each in structs]
    for struct in structs:
        lines += ["", "", *_ctypes_fields(release, struct)]
    return "\n".join(lines)


def _ctypes_fields(release: Release, struct: Struct) -> Iterator[str]:
    entries, unions = [], []
    for group in overlapping(struct.fields):
        members = [_ctypes_entry(release, field) for field in group]
        if len(group) > 1:
            unions.append(name := f"_{struct.name}_at_{group[0].offset}")
            yield f"class {name}(ctypes.Union):\n    _fields_ = ["
            yield textwrap.indent("\n".join(members), "    ") + "\n    ]\n\n"
            members = [f'    ("{name}", {name}),']
        entries += members
    if unions:
        yield f"{struct.name}._anonymous_ = {unions}"
    yield from (f"{struct.name}._fields_ = [", *entries, "]")
    yield f"assert ctypes.sizeof({struct.name}) == {struct.size}"
    for field in struct:
        if not field.is_bit_field:
            yield f"assert {struct.name}.{field.name}.offset == {field.offset}"


def _ctypes_entry(release: Release, field: Field) -> str:
    if field.is_bit_field:  # ctypes reads a c_bool bit-field as the whole byte.
        type_ = f"ctypes.c_{field.type.replace('bool', 'uint8').removesuffix('_t')}"
        return f'    ("{field.name}", {type_}, {field.bit_width}),  # {field.doc}'
    is_ours = field.type in (*release.struct_names, *release.opaque_types)
    type_ = field.type if is_ours else f"ctypes.c_{field.type.removesuffix('_t')}"
    if field.is_pointer:
        type_ = "ctypes.c_void_p" if field.type == "void" else f"ctypes.POINTER({type_})"
    if field.count:
        type_ += f" * {field.count}"
    return f'    ("{field.name}", {type_}),  # {field.doc}'
