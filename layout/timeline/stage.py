"""Memory as a trace rebuilds it, with blocks numbered in order of appearance.

Real addresses differ from run to run. So unless they are asked for, each block gets a stand-in
address that follows from its number, and every pointer is rewritten as it is stored.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from layout.decode.objects import decode_tensor
from layout.decode.snapshot import Region
from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.memory.block import FREED, Block
from layout.memory.events import Event, Trace
from layout.rules import words
from layout.timeline.rows import Labeller, Pointee
from layout.timeline.steps import SHOWN_BYTES, BlockState, Shape
from layout.timeline.tensors import shape_of

_BASE = 0x7E00_0000_0000
_STATIC_BASE = 0x7F00_0000_0000
_PAGE = 1 << 12
_SPACING = 1 << 24
"""Block 3 is at 0x7e0003000000, so its number can be read in a pointer's bytes."""

_ADDRESS_MASK = (1 << 56) - 1
"""A tag may be in the top byte."""

_ADDRESS_IN_TEXT = re.compile(
    r"block #\d+ \([^()]*? at (?P<block>0x[0-9a-f]+)\)"
    r"|(?P<hex>\b0x[0-9a-f]{6,16}\b)"
    r"|(?P<bytes>\b(?:[0-9a-f]{2} ){7}[0-9a-f]{2}\b)"
)


@dataclass(eq=False)
class Actor:
    """A block on the stage."""

    block: Block
    trace: Trace
    address: int
    real: bytearray
    shown: bytearray
    labeller: Labeller
    number: int | None = None
    """Statics have none until a step is about them."""
    freed: bool = False


class _AddressMap:
    """The latest block to have been at each address."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._actors: list[Actor] = []

    def add(self, start: int, actor: Actor) -> None:
        low, high = bisect_left(self._starts, start), start + max(actor.block.nbytes, 1)
        covered = slice(low, bisect_left(self._starts, high))
        self._starts[covered], self._actors[covered] = [start], [actor]

    def find(self, address: int) -> tuple[Actor, int] | None:
        """The block, and the offset in it."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        actor, offset = self._actors[index], address - self._starts[index]
        return (actor, offset) if offset <= actor.block.nbytes else None


class Stage:
    def __init__(self, real_addresses: bool) -> None:
        self.actors: dict[Block, Actor] = {}
        self._real_addresses = real_addresses
        self._by_real, self._by_shown = _AddressMap(), _AddressMap()
        self._numbered = self._statics = 0

    def enter(self, trace: Trace, block: Block, contents: bytes | None) -> Actor:
        """Give a block its place. `store` its contents once all that they point at has one too."""
        size = 0 if contents is None else block.nbytes
        actor = Actor(
            block, trace, block.address, bytearray(size), bytearray(size), Labeller(trace.release)
        )
        if block.segment == "static":
            self._statics += 1
            stand_in = _STATIC_BASE + self._statics * _PAGE
        else:
            stand_in = _BASE + self.number(actor) * _SPACING
        if not self._real_addresses:
            actor.address = stand_in
        self.actors[block] = actor
        self._by_real.add(block.address, actor)
        self._by_shown.add(actor.address, actor)
        return actor

    def number(self, actor: Actor) -> int:
        if actor.number is None:
            self._numbered = actor.number = self._numbered + 1
        return actor.number

    def store(self, actor: Actor, offset: int, contents: bytes | None) -> None:
        if not contents:
            return
        stop = offset + len(contents)
        actor.real[offset:stop] = actor.shown[offset:stop] = contents
        if actor.block.kind != "data":
            for at in range(offset & -8, min(stop, len(actor.real) - 7), 8):
                (word,) = struct.unpack_from("<Q", actor.real, at)
                struct.pack_into("<Q", actor.shown, at, self._shown_word(word))

    def apply(self, trace: Trace, event: Event) -> list[Actor]:
        """Play one event, and give the blocks that it was about."""
        if event.block is None:
            return []
        if event.op in ("malloc", "realloc", "push"):
            self.enter(trace, event.block, event.contents)
        touched = [self.actors[event.block]]
        self.store(touched[0], event.offset, event.contents)
        if event.op == "realloc" and event.source:
            touched.append(self.actors[event.source])
        if event.op in ("realloc", "free", "pop"):
            gone = touched[-1]
            gone.freed, gone.shown = True, bytearray([FREED]) * len(gone.shown)
        return touched

    # Looking at it

    def state(self, actor: Actor, shape: Shape | None) -> BlockState:
        block, data, release = actor.block, bytes(actor.shown), actor.trace.release
        region = Region(block.kind, "", actor.address, data, block.struct)
        return BlockState(
            *(self.number(actor), block.kind, block.nbytes, block.segment, actor.address, release),
            *(data[:SHOWN_BYTES], actor.labeller.rows(region, self._resolve), actor.freed, shape),
        )

    def shape(self, actor: Actor) -> Shape | None:
        """By the same decoder that reads live memory."""
        return shape_of(decode_tensor(Source(actor.trace.release, self._read), actor.address))

    def without_addresses(self, text: str) -> str:
        """`text`, with the replay's own numbers and addresses for the blocks that it mentions."""
        return _ADDRESS_IN_TEXT.sub(self._rewrite, text)

    def _rewrite(self, match: re.Match[str]) -> str:
        if match["bytes"]:
            word = int.from_bytes(bytes.fromhex(match[0]), "little")
            return self._shown_word(word).to_bytes(8, "little").hex(" ")
        word = int(match["block"] or match["hex"], 16)
        shown = self._shown_word(word)
        if match["hex"]:
            return match[0] if shown == word else hex(shown)
        found = self._by_real.find(word)
        text = match[0].replace(match["block"], hex(shown))
        return re.sub(r"#\d+", f"#{self.number(found[0])}", text, count=1) if found else text

    def _shown_word(self, word: int) -> int:
        found = self._by_real.find(word & _ADDRESS_MASK)
        if found is None or self._real_addresses:
            return word
        return word & ~_ADDRESS_MASK | found[0].address + min(found[1], _SPACING - 1)

    def _resolve(self, address: int) -> Pointee | None:
        found = self._by_shown.find(words.unsigned(address))
        if found is None:
            return None
        actor, offset = found
        block = actor.block
        if block.segment == "static" or actor.number is None:
            return Pointee(block.kind)
        return Pointee.inside(actor.number, offset, block.kind, actor.trace.labels.get(block))

    def _read(self, address: int, size: int) -> bytes:
        found = self._by_shown.find(address)
        data = bytes(found[0].shown[found[1] : found[1] + size]) if found else b""
        if len(data) < size:
            raise MemoryFault(f"the replay has no {size} bytes at {address:#x}", address)
        return data
