"""Find the block at an address in constant time, however many blocks there are."""

from __future__ import annotations

from layout.memory.block import Block

RED_ZONE = 16
"""Spare bytes after each block, so that a small overrun cannot land in a neighbour."""

SMALL_SHIFT = 8

_Pages = dict[int, list[Block]]


class PageIndex:
    """Blocks by the pages that they touch. Larger blocks are filed under larger pages."""

    def __init__(self) -> None:
        self.small = _Pages()
        self._levels = ((SMALL_SHIFT, self.small), (16, _Pages()), (24, _Pages()))

    def add(self, block: Block) -> None:
        shift, pages = self._levels[(block.nbytes > 1 << 12) + (block.nbytes > 1 << 20)]
        page, last = block.address >> shift, block.address + block.nbytes + RED_ZONE - 1 >> shift
        while page <= last:
            if page in pages:
                pages[page].append(block)
            else:
                pages[page] = [block]
            page += 1

    def remove(self, block: Block) -> None:
        shift, pages = self._levels[(block.nbytes > 1 << 12) + (block.nbytes > 1 << 20)]
        page, last = block.address >> shift, block.address + block.nbytes + RED_ZONE - 1 >> shift
        while page <= last:
            neighbours = pages[page]
            neighbours.remove(block)
            if not neighbours:
                del pages[page]
            page += 1

    def find(self, address: int) -> Block | None:
        """The block, live or freed, that holds `address` in its bytes or its red zone."""
        for shift, pages in self._levels:
            for block in pages.get(address >> shift, ()):
                if 0 <= address - block.address < block.nbytes + RED_ZONE:
                    return block
        return None
