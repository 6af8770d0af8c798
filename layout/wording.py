"""Write counts, sizes and lists in English."""

from __future__ import annotations

from collections.abc import Sequence


def counted(number: int, unit: str, ending: str = "s") -> str:
    return f"{number:,} {unit}{'' if number == 1 else ending}"


def listed(numbers: Sequence[object], most: int = 16) -> str:
    """A shape as a tuple, cut short if it is long."""
    if len(numbers) == 1:
        return f"({numbers[0]},)"
    end = f", ... {len(numbers) - most} more" if len(numbers) > most else ""
    return f"({', '.join(map(str, numbers[:most]))}{end})"


def joined(items: Sequence[str], word: str = "and") -> str:
    """`a, b and c`."""
    return f" {word} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def in_bytes(nbytes: object) -> str:
    """A size, which may be an expression."""
    return counted(nbytes, "byte") if isinstance(nbytes, int) else f"{nbytes} bytes"


def rounded_bytes(nbytes: int) -> str:
    """A size to three digits, such as `96 bytes` or `1.5 MiB`."""
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= scale:
            number = nbytes / scale
            return f"{number:.3g} {unit}" if number < 999.5 else f"{number:,.0f} {unit}"
    return in_bytes(nbytes)
