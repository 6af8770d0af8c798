"""Follow pointers through untrusted memory. What cannot be read becomes a problem, not an error.

Each pointer is followed as its declared type, and those types form no cycle, so a walk always ends.
"""

from __future__ import annotations

import struct
from functools import cache
from types import MappingProxyType
from typing import Any

from layout.abi import Field, Struct, classes
from layout.decode.snapshot import Number, Region, Symbolic
from layout.decode.source import LeftOut, Source
from layout.errors import MemoryFault
from layout.rules import words
from layout.rules.arguments import MAX_RANK
from layout.rules.constants import MAX_INLINE, SHAPE_BLOCK


class Walker:
    """Gathers the regions and problems of one snapshot."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.release = source.release
        self.regions: dict[tuple[int, str], Region] = {}
        self.labels: dict[int, str] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []

    def common(self, region: Region, type_: str | None = None) -> dict[str, Any]:
        """The arguments that every kind of snapshot takes."""
        return {
            "release": self.release,
            "address": region.address,
            "type": type_ or region.kind,
            "problems": tuple(dict.fromkeys(self.problems)),
            "notes": tuple(self.notes),
            "regions": tuple(self.regions.values()),
            "labels": MappingProxyType(self.labels),
        }

    def absorb(self, other: Walker) -> None:
        self.regions |= other.regions
        self.labels |= other.labels
        self.problems += other.problems
        self.notes += other.notes

    # Reading

    def root(self, name: str, address: int, via: str = "") -> Region:
        """The struct at `address`. Raises MemoryFault if it cannot be read."""
        layout = self.release.struct(name)
        read, size = self.source.read, layout.size
        # Apart from its vptr, so that no buffer on the way is left looking like a tensor to a scan.
        is_split = name == "TensorImpl"
        data = read(address, 8) + read(address + 8, size - 8) if is_split else read(address, size)
        region = Region(name, via, address, data, layout)
        self.regions.setdefault((address, name), region)
        for field in bool_fields(layout):
            if (byte := region.data[field.offset]) > 1:
                self.problems.append(f"{name}.{field.path} is a bool, but holds {byte:#04x}")
        return region

    def follow(self, parent: Region, path: str, name: str, address: int) -> Region | None:
        """The struct that a pointer leads to; None if it is null or leads nowhere."""
        try:
            return self.root(name, address, via(parent, path)) if address else None
        except MemoryFault as fault:
            self.unreadable(via(parent, path), address, fault)
            return None

    def unreadable(self, pointer: str, address: int, fault: MemoryFault) -> None:
        cause = f": {fault}" if isinstance(fault, LeftOut) else ""
        self.problems.append(f"{pointer} points at {address:#x}, which is unreadable{cause}")

    def member(self, parent: Region, path: str) -> Region | None:
        """Follow a pointer field as its declared type."""
        field = field_of(parent, path)
        return self.follow(parent, path, field.type, field.read(parent.data))

    def array(self, parent: Region, path: str, kind: str, count: int) -> Region | None:
        address = get(parent, path)
        try:
            data = self.source.read(address, 8 * count) if count else b""
        except MemoryFault:
            self.problems.append(
                f"{via(parent, path)} should point at {8 * count} bytes, "
                f"but {address:#x} {'is unreadable' if address else 'is null'}"
            )
            return None
        region = Region(kind, via(parent, path), address, data)
        return self.regions.setdefault((address, kind), region) if count else region

    def label(self, address: int) -> None:
        if text := self.source.describe(address):
            self.labels[address] = text

    # The pieces that several structs share

    def dynamic_type(self, region: Region) -> str | None:
        """The class that a struct's vptr names, which has to be of the struct's own family."""
        vptr = get(region, "vptr")
        dynamic_type = self.source.dynamic_type(vptr)
        if dynamic_type:
            self.labels[vptr] = f"vtable of {dynamic_type}"
            if not self.source.is_a(vptr, classes.OF_STRUCT[region.kind]):
                self.problems.append(f"{region.kind}.vptr is the vtable of a {dynamic_type}")
        else:
            self.problems.append(f"{region.kind}.vptr is {vptr:#x}, which is not a vtable")
        return dynamic_type

    def counted(self, region: Region) -> str | None:
        """Check a refcounted object's header, and give its dynamic type."""
        dynamic_type = self.dynamic_type(region)
        if (
            not self.release.strong_count.read(region.data)
            and dynamic_type != classes.UNDEFINED_TENSOR
        ):
            self.problems.append(f"the {region.kind} has no strong reference, so it is dead")
        return dynamic_type

    def counts(self, region: Region) -> dict[str, Any]:
        return {
            "use_count": self.release.strong_count.read(region.data),
            "weak_use_count": self.release.weak_count.read(region.data),
        }

    def device(self, region: Region, path: str) -> str | None:
        type_, index = get(region, f"{path}.type_"), get(region, f"{path}.index_")
        device = self.release.devices.numbered(type_, index)
        if device is None or index < -1:
            self.problems.append(
                f"{region.kind}.{path} is not a device: type {type_}, index {index}"
            )
            return None
        return str(device)

    def sizes_and_strides(self, region: Region, prefix: str = "") -> tuple[Any, Any] | None:
        rank = get(region, f"{prefix}size_")
        if rank <= MAX_INLINE:
            start = field_of(region, f"{prefix}inlineStorage_").offset
            slots = struct.unpack_from(f"<{2 * MAX_INLINE}q", region.data, start)
            return slots[:rank], slots[MAX_INLINE : MAX_INLINE + rank]
        if rank > MAX_RANK:
            self.problems.append(f"a rank of {rank} is not believable")
            return None
        block = self.array(region, f"{prefix}outOfLineStorage_", SHAPE_BLOCK, 2 * rank)
        return (_words(block.data)[:rank], _words(block.data)[rank:]) if block else None

    def sym_int(self, region: Region, path: str, word: int | None = None) -> Number:
        word = get(region, f"{path}.data_") if word is None else word
        if not words.is_pointer(word):
            return word
        tag = self.release.traits.pointer_tag
        if not words.has_tag(word, tag):
            self.problems.append(
                f"{via(region, path)} has a bad tag: {words.unsigned(word):#018x} is too low for "
                f"an integer, but does not start with the bits {tag}"
            )
            return Symbolic("invalid")
        return self.node(region, path, words.unpack(word, tag))

    def node(self, parent: Region, path: str, address: int) -> Number:
        if not address:
            self.problems.append(f"{via(parent, path)} is tagged as a pointer, but is null")
        region = self.follow(parent, path, "SymNodeImpl", address)
        return self.node_value(region) if region else Symbolic("invalid")

    def node_value(self, region: Region) -> Number:
        address, dynamic_type = region.address, self.counted(region)
        if dynamic_type == classes.CONSTANT_NODE and self.release.traits.promotes_negative:
            try:
                whole = self.root("ConstantSymNodeImpl", address, region.via)
            except MemoryFault:
                self.problems.append(f"the constant node at {address:#x} is cut short")
                return Symbolic("invalid")
            del self.regions[address, region.kind]
            value = field_of(whole, "value_").fields[0].read(whole.data)
            self.labels[address] = f"constant {value}"
            return value
        self.label(address)
        return Symbolic(self.labels.setdefault(address, "symbolic"))

    def beside_node(self, region: Region, path: str = "") -> Any:
        """A SymBool or SymFloat."""
        prefix = path and f"{path}."
        if address := get(region, f"{prefix}ptr_"):
            return self.node(region, f"{prefix}ptr_", address)
        data = field_of(region, f"{prefix}data_")
        return bool(data.read(region.data)) if data.type == "bool" else data.read_float(region.data)

    def vector(self, region: Region, path: str) -> tuple[Number, ...]:
        """The elements of a DimVector or SymDimVector."""
        size, capacity = get(region, f"{path}.Size"), get(region, f"{path}.Capacity")
        inline = field_of(region, f"{path}.InlineElts")
        is_inline = get(region, f"{path}.BeginX") == region.address + inline.offset
        if size > min(capacity, MAX_INLINE if is_inline else MAX_RANK):
            self.problems.append(f"{via(region, path)} cannot hold the {size} elements it claims")
            return ()
        data = region.data[inline.offset : inline.offset + 8 * size]
        if not is_inline:
            block = self.array(region, f"{path}.BeginX", f"{inline.type}[]", size)
            data = block.data if block else b""
        if inline.type != "SymInt":
            return _words(data)
        return tuple(self.sym_int(region, f"{path}[{i}]", w) for i, w in enumerate(_words(data)))


def field_of(region: Region, path: str) -> Field:
    assert region.struct is not None
    return region.struct[path]


def get(region: Region, path: str) -> int:
    return field_of(region, path).read(region.data)


def via(parent: Region, path: str) -> str:
    return f"{parent.via}->{path}" if parent.via else path


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}q", data)


@cache
def bool_fields(layout: Struct) -> tuple[Field, ...]:
    return tuple(f for f in layout.leaves if f.type == "bool" and not f.is_bit_field)
