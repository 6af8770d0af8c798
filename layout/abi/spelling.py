"""Write a field's place, width and type, for reports and exports."""

from __future__ import annotations

from layout.abi.fields import Field
from layout.wording import counted


def position(field: Field, start: int = 0) -> str:
    """Spell a field's offset from bit `start`: `152`, or `165 bit 3` for a bit-field."""
    byte, bit = divmod(field.bit_offset - start, 8)
    return f"{byte} bit {bit}" if field.is_bit_field else str(byte)


def width(field: Field) -> str:
    """Spell a field's size: `8 bytes`, or `2 bits` for a bit-field."""
    return counted(field.bit_width, "bit") if field.is_bit_field else counted(field.size, "byte")


def declared_type(field: Field) -> str:
    """Spell a field's type: `int64_t`, `void *` or `int64_t[10]`."""
    star = " *" if field.is_pointer else ""
    return f"{field.type}{star}{f'[{field.count}]' if field.count else ''}"


def declaration(field: Field) -> str:
    """The field as a member in C, without its semicolon."""
    star = "*" if field.is_pointer else ""
    array = f"[{field.count}]" if field.count else ""
    bits = f" : {field.bit_width}" if field.is_bit_field else ""
    return f"{field.type} {star}{field.name}{array}{bits}"
