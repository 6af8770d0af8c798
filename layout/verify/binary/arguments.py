"""Random arguments for the steps, crowded around the places where behaviour changes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

from layout.abi import Release
from layout.c10.sym_int import SymInt
from layout.rules import formats
from layout.rules.words import INT64_MAX, INT64_MIN, MIN_INLINE, UINT64_MAX

VARIABLES = {
    "s": ("s0", "s1", "s2"),
    "n": ("n0", "n1", "n2", "n3"),
    "b": ("b0", "b1"),
    "f": ("f0", "f1"),
    "d": ("storage0", "storage1"),
    "t": ("t0", "t1"),
    "w": ("weak_storage",),
    "v": ("weak_tensor",),
}

_EDGES = (MIN_INLINE, MIN_INLINE - 1, MIN_INLINE + 1, INT64_MIN, INT64_MIN + 1, INT64_MAX, 2**62)
_SMALL = (0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5)
_LARGE = (-1, -2, 2**20, 2**31, 2**32, 2**40, 2**43 - 1, 2**43, 2**62, INT64_MAX)
_RANKS = (0, 1, 2, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 8, 9)
_CHOICES: dict[str, Sequence[Any]] = {
    "bool": (False, True),
    "comparison": ("==", "!=", "<", "<=", ">", ">="),
    "float": (0.0, 0.5, -1.25, 3.0, 1e18),
    "float_operator": "+-*/",
    "nbytes": (0, 1, 16, 63, 100, -1, INT64_MIN),
    "operator": "+-*/%",
    "policy": (0, 0, 1, 2),
    "rank": range(11),
    "relation": ("eq", "ne", "lt", "le", "gt", "ge"),
    "size_t": (0, 16, 24, INT64_MAX, 2**63, UINT64_MAX),
}
_PATTERNS = {
    **dict.fromkeys(("any", "negatable", "offset", "bool"), r"[A-Za-z]\w*"),
    **dict.fromkeys(("dtype", "device", "format"), r"'[\w:]+'"),
    **dict.fromkeys(("symbol", "size_symbol"), r"'\w+', -?\w+"),
    "float": r"-?\d[\d.e+]*",
}
FORMATS = (formats.CONTIGUOUS, formats.PRESERVE, formats.CHANNELS_LAST, formats.CHANNELS_LAST_3D)
"""In the order of c10::MemoryFormat."""
_SYMBOLS = {"x": 4, "y": 3, "one": 1, "zero": 0, "u": None, "minus": -7}


def _lists(*lists: Sequence[object]) -> str:
    return ", ".join(f"[{', '.join(map(str, each))}]" for each in lists)


def pattern(placeholder: str) -> str:
    """A regular expression for what can stand in a placeholder."""
    if placeholder.lower() in VARIABLES:
        return "|".join(VARIABLES[placeholder.lower()])
    if placeholder.endswith(("sizes", "geometry", "ints", "one_each")):
        return r"\[.*\]" if placeholder.startswith("sym_") else r"\[[^a-z]*\]"
    if placeholder in ("comparison", "operator", "float_operator", "relation"):
        return "|".join(map(re.escape, _CHOICES[placeholder]))
    return _PATTERNS.get(placeholder, r"-?\d+")


def _can_be_a_size(value: SymInt) -> bool:
    return value.is_symbolic() or 0 <= value.as_int_unchecked() < 100


class Arguments:
    """A placeholder is a variable, a row of `_CHOICES`, or the method of the same name."""

    def __init__(self, release: Release, random: Random) -> None:
        self._dtypes = list(release.dtypes)
        self._negates_anything = release.traits.negation_checks_overflow
        self._random, self._choice = random.random, random.choice
        self._shuffle, self._between = random.shuffle, random.randint
        self.start({})

    def start(self, variables: Mapping[str, Any]) -> None:
        self._variables, self._subject = variables, ""

    def draw(self, name: str) -> str:
        if name in VARIABLES:
            self._subject = self._existing(VARIABLES[name])
            return self._subject
        if name.lower() in VARIABLES:
            return self._choice(VARIABLES[name.lower()])
        if name in _CHOICES:
            return str(self._choice(_CHOICES[name]))
        return str(getattr(self, f"_{name}")())

    def _existing(self, names: Sequence[str]) -> str:
        return self._choice([name for name in names if name in self._variables] or names)

    def _sym_ints(self, suits: Callable[[SymInt], object]) -> list[str]:
        """With none that suits, a name that does not exist, so that the step is dropped."""
        found = (name for name in VARIABLES["n"] if name in self._variables)
        return [name for name in found if suits(self._variables[name])] or ["missing"]

    def _negatable(self) -> str:
        return self._choice(
            self._sym_ints(lambda n: self._negates_anything or str(n) != str(INT64_MIN))
        )

    def _offset(self) -> str:
        return self._choice(self._sym_ints(_can_be_a_size))

    def _any(self) -> str:
        return self._existing([name for names in VARIABLES.values() for name in names])

    def _subject_rank(self) -> int:
        raw = self._variables[self._subject].fields if self._subject in self._variables else None
        return int(getattr(raw, "sizes_and_strides_", raw).size_) if raw else 0

    def _int(self) -> int:
        return self._choice(_EDGES) if self._random() < 0.3 else self._between(-9, 20)

    def _ints(self) -> str:
        return _lists([self._int() for _ in range(self._choice(_CHOICES["rank"]))])

    def _one_each(self) -> str:
        count = self._subject_rank() + (self._random() < 0.1)
        return _lists([self._int() for _ in range(count)])

    def _dim(self) -> int:
        return self._between(0, max(self._subject_rank() - 1, 0))

    def _any_dim(self) -> int:
        return self._between(-6, 6)

    def _size(self) -> int:
        return self._choice(_LARGE if self._random() < 0.1 else _SMALL)

    def _dtype(self) -> str:
        return repr(self._choice(self._dtypes).name)

    def _device(self) -> str:
        return repr(self._choice(("meta", "cuda:0", "cuda:3")))

    def _format(self) -> str:
        return repr(FORMATS[self._choice((0, 0, 0, 1, 2, 2, 2, 3, 3))])

    def _symbol(self) -> str:
        return self._symbol_among(list(_SYMBOLS))

    def _size_symbol(self) -> str:
        return self._symbol_among(["x", "x", "y", "y", "one", "one", "zero", "u"])

    def _symbol_among(self, names: list[str]) -> str:
        name = self._choice(names)
        return f"{name!r}, {_SYMBOLS[name]}"

    # Shapes

    def _small_sizes(self) -> str:
        return _lists([self._choice((0, 1, 1, 1, 1, 2, 2, 2)) for _ in range(self._choice(_RANKS))])

    def _sizes(self) -> str:
        return _lists(self._shape(large=True)[0])

    def _geometry(self) -> str:
        sizes, strides = self._shape(large=True)
        return _lists(sizes, strides + [1] * (self._random() < 0.03))

    def _sym_sizes(self) -> str:
        return _lists(self._with_symbols(self._shape(large=False)[0] or [1], at_least_one=True))

    def _sym_geometry(self) -> str:
        sizes, strides = self._shape(large=False)
        sizes, strides = sizes or [1], strides or [1]
        return _lists(self._with_symbols(sizes, at_least_one=True), self._with_symbols(strides))

    def _shape(self, large: bool) -> tuple[list[int], list[int]]:
        """Packed in some order, often a memory format's, and then perhaps spoilt."""
        rank, wild = self._choice(_RANKS), large and self._random() < 0.3
        sizes = [self._size() if wild else self._choice(_SMALL) for _ in range(rank)]
        order = list(reversed(range(rank)))
        if (kind := self._random()) < 0.3:
            self._shuffle(order)
        elif kind < 0.75 and rank > 2:
            order = [1, *order[:-2], 0]
        strides, stride = [0] * rank, 1
        for d in order:
            strides[d] = stride
            stride = min(stride * max(sizes[d], 1) * (1 + (self._random() < 0.08)), INT64_MAX)
        for d in range(rank if self._random() < 0.3 else 0):
            strides[d] = self._choice((strides[d], strides[d], 0, 1, -1 if large else 2))
        return sizes, strides

    def _with_symbols(self, values: list[int], at_least_one: bool = False) -> list[object]:
        """Put variables in, mostly where their hint keeps the shape as it was."""
        names = self._sym_ints(_can_be_a_size)
        by_hint = {_SYMBOLS.get(str(self._variables.get(name))): name for name in names}
        result: list[object] = [by_hint.get(v, v) if self._random() < 0.7 else v for v in values]
        if at_least_one and (result == values or self._random() < 0.2):
            result[self._between(0, len(values) - 1)] = self._choice(names)
        return result
