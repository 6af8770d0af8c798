"""What the model answers to one case of an exercise, and why."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from layout.abi import release
from layout.api.simulator import Simulator
from layout.errors import CheckError
from layout.rules import obstacles, words
from layout.rules.geometry import Geometry

RELEASE = "2.13"
Case = tuple[Any, ...]
Numbers = tuple[int, ...]
Function = Callable[..., Any]


class Mistake(Exception):
    """What a student's function did wrong, as words that follow "Yours"."""


class Check(ABC):
    call: str
    """The case, as a call of the student's function."""

    @abstractmethod
    def run(self, function: Function) -> None:
        """Raise a Mistake, unless the function does what the model does."""

    @abstractmethod
    def explanation(self) -> str:
        """What the model did, as words that follow "The model"."""


class Answer(Check):
    """A case in which the function only returns a value."""

    def __init__(self, name: str, arguments: dict[str, Any], value: Any, why: str) -> None:
        self.arguments, self.value, self.why = arguments, value, why
        listed = ", ".join(f"{key}={self.shown(each)}" for key, each in arguments.items())
        self.call = f"{name}({listed})"

    def run(self, function: Function) -> None:
        given = function(*self.arguments.values())
        given = tuple(given) if isinstance(given, list) else given
        if not self.accepts(given):
            raise Mistake(f"returns {self.shown(given)}.")

    def accepts(self, given: Any) -> bool:
        return bool(given == self.value)

    def explanation(self) -> str:
        return f"gives {self.shown(self.value)}. {self.why}"

    def shown(self, value: Any) -> str:
        return repr(value)


# Shapes


def contiguous_strides(sizes: Numbers) -> Check:
    with Simulator(RELEASE) as sim:
        strides = sim.empty(sizes, device="meta").strides()
    if not sizes:
        why = "A tensor with no dimensions has no strides."
    elif 0 in sizes[1:]:
        why = "A size of 0 counts as 1 here, so that no stride becomes 0."
    else:
        why = "The last stride is 1, and each other one steps over all the dimensions after it."
    return Answer("contiguous_strides", {"sizes": sizes}, strides, why)


def element_offset(index: Numbers, strides: Numbers, storage_offset: int) -> Check:
    with Simulator(RELEASE) as sim:
        sizes = [i + 1 for i in index]
        tensor = sim.empty(0, device="meta").as_strided(sizes, strides, storage_offset)
        offset = tensor[index].storage_offset()
    steps = "".join(
        f", and adds {i} \N{MULTIPLICATION SIGN} {stride} for dimension {d}"
        for d, (i, stride) in enumerate(zip(index, strides, strict=True))
    )
    arguments = {"index": index, "strides": strides, "storage_offset": storage_offset}
    why = f"It starts at the storage offset, {storage_offset}{steps}."
    return Answer("element_offset", arguments, offset, why)


def is_contiguous(sizes: Numbers, strides: Numbers) -> Check:
    with Simulator(RELEASE) as sim:
        answer = sim.empty_strided(sizes, strides, device="meta").is_contiguous()
    if obstacle := obstacles.to_contiguity(Geometry(sizes, strides, 0)):
        why = f"Its {obstacle}."
    elif 0 in sizes:
        why = "A tensor with a size of 0 has no elements, so none can be out of place."
    elif 1 in sizes:
        why = "No step is ever taken along a dimension of size 1, so its stride may be anything."
    else:
        why = "Each stride is the product of the sizes after it."
    return Answer("is_contiguous", {"sizes": sizes, "strides": strides}, answer, why)


class _ViewAnswer(Answer):
    def accepts(self, given: Any) -> bool:
        """A stride along which no step is ever taken may be anything."""
        sizes = self.arguments["new_sizes"]
        if self.value is None or not isinstance(given, tuple) or len(given) != len(sizes):
            return given is None and self.value is None
        triples = zip(sizes, given, self.value, strict=True)
        return 0 in sizes or all(size == 1 or yours == ours for size, yours, ours in triples)


def view_strides(sizes: Numbers, strides: Numbers, new_sizes: Numbers) -> Check:
    with Simulator(RELEASE) as sim:
        try:
            answer = sim.empty_strided(sizes, strides, device="meta").view(new_sizes).strides()
        except CheckError as error:
            answer, why = None, f"Its {error}."
        else:
            why = "Those strides reach the same places of the storage, in the same order."
    if 0 in sizes:
        why = "There are no elements to reach, so any strides will do."
    elif answer is not None and 1 in sizes:
        why += " A dimension of size 1 is never in the way, whatever its stride."
    arguments = {"sizes": sizes, "strides": strides, "new_sizes": new_sizes}
    return _ViewAnswer("view_strides", arguments, answer, why)


# Words

_NODE = 0x7F00_0000_1230
"""Where the node of a promoted integer is said to be."""


class _WordAnswer(Answer):
    def shown(self, value: Any) -> str:
        return f"{value:#_x}" if type(value) is int and abs(value) > 9 else repr(value)


class _Promotion(_WordAnswer):
    def run(self, function: Function) -> None:
        made: list[int] = []

        def new_node(value: int) -> int:
            made.append(value)
            return _NODE

        value = self.arguments["value"]
        super().run(lambda _: function(value, new_node))
        wanted = [value] if words.is_pointer(value) else []
        if made != wanted:
            raise Mistake(f"makes nodes for {made}, where it should make them for {wanted}.")


def _tag() -> str:
    return release(RELEASE).traits.pointer_tag


def _packed(address: int) -> int:
    return words.unsigned(words.pack(address, _tag()))


def is_pointer(word: int) -> Check:
    answer = words.is_pointer(words.signed(word))
    why = f"This word starts with the bits {word >> 61:03b}. A pointer is any that starts with 10."
    return _WordAnswer("is_pointer", {"word": word}, answer, why)


def pack(address: int) -> Check:
    why = f"The tag, {_tag()}, takes the top bits of an unsigned word. The rest are the address's."
    return _WordAnswer("pack", {"address": address}, _packed(address), why)


def unpack(address: int) -> Check:
    why = f"It clears the tag's {len(_tag())} bits, and keeps every other one."
    return _WordAnswer("unpack", {"word": _packed(address)}, address, why)


def from_int(value: int) -> Check:
    with Simulator(RELEASE) as sim:
        number = sim.sym_int(value)
        is_promoted, word = number.is_heap_allocated(), number.word
    if is_promoted:
        word = _packed(_NODE)
        why = f"Below -2**62, its bits would pass for a pointer. So it gets a node, at {_NODE:#_x}."
    else:
        why = "It is not below -2**62, so the word is the integer itself, in two's complement."
    check = _Promotion("from_int", {"value": value}, word, why)
    check.call = f"from_int(value={value}, new_node=...)"
    return check


_ON_SHAPES = (contiguous_strides, element_offset, is_contiguous, view_strides)
_ON_WORDS = (is_pointer, pack, unpack, from_int)
CHECKS: dict[str, Callable[..., Check]] = {
    check.__name__: check for check in (*_ON_SHAPES, *_ON_WORDS)
}
"""By the name of the student's function. Each takes one case."""
