"""The addresses that a replay shows. Real ones differ from run to run."""

SPACING = 1 << 24


def of_block(number: int) -> int:
    """A block's stand-in address. Block 3 is at 0x7e0003000000, which a reader can recognise."""
    return 0x7E00_0000_0000 + number * SPACING


def of_static(index: int) -> int:
    """The stand-in address of a part of the library, such as a vtable."""
    return 0x7F00_0000_0000 + (index << 12)
