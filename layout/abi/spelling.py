"""How reports and exports write counts and lists, and a field's place, width and type."""

from __future__ import annotations

from collections.abc import Sequence

from layout.abi.fields import Field


def counted(number: int, unit: str, ending: str = "s") -> str:
    return f"{number:,} {unit}{'' if number == 1 else ending}"


def listed(numbers: Sequence[object], most: int = 16) -> str:
    """A shape as a tuple, cut short if it is long."""
    end = f", ... {len(numbers) - most} more" if len(numbers) > most else "," * (len(numbers) == 1)
    return f"({', '.join(map(str, numbers[:most]))}{end})"


def joined(items: Sequence[str], word: str = "and") -> str:
    """`a, b and c`."""
    return f" {word} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def in_bytes(nbytes: object) -> str:
    """A size, which may be an expression."""
    return counted(nbytes, "byte") if isinstance(nbytes, int) else f"{nbytes} bytes"


def position(field: Field, start: int = 0) -> str:
    """`152`, or `165 bit 3` for a bit-field, counted from bit `start`."""
    byte, bit = divmod(field.bit_offset - start, 8)
    return f"{byte} bit {bit}" if field.is_bit_field else str(byte)


def width(field: Field) -> str:
    """`8 bytes`, or `2 bits` for a bit-field."""
    return counted(field.bit_width, "bit") if field.is_bit_field else counted(field.size, "byte")


def declared_type(field: Field) -> str:
    """`int64_t`, `void *` or `int64_t[10]`."""
    star = " *" if field.is_pointer else ""
    return f"{field.type}{star}{f'[{field.count}]' if field.count else ''}"


def declaration(field: Field) -> str:
    """The field as a member in C, without its semicolon."""
    star = "*" if field.is_pointer else ""
    array = f"[{field.count}]" if field.count else ""
    bits = f" : {field.bit_width}" if field.is_bit_field else ""
    return f"{field.type} {star}{field.name}{array}{bits}"
