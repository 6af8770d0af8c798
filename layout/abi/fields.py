"""Field tables: where each member of a struct is, and how to read it from bytes."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from layout.errors import unknown_name


@dataclass(frozen=True)
class Field:
    """One member. Offsets count from the start of the outermost struct."""

    name: str
    path: str
    """The dotted way to it from the outermost struct, such as `sizes_and_strides_.size_`."""
    type: str
    """The declared type, without `*` or `[n]`."""
    bit_offset: int
    bit_width: int
    doc: str
    is_pointer: bool = False
    is_bit_field: bool = False
    count: int | None = None
    """The length, if this is an array."""
    fields: tuple[Field, ...] = ()
    """The members, if this is a nested struct."""

    @cached_property
    def offset(self) -> int:
        """The first byte that the field touches."""
        return self.bit_offset // 8

    @property
    def size(self) -> int:
        """How many bytes the field touches."""
        return -(-(self.bit_offset + self.bit_width) // 8) - self.offset

    @property
    def is_signed(self) -> bool:
        return not self.is_pointer and (self.type.startswith("int") or self.type == "SymInt")

    @cached_property
    def _span(self) -> tuple[int, int, int, int, int]:
        sign = 1 << (self.bit_width - 1) if self.is_signed else 0
        mask = (1 << self.bit_width) - 1
        return self.offset, self.offset + self.size, self.bit_offset % 8, mask, sign

    def read(self, data: Any) -> int:
        """The field's bits as an integer, given the bytes of the outermost struct."""
        start, stop, shift, mask, sign = self._span
        bits = (int.from_bytes(data[start:stop], "little") >> shift) & mask
        return (bits ^ sign) - sign  # This extends the sign bit, if the field has one.

    def read_float(self, data: Any) -> float:
        code = "<d" if self.type == "double" else "<f"
        return float(struct.unpack_from(code, data, self.offset)[0])

    def write(self, data: Any, value: int) -> None:
        """Store the low bits of `value`, and leave the neighbouring bits alone."""
        start, stop, shift, mask, _ = self._span
        others = int.from_bytes(data[start:stop], "little") & ~(mask << shift)
        data[start:stop] = (others | (value & mask) << shift).to_bytes(stop - start, "little")

    def walk(self) -> Iterator[Field]:
        """This field, then every field nested in it."""
        yield self
        for member in self.fields:
            yield from member.walk()

    def elements(self) -> tuple[Field, ...]:
        """An array as one field for each element; any other field as itself."""
        if self.count is None:
            return (self,)
        width = self.bit_width // self.count
        return tuple(
            dataclasses.replace(
                self,
                name=f"{self.name}[{i}]",
                path=f"{self.path}[{i}]",
                bit_offset=self.bit_offset + i * width,
                bit_width=width,
                count=None,
            )
            for i in range(self.count)
        )

    def inside(self, parent: str, bit_offset: int) -> Field:
        """The same field, seen from a struct that holds its struct as member `parent`."""
        return dataclasses.replace(
            self,
            path=f"{parent}.{self.path}",
            bit_offset=bit_offset + self.bit_offset,
            fields=tuple(member.inside(parent, bit_offset) for member in self.fields),
        )


@dataclass(frozen=True, eq=False)
class Struct:
    """The layout of one struct. Base classes and anonymous unions are flattened."""

    name: str
    size: int
    alignment: int
    doc: str
    fields: tuple[Field, ...]
    pointer_type: Any = dataclasses.field(repr=False, default=None)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the table without its cffi type, which is unpicklable and only for the model."""
        return Struct, (self.name, self.size, self.alignment, self.doc, self.fields)

    def walk(self) -> Iterator[Field]:
        """Every field at every depth, each struct before its members."""
        for field in self.fields:
            yield from field.walk()

    @cached_property
    def _by_path(self) -> dict[str, Field]:
        return {field.path: field for field in self.walk()}

    def __getitem__(self, path: str) -> Field:
        """The field with this name, or this dotted path."""
        try:
            return self._by_path[path]
        except KeyError:
            raise unknown_name(f"field of {self.name}", path, self._by_path) from None

    def __contains__(self, path: object) -> bool:
        return path in self._by_path

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    @cached_property
    def leaves(self) -> tuple[Field, ...]:
        """The scalars that the struct is made of, with arrays spelled out."""
        return tuple(each for field in self.walk() if not field.fields for each in field.elements())

    @cached_property
    def mask(self) -> int:
        """A 1 for every bit that belongs to a field, and a 0 for padding."""
        mask = 0
        for leaf in self.leaves:
            mask |= ((1 << leaf.bit_width) - 1) << leaf.bit_offset
        return mask
