"""Find the block at an address in constant time, however many blocks there are."""

from __future__ import annotations

from collections import defaultdict

from layout.memory.block import Block

RED_ZONE = 16
"""Spare bytes after each block, so that a small overrun cannot land in a neighbour."""

_SHIFTS = [max(4, (bits - 1) // 4 * 4) for bits in range(66)]
"""For each length in bits, the largest page size that is a power of 16 and fits inside it."""


class BlockIndex:
    """An index of blocks by the page in which they start.

    There are several page sizes, and each block is filed under the one that makes it from one to
    sixteen pages long. So no two blocks start in one page, and a search looks back sixteen at most.
    """

    def __init__(self) -> None:
        self._levels: dict[int, dict[int, Block]] = defaultdict(dict)
        self.unfiled: set[Block] = set()
        """New blocks wait here, since most are gone before anyone has to search."""

    def remove(self, block: Block) -> None:
        shift = _SHIFTS[(block.nbytes + RED_ZONE).bit_length()]
        del self._levels[shift][block.address >> shift]

    def find(self, address: int) -> Block | None:
        """The block, live or freed, that holds `address` in its bytes or its red zone."""
        while self.unfiled:
            new = self.unfiled.pop()
            shift = _SHIFTS[(new.nbytes + RED_ZONE).bit_length()]
            self._levels[shift][new.address >> shift] = new
        for shift, pages in self._levels.items():
            for page in range(address >> shift, (address >> shift) - 17, -1):
                if (block := pages.get(page)) and block.address <= address:
                    if address < block.address + block.nbytes + RED_ZONE:
                        return block
                    break
        return None
