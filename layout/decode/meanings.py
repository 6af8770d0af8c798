"""What the bytes of one cell mean, in a few words."""

from __future__ import annotations

from collections.abc import Callable

from layout.abi import Field, Release
from layout.rules import words
from layout.rules.constants import LAZY_FIELDS

Pointee = Callable[[int], str]
"""Says what is at an address."""


def meaning(release: Release, field: Field, data: bytes, pointee: Pointee) -> str:
    """`data` is the whole region that `field` is in."""
    value = field.read(data)
    if field.is_pointer:
        return pointee(value) if value else "null"
    if field.type == "SymInt":
        return _sym_int(release, value, pointee)
    if field.type == "Device":
        type_, index = (member.read(data) for member in field.fields)
        return str(release.devices.numbered(type_, index) or "invalid")
    if field.type in ("double", "float"):
        return f"{field.read_float(data):g}"
    if field.type == "bool":
        return {0: "false", 1: "true"}.get(value, "invalid")
    if field.name == "data_type_":
        dtype = release.dtypes.numbered(value)
        return dtype.name if dtype else "invalid"
    if field.name == "key_set_":
        return ", ".join(release.dispatch_keys.names(value)) or "no keys"
    if field.name == "available_":
        return ", ".join(name for i, name in enumerate(LAZY_FIELDS) if value >> i & 1) or "none yet"
    if field.name == release.strong_count.name == release.weak_count.name:
        return _combined_count(release, data)
    return str(value) if field.type.endswith("_t") else "opaque"


def _sym_int(release: Release, word: int, pointee: Pointee) -> str:
    tag = release.traits.pointer_tag
    if not words.is_pointer(word):
        return str(word)
    if not words.has_tag(word, tag):
        return "bad tag"
    return f"tag {tag}, {pointee(words.unpack(word, tag))}"


def _combined_count(release: Release, data: bytes) -> str:
    text = f"strong {release.strong_count.read(data)}, weak {release.weak_count.read(data)}"
    bit = release.traits.pyobject_bit
    return f"{text}, PyObject" if bit and release.count_bits(bit).read(data) else text
