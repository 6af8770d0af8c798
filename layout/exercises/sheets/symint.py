"""Exercise: one word that is an integer or a pointer, as in c10::SymInt.

A word is 64 bits. Here it is an unsigned number, from 0 to 2**64 - 1. If its top two bits are 10,
it is a pointer to a node. Any other word is an integer, in two's complement.

`c10-layout lesson symint` shows the idea, and `pytest` grades this file.
"""

from collections.abc import Callable

TAG = 0b101
"""The top three bits of every word that `pack` makes."""


def is_pointer(word: int) -> bool:
    """Whether a SymInt takes this word for a pointer."""
    raise NotImplementedError


def pack(address: int) -> int:
    """The word for a node at `address`, which is below 2**61."""
    raise NotImplementedError


def unpack(word: int) -> int:
    """The address in a word that `pack` made."""
    raise NotImplementedError


def from_int(value: int, new_node: Callable[[int], int]) -> int:
    """The word for any signed integer of 64 bits.

    Some integers have bits that would pass for a pointer. Those, and only those, are promoted:
    `new_node(value)` puts one in a node, and gives the node's address.
    """
    raise NotImplementedError
