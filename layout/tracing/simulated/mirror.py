"""Memory as a trace rebuilds it, with blocks numbered in order of appearance.

Unless real addresses are asked for, every pointer is rewritten to a stand-in as it is stored.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from layout.decode.objects import decode_tensor
from layout.decode.snapshot import Region, TensorSnapshot
from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.memory.block import FREED, Block
from layout.memory.events import Event, Trace
from layout.rules import words
from layout.timeline.labelling import Labeller, Pointee
from layout.timeline.steps import SHOWN_BYTES, BlockState
from layout.tracing import stand_ins

_ADDRESS_MASK = (1 << 56) - 1
"""The bits of a word that are an address. A tag may be in the top byte."""

_ADDRESS_IN_TEXT = re.compile(
    r"block #\d+ \([^()]*? at (?P<block>0x[0-9a-f]+)\)"
    r"|(?P<hex>\b0x[0-9a-f]{6,16}\b)"
    r"|(?P<bytes>\b(?:[0-9a-f]{2} ){7}[0-9a-f]{2}\b)"
)


@dataclass(eq=False)
class Copy:
    """The mirror's copy of one block."""

    block: Block
    trace: Trace
    address: int
    real: bytearray
    shown: bytearray
    labeller: Labeller
    number: int | None = None
    """The block's number in the replay. A static block has none until a step is about it."""
    freed: bool = False


class _AddressMap:
    """The latest block to have been at each address."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._copies: list[Copy] = []

    def add(self, start: int, copy: Copy) -> None:
        low, high = bisect_left(self._starts, start), start + max(copy.block.nbytes, 1)
        covered = slice(low, bisect_left(self._starts, high))
        self._starts[covered], self._copies[covered] = [start], [copy]

    def find(self, address: int) -> tuple[Copy, int] | None:
        """Find the block at `address`, and the offset of the address in it."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        copy, offset = self._copies[index], address - self._starts[index]
        return (copy, offset) if offset <= copy.block.nbytes else None


class Mirror:
    """A copy of a simulator's memory, which is kept up to date by playing a trace's events."""

    def __init__(self, new_number: Callable[[], int], real_addresses: bool) -> None:
        self.copies: dict[Block, Copy] = {}
        self._real_addresses = real_addresses
        self._by_real, self._by_shown = _AddressMap(), _AddressMap()
        self._new_number, self._statics = new_number, 0

    def enter(self, trace: Trace, block: Block, contents: bytes | None) -> Copy:
        """Give a new block its number and address, but no bytes yet.

        `store` its contents once every block that they point at has been entered too.
        """
        size = 0 if contents is None else block.nbytes
        copy = Copy(
            block, trace, block.address, bytearray(size), bytearray(size), Labeller(trace.release)
        )
        if block.segment == "static":
            self._statics += 1
            stand_in = stand_ins.of_static(self._statics)
        else:
            stand_in = stand_ins.of_block(self.number(copy))
        if not self._real_addresses:
            copy.address = stand_in
        self.copies[block] = copy
        self._by_real.add(block.address, copy)
        self._by_shown.add(copy.address, copy)
        return copy

    def number(self, copy: Copy) -> int:
        if copy.number is None:
            copy.number = self._new_number()
        return copy.number

    def store(self, copy: Copy, offset: int, contents: bytes | None) -> None:
        if not contents:
            return
        stop = offset + len(contents)
        copy.real[offset:stop] = copy.shown[offset:stop] = contents
        if copy.block.kind != "data":
            for at in range(offset - offset % 8, min(stop, len(copy.real) - 7), 8):
                (word,) = struct.unpack_from("<Q", copy.real, at)
                struct.pack_into("<Q", copy.shown, at, self._shown_word(word))

    def apply(self, trace: Trace, event: Event) -> list[Copy]:
        """Play one event, and give the blocks that it was about."""
        if event.block is None:
            return []
        if event.op in ("malloc", "realloc", "push"):
            self.enter(trace, event.block, event.contents)
        touched = [self.copies[event.block]]
        self.store(touched[0], event.offset, event.contents)
        if event.op == "realloc" and event.source:
            touched.append(self.copies[event.source])
        if event.op in ("realloc", "free", "pop"):
            gone = touched[-1]
            gone.freed, gone.shown = True, bytearray([FREED]) * len(gone.shown)
        return touched

    # Looking at it

    def state(self, copy: Copy) -> BlockState:
        block, data, release = copy.block, bytes(copy.shown), copy.trace.release
        region = Region(block.kind, "", copy.address, data, block.struct)
        return BlockState(
            number=self.number(copy),
            kind=block.kind,
            nbytes=block.nbytes,
            segment=block.segment,
            address=copy.address,
            release=release,
            data=data[:SHOWN_BYTES],
            rows=copy.labeller.rows(region, self._resolve),
            freed=copy.freed,
        )

    def snapshot(self, copy: Copy) -> TensorSnapshot:
        """Decode the tensor in a block, with the same decoder that reads live memory."""
        return decode_tensor(Source(copy.trace.release, self.read, self._label), copy.address)

    def at(self, address: int) -> Copy | None:
        """Find the block that a pointer leads into, given the address that the replay shows."""
        found = self._by_shown.find(address)
        return found[0] if found else None

    def read(self, address: int, size: int) -> bytes:
        found = self._by_shown.find(address)
        data = bytes(found[0].shown[found[1] : found[1] + size]) if found else b""
        if len(data) < size:
            raise MemoryFault(f"the replay has no {size} bytes at {address:#x}", address)
        return data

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
        copy, offset = found
        tag = word & ~_ADDRESS_MASK
        return tag | (copy.address + min(offset, stand_ins.SPACING - 1))

    def _resolve(self, address: int) -> Pointee | None:
        found = self._by_shown.find(words.unsigned(address))
        if found is None:
            return None
        copy, offset = found
        block = copy.block
        if block.segment == "static" or copy.number is None:
            return Pointee(block.kind)
        return Pointee.inside(copy.number, offset, block.kind, copy.trace.labels.get(block))

    def _label(self, address: int) -> str | None:
        copy = self.at(address)
        return copy.trace.labels.get(copy.block) if copy else None
