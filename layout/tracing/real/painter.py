"""A block of real memory, as a replay shows it."""

from __future__ import annotations

from layout.abi import Field
from layout.decode.cells import cells
from layout.decode.snapshot import Region
from layout.decode.source import Source
from layout.memory.block import FRESH
from layout.rules import words
from layout.timeline.labelling import LazyRows, Pointee
from layout.timeline.steps import BlockState
from layout.tracing import stand_ins
from layout.tracing.real.watched import SHOWN_DATA, Watched

_FOREIGN = {
    "pyobj_": "a Python object",
    "autograd_meta_": "autograd's record",
    "extra_meta_": "ExtraMeta",
    "pointer": "the data's owner",
}
"""Pointers to things that belong to one block, and that a replay does not follow."""
_FLAG_BITS = 0xFF00_0000_0000_0001
"""A SymInt has its tag at the top, and a pointer to a Python object may have a flag below."""


class Painter:
    """Gives blocks the bytes that a replay shows, which must be the same on every run.

    So pointers get stand-ins, and bytes that C++ leaves to chance show as unwritten.
    """

    def __init__(self, source: Source, real_addresses: bool) -> None:
        self._source, self._real_addresses = source, real_addresses
        self._statics: dict[int, int] = {}

    def state(self, block: Watched) -> BlockState:
        release, data = self._source.release, bytearray(block.real[:SHOWN_DATA])
        self._pointees: dict[int, Pointee] = {}
        if not self._real_addresses:
            data[:] = block.with_unwritten_marked(bytes(data))
        region = Region(block.kind, "", block.address, block.real, block.struct)
        for member, state, _, _ in cells(release, region) if block.struct else ():
            if state == "padding" or (state == "dead" and member.type != "int64_t"):
                if not self._real_addresses:
                    member.write(data, int.from_bytes(bytes([FRESH]) * member.size, "little"))
            elif member.is_pointer or member.type == "SymInt":
                self._redirect(block, member, data)
        rows = LazyRows(release, block.kind, bool(block.struct), bytes(data), self._pointees)
        address = self._address(block)
        return BlockState(
            block.number, block.kind, block.nbytes, "heap", address, release, rows.data, rows
        )

    def _redirect(self, block: Watched, member: Field, data: bytearray) -> None:
        word = member.read(data)
        if not word or not (member.is_pointer or words.is_pointer(word)):
            return
        part = next((part for part in block.parts if part.address == word and part.number), None)
        if part:
            shown, pointee = self._address(part), Pointee.inside(part.number, 0, part.kind, None)
        elif member.name in _FOREIGN or not member.is_pointer:
            beside = stand_ins.of_block(block.number) + stand_ins.SPACING // 2 + member.offset
            shown = word & _FLAG_BITS | beside
            pointee = Pointee(_FOREIGN.get(member.name, "a symbolic node"))
        else:
            shown = stand_ins.of_static(self._statics.setdefault(word, len(self._statics) + 0x800))
            name = member.name == "vptr" and self._source.dynamic_type(word)
            pointee = Pointee(f"vtable of {name}" if name else "a part of torch")
        if not self._real_addresses:
            member.write(data, shown)
        self._pointees[member.read(data)] = pointee

    def _address(self, block: Watched) -> int:
        return block.address if self._real_addresses else stand_ins.of_block(block.number)
