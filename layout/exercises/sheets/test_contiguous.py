"""The tests of contiguous.py. Each lists its cases, and the model gives the right answers."""

import math
from itertools import product
from pathlib import Path
from random import Random

from layout.exercises import grade

WORK = Path(__file__).with_name("contiguous.py")

Case = tuple[tuple[int, ...], tuple[int, ...]]


def every_layout(*shapes: tuple[int, ...]) -> list[Case]:
    """Each shape, with every choice of small strides."""
    return [(s, strides) for s in shapes for strides in product((0, 1, 2, 3, 4), repeat=len(s))]


def test_ordinary_sizes() -> None:
    grade(WORK, "is_contiguous", every_layout((), (2,), (2, 3), (3, 2), (2, 2, 2)))


def test_sizes_of_one() -> None:
    grade(WORK, "is_contiguous", every_layout((1,), (1, 2), (2, 1), (1, 1), (2, 1, 2)))


def test_sizes_of_zero() -> None:
    grade(WORK, "is_contiguous", every_layout((0,), (0, 2), (2, 0), (0, 1), (2, 0, 2)))


def test_random_layouts() -> None:
    """Few random strides are contiguous, so these start out so, and then one may be changed."""
    random, cases = Random(0), []
    for _ in range(200):
        sizes = random.choices((0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5), k=random.randint(1, 7))
        strides = [math.prod(sizes[d + 1 :]) for d in range(len(sizes))]
        strides[random.randrange(len(sizes))] += random.choice((0, 1, 7))
        cases.append((tuple(sizes), tuple(strides)))
    grade(WORK, "is_contiguous", cases)
