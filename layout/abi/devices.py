"""A release's device types, and devices written as `cuda:3`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from layout.errors import unknown_name


@dataclass(frozen=True)
class Device:
    type: str
    """As in Python: `cuda`."""
    number: int
    index: int = -1

    def __str__(self) -> str:
        return self.type if self.index == -1 else f"{self.type}:{self.index}"


class Devices:
    """The device types of one release, found by number or by name."""

    def __init__(self, device_types: Mapping[str, int]) -> None:
        self._numbers = {
            name.lower().replace("use1", "useone"): number
            for name, number in device_types.items()
            if number < device_types["COMPILE_TIME_MAX_DEVICE_TYPES"]
        }
        self._names = {number: name for name, number in self._numbers.items()}

    def numbered(self, number: int, index: int) -> Device | None:
        return Device(self._names[number], number, index) if number in self._names else None

    def named(self, spelling: object) -> Device:
        """Find the device that `spelling` means: `cpu`, `cuda:3`, or a torch device object."""
        name, colon, index = str(spelling).strip().lower().partition(":")
        if name not in self._numbers:
            raise unknown_name("device", name, self._numbers)
        if colon and not (re.fullmatch(r" *[0-9]{1,3}", index) and int(index) <= 127):
            raise ValueError(f"the index in {str(spelling)!r} must be a number from 0 to 127")
        return Device(name, self._numbers[name], int(index) if colon else -1)
