"""DispatchKeySet: a word with a bit for each backend, and above those one for each feature."""

from __future__ import annotations

from collections.abc import Mapping

_PER_BACKEND = {"Dense": "", "AutogradFunctionality": "Autograd"}
"""The prefix that each of these puts before a backend's name: Dense on CPU is just `CPU`."""


class DispatchKeys:
    """The bits of one release's key sets."""

    def __init__(self, backends: Mapping[str, int], keys: Mapping[str, int]) -> None:
        self._keys = keys
        self.backends = {
            name.removesuffix("Bit"): 1 << (number - 1)
            for name, number in backends.items()
            if number and name.endswith("Bit")
        }
        first_names = {number: name for name, number in reversed(list(keys.items()))}
        self.features = {
            name: 1 << (backends["EndOfBackendKeys"] + number - 1)
            for name, number in keys.items()
            if 0 < number < keys["EndOfFunctionalityKeys"] and first_names[number] == name
        }

    def of(self, *features: str) -> int:
        """The bits of those of the `features` that this release has."""
        return sum(self.features.get(name, 0) for name in features)

    def names(self, key_set: int) -> tuple[str, ...]:
        """The keys in a set, lowest priority first, as `torch._C._dispatch_keys` prints them."""
        backends = [name for name, bit in self.backends.items() if key_set & bit]
        names = []
        for feature, bit in self.features.items():
            if key_set & bit:
                prefix = _PER_BACKEND.get(feature, feature)
                if f"StartOf{feature}Backends" in self._keys or feature in _PER_BACKEND:
                    names += [prefix + backend for backend in backends]
                else:
                    names.append(feature)
        return tuple(names)

    def unknown_bits(self, key_set: int) -> int:
        return key_set & ~sum([*self.backends.values(), *self.features.values()])
