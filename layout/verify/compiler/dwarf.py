"""Read field tables out of DWARF, in the simplified form in which `cdefs/` writes them.

Base classes and anonymous unions are flattened, a named union counts as its real member, and the
standard library's layers of wrapping are peeled off. Nothing here looks at the model.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from layout.abi import Field, Struct
from layout.verify.compiler.objects import compilation_units
from layout.verify.measured import Measured
from layout.verify.toolchain import ProbeError

Die: TypeAlias = Any
"""A debugging information entry: one node of the compiler's tree."""

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_OPAQUE = {"basic_string": "std_string", "mutex": "std_mutex", "function": "std_function"}
_PLAIN_NAMES = {
    "vptr": r"_vptr.*",
    "weak_this": r"_M_weak_this|__weak_this_",
    "pointer": r"_M_ptr|__ptr_",
    "control": r"_M_refcount|__cntrl_",
    "begin": r"_M_start|__begin_",
    "end": r"_M_finish|__end_",
    "capacity": r"_M_end_of_storage|__cap_|__end_cap_",
    "deleter": r"__deleter_",
    "__first_node_": r"__p1_",
    "__size_": r"__p2_",
    "__max_load_factor_": r"__p3_",
}
"""Members that each library, version or compiler names in its own way."""
_PAIRS = {"_M_head_impl": ("deleter", "pointer"), "__value_": ("pointer", "deleter")}
"""A unique_ptr gives both its halves one name: in libstdc++, and in libc++ before version 20."""
_HEADS = {"Node": "next_edges_"}
"""The classes of which only the head is read, and the last member of that head."""
_BOOLEAN, _FLOAT, _SIGNED = 2, 4, (5, 6)  # Values of DW_AT_encoding.


def read(binary: Path) -> Measured:
    """Every type that a member of the compiled probe has, or points to."""
    structs, enums, reader = {}, {}, _Reader()
    for member in _find_probe(binary).iter_children():
        if member.tag != "DW_TAG_member":
            continue
        name, die = _name(member), _type(member)
        die = _type(die) if die.tag in _POINTERS else die
        if die.tag == "DW_TAG_enumeration_type":
            enums[name] = {_name(e): _get(e, "const_value") for e in die.iter_children()}
        elif not _get(die, "declaration"):
            structs[name] = _head(Struct(name, _get(die, "byte_size"), 0, "", reader.members(die)))
    constants = enums.pop("constants")
    return Measured(structs, enums, constants)


def _head(whole: Struct) -> Struct:
    """Cut a struct off after the last member that is modelled, if `_HEADS` names one."""
    for count, field in enumerate(whole.fields, 1):
        if field.name == _HEADS.get(whole.name):
            return Struct(whole.name, field.offset + field.size, 0, "", whole.fields[:count])
    return whole


def _find_probe(binary: Path) -> Die:
    # Only the top level is searched. g++ marks where each entry ends, so whole namespaces are
    # skipped unread; clang++ does not, but it puts variables first.
    for unit in compilation_units(binary):
        for die in unit.get_top_DIE().iter_children():
            if die.tag == "DW_TAG_variable" and _name(die) == "c10_layout_probe":
                return _type(_type(die))
    raise ProbeError("the compiler wrote no debug information for the probe")


def _get(die: Die, attribute: str, default: Any = None) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    return found.value if found else default


def _name(die: Die) -> str:
    """An entry's name, without template arguments."""
    return str(_get(die, "name", b"").decode("utf-8", "replace").partition("<")[0])


def _plain(name: str) -> str:
    return next((plain for plain, own in _PLAIN_NAMES.items() if re.fullmatch(own, name)), name)


def _type(die: Die) -> Die:
    die = die.get_DIE_from_attribute("DW_AT_type")
    return _type(die) if die.tag in _ALIASES else die


def _bit_offset(member: Die) -> int:
    start = 8 * _get(member, "data_member_location", 0)
    if (from_top := _get(member, "bit_offset")) is not None:
        # The older way to place a bit-field counts down from the top of its storage unit.
        return int(start + 8 * _get(member, "byte_size") - from_top - _get(member, "bit_size"))
    return int(_get(member, "data_bit_offset", start))


