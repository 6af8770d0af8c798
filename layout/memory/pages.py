"""Find the block at an address in constant time, however many blocks there are."""

from __future__ import annotations

from collections import defaultdict

from layout.memory.block import Block

RED_ZONE = 16
"""Spare bytes after each block, so that a small overrun cannot land in a neighbour."""

_SHIFTS = [max(8, bits + -bits % 4) for bits in range(66)]
"""For each length in bits, the page size that fits it. Pages grow by a factor of 16."""

_Pages = dict[int, list[Block]]


class PageIndex:
    """Blocks by the page where they start. Each is filed under a page size that it fits in, so it
    reaches no further than the next page, and shares its own with few others."""

    def __init__(self) -> None:
        self._levels: dict[int, _Pages] = defaultdict(dict)

    def add(self, block: Block) -> None:
        shift = _SHIFTS[(block.nbytes + RED_ZONE).bit_length()]
        self._levels[shift].setdefault(block.address >> shift, []).append(block)

    def remove(self, block: Block) -> None:
        shift = _SHIFTS[(block.nbytes + RED_ZONE).bit_length()]
        pages, page = self._levels[shift], block.address >> shift
        pages[page].remove(block)
        if not pages[page]:
            del pages[page]

    def find(self, address: int) -> Block | None:
        """The block, live or freed, that holds `address` in its bytes or its red zone."""
        for shift, pages in self._levels.items():
            for page in (address >> shift, (address >> shift) - 1):
                for block in pages.get(page, ()):
                    if 0 <= address - block.address < block.nbytes + RED_ZONE:
                        return block
        return None
