"""The layouts and enum values that a compiler reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from layout.abi import Struct


@dataclass(frozen=True)
class Measured:
    """A build's real types. They have no explanations, and DWARF gives no alignment."""

    structs: Mapping[str, Struct]
    enums: Mapping[str, Mapping[str, int]]
