"""The bits of a struct that belong to no field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layout.abi.fields import Field, Struct


@dataclass(frozen=True)
class Gap:
    """A hole between two fields, or the padding after a struct's last one."""

    bit_offset: int
    bit_width: int
    is_tail: bool


def with_gaps(fields: Sequence[Field], start: int, bit_width: int) -> Iterator[Field | Gap]:
    """The members of a struct that begins at bit `start`, in order with its gaps."""
    end = start
    for field in fields:
        if field.bit_offset > end:
            yield Gap(end, field.bit_offset - end, is_tail=False)
        yield field
        end = max(end, field.bit_offset + field.bit_width)
    if end < start + bit_width:
        yield Gap(end, start + bit_width - end, is_tail=True)


def gaps(struct: Struct) -> list[Gap]:
    """Every gap at every depth. Only the outermost struct's padding counts as a tail."""
    found = [each for each in with_gaps(struct.fields, 0, 8 * struct.size) if isinstance(each, Gap)]
    for field in struct.walk():
        inner = with_gaps(field.fields, field.bit_offset, field.bit_width) if field.fields else ()
        found += [Gap(g.bit_offset, g.bit_width, False) for g in inner if isinstance(g, Gap)]
    return sorted(found, key=lambda gap: gap.bit_offset)


def overlapping(fields: Sequence[Field]) -> list[list[Field]]:
    """Members grouped by where they start. A group of several is an anonymous union."""
    groups: dict[int, list[Field]] = {}
    for field in fields:
        groups.setdefault(field.bit_offset, []).append(field)
    return list(groups.values())