def _scalar_name(die: Die) -> str:
    if die.tag == "DW_TAG_enumeration_type":
        return _scalar_name(_type(die))
    encoding, bits = _get(die, "encoding"), 8 * _get(die, "byte_size", 8)
    if encoding == _BOOLEAN:
        return "bool"
    if encoding == _FLOAT:
        return "float" if bits == 32 else "double"
    return f"int{bits}_t" if encoding in _SIGNED else f"uint{bits}_t"


def _unnamed(type_: str, bit_width: int, **details: Any) -> Field:
    return Field("", "", type_, 0, bit_width, "", **details)


def _placed(value: Field, name: str, bit_offset: int) -> Field:
    """Make a nameless field into the member `name`, at `bit_offset`."""
    inner = tuple(each.inside(name, bit_offset) for each in value.fields)
    return dataclasses.replace(value, name=name, path=name, bit_offset=bit_offset, fields=inner)


class _Reader:
    """Describes types, reading each class once."""

    def __init__(self) -> None:
        self._members: dict[int, tuple[Field, ...]] = {}

    def members(self, record: Die) -> tuple[Field, ...]:
        if _get(record, "declaration"):
            raise ProbeError(f"the compiler left {_name(record)} out of its debug information")
        if record.offset not in self._members:
            found = sorted(self._read_members(record), key=lambda field: field.bit_offset)
            self._members[record.offset] = tuple(found)
        return self._members[record.offset]

    def _read_members(self, record: Die) -> Iterator[Field]:
        for die in record.iter_children():
            if die.tag not in ("DW_TAG_member", "DW_TAG_inheritance") or _get(die, "declaration"):
                continue
            name, type_, start = _name(die), _type(die), _bit_offset(die)
            if name == "__null_state_":  # libc++'s optional has this dummy beside its value.
                continue
            if not name and type_.tag in _RECORDS:  # A base class, or an anonymous union.
                yield from (_shifted(each, start) for each in self.members(type_))
            elif value := self._value(type_):
                if bits := _get(die, "bit_size"):
                    value = dataclasses.replace(value, bit_width=bits, is_bit_field=True)
                yield _placed(value, _plain(name), start)

    def _value(self, die: Die) -> Field | None:
        """A nameless field of this type at offset 0, or None if the type holds nothing."""
        if die.tag in _POINTERS:
            return _unnamed("void", 64, is_pointer=True)
        if die.tag == "DW_TAG_array_type":
            element = self._value(_type(die))
            count = math.prod(
                _get(each, "count", _get(each, "upper_bound", -1) + 1)
                for each in die.iter_children()
            )
            return element and _unnamed(element.type, count * element.bit_width, count=count)
        width = 8 * _get(die, "byte_size", 8)
        if die.tag not in _RECORDS:
            return _unnamed(_scalar_name(die), width)
        if _name(die) in _OPAQUE:
            return _unnamed(_OPAQUE[_name(die)], width)
        members = self.members(die)
        if not members:
            return None
        if die.tag == "DW_TAG_union_type":  # Optionals and variants put a dummy member first.
            return _lifted(max(reversed(members), key=lambda field: field.bit_width))
        if len(members) == 2 and members[0].name in _PAIRS and members[0].name == members[1].name:
            members = tuple(
                _placed(_lifted(field), name, field.bit_offset)
                for name, field in zip(_PAIRS[members[0].name], members, strict=True)
            )
        only = members[0]
        is_wrapper = len(members) == 1 and only.bit_width == width
        is_plumbing = only.name.startswith("_") or _name(die) == "intrusive_ptr"
        if is_wrapper and (only.fields or is_plumbing):
            return dataclasses.replace(_lifted(only), type=_name(die) if only.fields else only.type)
        return _unnamed(_name(die), width, fields=members)


def _lifted(field: Field) -> Field:
    """Make a member into a nameless field at offset 0: the reverse of `_placed`."""
    inner = (_shifted(each, -field.bit_offset, f"{field.path}.") for each in field.fields)
    return dataclasses.replace(field, name="", path="", bit_offset=0, fields=tuple(inner))


def _shifted(field: Field, bits: int, drop_prefix: str = "") -> Field:
    return dataclasses.replace(
        field,
        path=field.path.removeprefix(drop_prefix),
        bit_offset=field.bit_offset + bits,
        fields=tuple(_shifted(each, bits, drop_prefix) for each in field.fields),
    )
