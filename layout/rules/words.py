"""64-bit words: C's wrapping arithmetic, and how a SymInt hides a pointer in one."""

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1
UINT64_MAX = 2**64 - 1

ADDRESS_SPACE = 2**57
"""No address on x86-64 is this high, even with five-level paging."""

MIN_INLINE = -(2**62)
"""The most negative integer that a SymInt holds directly. Words below it are pointers."""


def signed(value: int) -> int:
    """`value` wrapped into an int64_t."""
    return (value - INT64_MIN & UINT64_MAX) + INT64_MIN


def unsigned(value: int) -> int:
    """`value` wrapped into a uint64_t."""
    return value & UINT64_MAX


def is_pointer(word: int) -> bool:
    """Whether a SymInt takes this signed word for a pointer. It looks at two bits only: `10`."""
    return word < MIN_INLINE


def has_tag(word: int, tag: str) -> bool:
    """Whether the word starts with the whole tag, as every packed pointer does."""
    return unsigned(word) >> 64 - len(tag) == int(tag, 2)


def pack(address: int, tag: str) -> int:
    """The signed word for a pointer: the tag replaces its top bits."""
    width = 64 - len(tag)
    return signed(int(tag, 2) << width | address & (1 << width) - 1)


def unpack(word: int, tag: str) -> int:
    """The pointer in a word: clear the tag, then extend the sign from bit 61.

    A three-bit tag covers bit 61, so there the extension never fires. Nothing goes wrong, because
    user-space addresses on x86-64 have their top bits clear.
    """
    bits = word & (1 << 64 - len(tag)) - 1
    sign = 1 << 61
    return unsigned((bits ^ sign) - sign)
