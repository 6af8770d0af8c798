"""What one step did, in terms that hold no address, so that two processes can be compared."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from layout.abi import Release, Struct
from layout.decode.cells import dead_fields
from layout.decode.snapshot import Region
from layout.rules import words
from layout.verify.result import Mismatch

_NOT_EQUAL = re.compile(r"^ne\(")
THROWS = ["throws"]
ABSENT = ["absent"]
_LOWEST_ADDRESS = 4096
UNWATCHED = "some address"
"""A pointer to no block that is watched, such as a vtable."""


class Call(NamedTuple):
    op: str
    nbytes: int
    alignment: int
    new: int
    old: int


@dataclass
class Record:
    """One step as one side saw it, addresses and all."""

    result: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    changed: dict[str, tuple[int, bytes]] = field(default_factory=dict)
    """By the name of a variable, or the address of a block."""
    nodes: dict[int, tuple[str, int]] = field(default_factory=dict)
    """The text and strong count of every symbolic node. Their allocations are not in `calls`."""
    guards: list[str] = field(default_factory=list)
    made_nodes: bool = False


class Observation(NamedTuple):
    result: tuple[str, ...]
    calls: tuple[str, ...]
    guards: tuple[str, ...]
    nodes: tuple[tuple[str, int], ...]
    memory: dict[str, tuple[int | str, ...]]
    """The words of whatever changed. Padding is zero, and a pointer is the name of its target."""

    def unanswered(self) -> Observation:
        """What is left to compare where the model answers a question that the release lacks."""
        return self._replace(result=tuple(ABSENT), calls=(), guards=())


class Namer:
    """Follows one side through an episode, numbering its blocks in order of allocation."""

    def __init__(self, release: Release, structs: dict[str, Struct]) -> None:
        self._release = release
        self._structs = structs
        self._names: dict[int, str] = {}
        self._count = 0
        self._memory: dict[str, tuple[int | str, ...]] = {}

    def name(self, address: int) -> str:
        return self._names.get(address, str(address))

    def calls(self, record: Record) -> tuple[str, ...]:
        """Error messages and Python's nodes use the allocator as they please, so a step that has
        either shows only the calls on blocks that outlive it."""
        temporary = {call.new for call in record.calls} & {call.old for call in record.calls}
        temporary.discard(0)
        lines = []
        for op, nbytes, alignment, new, old in record.calls:
            if new in temporary or old in temporary:
                self._names[new if new in temporary else old] = "a temporary"
                if record.result == THROWS or record.made_nodes:
                    continue
            elif new:
                self._add(new, nbytes, f"#{self._count}")
                self._count += 1
            size = [f"{nbytes}, aligned to {alignment}" if alignment else str(nbytes)]
            arguments = ", ".join([self.name(old)] * bool(old) + size * (op != "free"))
            outcome = "" if op == "free" else f" = {self.name(new) if new else 'null'}"
            lines.append(f"{op}({arguments}){outcome}")
        return tuple(lines)

    def observe(self, record: Record, calls: tuple[str, ...]) -> Observation:
        self._names |= {address: f"node {text}" for address, (text, _) in record.nodes.items()}
        if "undefined" in record.changed:
            self._names[record.changed["undefined"][0]] = "undefined"
        memory = {}
        for key, (address, data) in record.changed.items():
            name = self.name(address) if key.isdigit() else key
            now = self._words(self._structs.get(name), address, data)
            if self._memory.get(name) != now:
                memory[name] = self._memory[name] = now
        result = (str(self._word(int(t))) if t.lstrip("-").isdigit() else t for t in record.result)
        # Asking twice records nothing new, and `a != b` records what `a == b` does.
        guards = tuple(dict.fromkeys(_NOT_EQUAL.sub("eq(", text) for text in record.guards))
        nodes = tuple(sorted(record.nodes.values()))
        return Observation(tuple(result), calls, guards, nodes, dict(sorted(memory.items())))

    def _add(self, address: int, nbytes: int, name: str) -> None:
        self._names |= {address + at: f"{name}+{at}" for at in range(8, min(nbytes, 512), 8)}
        self._names[address] = name

    def _words(self, layout: Struct | None, address: int, data: bytes) -> tuple[int | str, ...]:
        if layout and len(data) == layout.size:
            mask = _compared(self._release, layout)
            for dead in dead_fields(self._release, Region("", "", address, data, layout)):
                mask &= ~((1 << dead.bit_width) - 1 << dead.bit_offset)
            data = (int.from_bytes(data, "little") & mask).to_bytes(len(data), "little")
        values = struct.unpack_from(f"<{len(data) // 8}q", data)
        named = [word if 0 <= word < _LOWEST_ADDRESS else self._word(word) for word in values]
        for index in _pointer_words(layout):
            if index < len(named) and isinstance(named[index], int) and named[index]:
                named[index] = UNWATCHED
        return tuple(named)

    def _word(self, word: int) -> int | str:
        if word in self._names:
            return f"&{self._names[word]}"
        if word < words.MIN_INLINE or word > words.INT64_MAX:
            tag, address = divmod(words.unsigned(word), 1 << 48)
            if address in self._names:
                return f"&{self._names[address]} tagged {tag:#x}"
        return word


@cache
def _compared(release: Release, layout: Struct) -> int:
    """A 1 for each bit of a field, but not of one that the model is known to leave blank."""
    blank = (field for field in layout.walk() if field.type in release.unproven)
    return layout.mask & ~sum((1 << field.bit_width) - 1 << field.bit_offset for field in blank)


@cache
def _pointer_words(layout: Struct | None) -> tuple[int, ...]:
    """Which words are pointers and nothing else."""
    leaves = layout.leaves if layout else ()
    sharing = Counter(leaf.bit_offset for leaf in leaves)
    return tuple(f.offset // 8 for f in leaves if f.is_pointer and sharing[f.bit_offset] == 1)


def differences(
    history: Sequence[Observation], real: Observation, structs: dict[str, Struct], subject: str
) -> Iterator[Mismatch]:
    """How `real` differs from the last of the model's observations."""
    model = history[-1]
    before = {name: words for each in history[:-1] for name, words in each.memory.items()}
    for what in ("result", "calls", "guards", "nodes"):
        ours, theirs = getattr(model, what), getattr(real, what)
        if ours != theirs:
            yield Mismatch(subject, f"({what})", _listed(ours), _listed(theirs))
    for name in sorted(model.memory.keys() | real.memory.keys()):
        # What one side left alone still holds what both sides agreed on before.
        ours, theirs = (side.memory.get(name, before.get(name, ())) for side in (model, real))
        layout = structs.get(name)
        if ours == theirs:
            continue
        if not (layout and len(ours) == len(theirs)):
            yield Mismatch(subject, f"(words of {name})", _listed(ours), _listed(theirs))
            continue
        for leaf in layout.leaves:
            pair = [each[leaf.offset // 8] for each in (ours, theirs)]
            padding = bytes(leaf.offset // 8 * 8)
            a, b = (
                w if isinstance(w, str) else leaf.read(padding + struct.pack("<q", w)) for w in pair
            )
            if a != b:
                yield Mismatch(layout.name, leaf.path, str(a), str(b))


def _listed(values: tuple[object, ...]) -> str:
    return "; ".join(map(str, values)) or "none"
