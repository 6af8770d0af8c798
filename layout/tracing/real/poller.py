"""Find which of many runs of this process's memory have changed, in a few system calls."""

from __future__ import annotations

from typing import Generic, TypeVar

import numpy as np

from layout.sources.memory import ProcessMemory

_Key = TypeVar("_Key")


class _Rows(Generic[_Key]):
    """Runs of one width, side by side in an array."""

    def __init__(self, width: int) -> None:
        self.keys: list[_Key] = []
        self.places: dict[_Key, int] = {}
        self.addresses = np.zeros(1, np.uint64)
        self.data = np.zeros((1, width), np.uint8)

    def add(self, key: _Key, address: int, data: bytes) -> None:
        place = self.places[key] = len(self.keys)
        if place == len(self.data):
            self.addresses = np.concatenate([self.addresses] * 2)
            self.data = np.concatenate([self.data] * 2)
        self.keys.append(key)
        self.addresses[place], self.data[place, : len(data)] = address, np.frombuffer(data, "u1")

    def remove(self, key: _Key) -> None:
        """Drop a run. The last row moves into the gap."""
        place, last = self.places.pop(key), self.keys.pop()
        if last != key:
            self.keys[place], self.places[last] = last, place
            for array in (self.addresses, self.data):
                array[place] = array[len(self.keys)]


class Poller(Generic[_Key]):
    """Watches runs of memory for changes.

    Odd lengths are rounded up, so that a few widths cover every run.
    """

    def __init__(self) -> None:
        self._memory = ProcessMemory()
        self._rows: dict[int, _Rows[_Key]] = {}
        self._width_of: dict[_Key, int] = {}

    def add(self, key: _Key, address: int, data: bytes, is_struct: bool) -> None:
        unit = 8 if is_struct else max(1 << (len(data) - 1).bit_length(), 8)
        width = self._width_of[key] = -(-len(data) // unit) * unit
        if width not in self._rows:
            self._rows[width] = _Rows(width)
        self._rows[width].add(key, address, data)

    def remove(self, key: _Key) -> None:
        if width := self._width_of.pop(key, 0):
            self._rows[width].remove(key)
            if not self._rows[width].keys:
                del self._rows[width]

    def suspects(self) -> list[_Key]:
        """Every run that changed since the last call, and perhaps some whose neighbours did."""
        found = []
        for width, rows in self._rows.items():
            count = len(rows.keys)
            now, readable = self._memory.gather(rows.addresses[:count], width)
            words = np.flatnonzero(now.view("u8") != rows.data[:count].view("u8"))
            places = {*(words // (width // 8)).tolist(), *np.flatnonzero(~readable).tolist()}
            for place in sorted(places):
                rows.data[place] = now[place]
                found.append(rows.keys[place])
        return found
