"""The layouts and enum values that a compiler reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from layout.abi import Struct


@dataclass(frozen=True)
class Measured:
    """A build's real types. They have no explanations, and DWARF gives no alignment."""

    structs: Mapping[str, Struct]
    enums: Mapping[str, Mapping[str, int]]
    constants: Mapping[str, int] = field(default_factory=dict)
    """The numbers that the probe asks for, such as the allocator's alignment."""
