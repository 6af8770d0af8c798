"""The tests of symint.py. Each lists its cases, and the model gives the right answers."""

from pathlib import Path
from random import Random

from layout.exercises import grade

WORK = Path(__file__).with_name("symint.py")

ADDRESSES = [0x10, 0x5555_5555_0000, 0x7FFF_FFFF_FFF0, 2**48, 2**56, 2**61 - 16]


def random_numbers(low: int, high: int) -> list[int]:
    random = Random(0)
    return [random.randrange(low, high) for _ in range(50)]


def test_is_pointer() -> None:
    """The first and the last word for each choice of the top three bits, and some between."""
    edges = [top * 2**61 + rest for top in range(8) for rest in (0, 2**61 - 1)]
    grade(WORK, "is_pointer", [(word,) for word in edges + random_numbers(0, 2**64)])


def test_pack() -> None:
    grade(WORK, "pack", [(address,) for address in ADDRESSES + random_numbers(16, 2**47)])


def test_unpack() -> None:
    """The model packs each address, and you unpack it."""
    grade(WORK, "unpack", [(address,) for address in ADDRESSES + random_numbers(16, 2**47)])


def test_integers_that_fit() -> None:
    edges = [0, 1, -1, 2**62, 2**63 - 1, -(2**62)]
    grade(WORK, "from_int", [(value,) for value in edges + random_numbers(-(2**62), 2**63)])


def test_promotion() -> None:
    edges = [-(2**62) - 1, -(2**63)]
    grade(WORK, "from_int", [(value,) for value in edges + random_numbers(-(2**63), -(2**62))])
