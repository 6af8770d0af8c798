"""Turn the C text in `cdefs/` into field tables, with cffi deciding every offset.

A struct file is a `//` line that explains the struct, then one member to a line, each with its own
`//` explanation. `struct Name : Base` starts with the members of `Base`, as in C++.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from cffi import FFI

from layout.abi import catalog, platforms
from layout.abi.fields import Field, Struct

_HEAD = re.compile(r"// (?P<doc>.*)\n(?P<kind>struct|enum) \w+(?: : (?P<base>\w+))? \{\n")
_MEMBER = re.compile(
    r"(?P<type>\w+) (?P<star>\*?)(?P<name>\w+)"
    r"(?P<suffix>\[(?P<count>\d+)\]| : (?P<bits>\d+))?; *// (?P<doc>.*)"
)
_TYPEDEF = re.compile(r"^typedef uint64_t (\w+)\[(\d+)\];", re.MULTILINE)

_LOCK = threading.RLock()
_Arguments = ParamSpec("_Arguments")
_T = TypeVar("_T")


class Build(NamedTuple):
    """A release, a platform and a string ABI: together they choose a struct's declaration."""

    release: str
    platform: str
    cxx11_abi: bool


@dataclass(frozen=True)
class Declaration:
    """A struct's text in one release, and all the text that its layout depends on.

    Releases whose declarations are equal share one parse.
    """

    name: str
    doc: str
    body: str
    nested: tuple[Declaration, ...]
    typedefs: tuple[str, ...]


def _one_at_a_time(function: Callable[_Arguments, _T]) -> Callable[_Arguments, _T]:
    """Run `function` under one lock that all threads share.

    FFI objects that include one another share types, which cffi's own locks do not cover.
    """

    @wraps(function)
    def locked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _T:
        with _LOCK:
            return function(*args, **kwargs)

    return locked


def text(name: str, build: Build) -> str:
    """The declaration of a struct or enum, with the platform's names. Empty if there is none."""
    platform = platforms.named(build.platform)
    revision = catalog.revision(name, build.release, platform.standard_library)
    found = catalog.source(name, revision) if revision else ""
    for ours, theirs in platform.member_names.items():
        found = found.replace(ours, theirs)
    return found


def names(kind: str, build: Build) -> tuple[str, ...]:
    """The names of all the declarations of one `kind`, "struct" or "enum"."""
    heads = ((name, _HEAD.match(text(name, build))) for name in catalog.revisions())
    return tuple(sorted(name for name, head in heads if head and head["kind"] == kind))


@cache
def all_structs() -> tuple[str, ...]:
    """The names of the structs that any build has."""
    return tuple(
        name
        for name, files in sorted(catalog.revisions().items())
        if any("\nstruct " in catalog.source(name, file) for file in files)
    )


def enum(name: str, build: Build) -> dict[str, int]:
    pairs = re.findall(r"(\w+) = (-?\d+),", text(name, build))
    return {key: int(value) for key, value in pairs}


def opaque_types(build: Build) -> dict[str, int]:
    """The types that the model never looks inside, and how many 64-bit words each takes."""
    files = [build.platform, "common", *([] if build.cxx11_abi else ["pre-cxx11"])]
    typedefs = _TYPEDEF.findall("".join(catalog.source("platform", each) for each in files))
    return {name: int(words) for name, words in typedefs}


def _typedefs(build: Build) -> dict[str, str]:
    return {name: f"typedef uint64_t {name}[{n}];" for name, n in opaque_types(build).items()}


@cache
def find(name: str, build: Build) -> Declaration | None:
    """The declaration of struct `name`, if the build has one."""
    source = text(name, build)
    head = _HEAD.match(source)
    if not head or head["kind"] != "struct":
        return None
    body = source[head.end() : source.rindex("};")]
    if base := head["base"] and find(head["base"], build):
        body = base.body + body
    types = dict.fromkeys(m["type"] for m in _MEMBER.finditer(body) if not m["star"])
    nested = (find(type_, build) for type_ in types)
    return Declaration(
        name,
        head["doc"],
        body,
        nested=tuple(found for found in nested if found),
        typedefs=tuple(line for type_, line in _typedefs(build).items() if type_ in types),
    )


@cache
def in_order(build: Build) -> tuple[Declaration, ...]:
    """Every struct, each after those that it holds by value."""
    ordered: dict[str, Declaration] = {}

    def visit(declaration: Declaration | None) -> None:
        if declaration:
            for nested in declaration.nested:
                visit(nested)
            ordered.setdefault(declaration.name, declaration)

    for name in names("struct", build):
        visit(find(name, build))
    return tuple(ordered.values())


def _safe_member(member: re.Match[str]) -> str:
    """Redeclare a member for the model, so that reading it can neither crash nor raise.

    A pointer is a plain address, so the only way to follow it is the heap's checked lookup. A bool
    is a byte, because cffi refuses to read a bool that holds garbage.
    """
    type_ = "uint8_t" if member["type"] == "bool" else member["type"]
    return f"{'uintptr_t' if member['star'] else type_} {member['name']}{member['suffix'] or ''};"


@cache
def _parse(declaration: Declaration) -> FFI:
    ffi = FFI()
    for nested in declaration.nested:
        ffi.include(_parse(nested))
    name, body = declaration.name, _MEMBER.sub(_safe_member, declaration.body)
    source = "".join(declaration.typedefs) + f"typedef struct {name} {{{body}}} {name};"
    ffi.cdef(source, override=True)
    return ffi


@_one_at_a_time
@cache
def measure(declaration: Declaration) -> Struct:
    """The field table of a declaration."""
    ffi = _parse(declaration)
    pointer: Any = ffi.typeof(f"{declaration.name} *")
    ctype = pointer.item
    placed = dict(ctype.fields)
    nested = {each.name: measure(each) for each in declaration.nested}

    def field(member: re.Match[str]) -> Field:
        name, place = member["name"], placed[member["name"]]
        bit_offset = 8 * place.offset + max(place.bitshift, 0)
        inner = None if member["star"] or member["count"] else nested.get(member["type"])
        return Field(
            name=name,
            path=name,
            type=member["type"],
            bit_offset=bit_offset,
            bit_width=place.bitsize if member["bits"] else 8 * ffi.sizeof(place.type),
            doc=member["doc"],
            is_pointer=bool(member["star"]),
            is_bit_field=bool(member["bits"]),
            count=int(member["count"]) if member["count"] else None,
            fields=tuple(each.inside(name, bit_offset) for each in inner or ()),
        )

    return Struct(
        declaration.name,
        ffi.sizeof(ctype),
        ffi.alignof(ctype),
        declaration.doc,
        tuple(field(member) for member in _MEMBER.finditer(declaration.body)),
        pointer,
    )


@_one_at_a_time
@cache
def typed_ffi(build: Build) -> FFI:
    """Every struct of a build as written, with real pointers and bools. `.raw` uses it."""
    structs = in_order(build)
    ffi = FFI()
    ffi.cdef(
        "".join(_typedefs(build).values())
        + "".join(f"typedef struct {each.name} {each.name};\n" for each in structs)
        + "".join(f"struct {each.name} {{\n{each.body}}};\n" for each in structs)
    )
    return ffi
