"""The tests of view.py. Each lists its cases, and the model gives the right answers."""

import math
from itertools import product
from pathlib import Path
from random import Random

from layout.exercises import grade

WORK = Path(__file__).with_name("view.py")

Shape = tuple[int, ...]


def every_view(*shapes: Shape, strides: Shape = (0, 1, 2, 3, 4)) -> list[tuple[Shape, ...]]:
    """From each of these shapes to each, with every choice of the given strides."""
    pairs = product(shapes, repeat=2)
    return [(old, s, new) for old, new in pairs for s in product(strides, repeat=len(old))]


def test_splitting_and_merging() -> None:
    grade(WORK, "view_strides", every_view((4,), (2, 2)) + every_view((6,), (2, 3), (3, 2)))


def test_merging_only_some_dimensions() -> None:
    grade(WORK, "view_strides", every_view((2, 2, 2), (4, 2), (2, 4), strides=(1, 2, 4, 8)))


def test_sizes_of_one() -> None:
    one_element = every_view((), (1,), (1, 1), strides=(1, 5))
    four_elements = every_view((4,), (4, 1), (1, 4), (2, 1, 2), strides=(1, 2, 5))
    grade(WORK, "view_strides", one_element + four_elements)


def test_sizes_of_zero() -> None:
    grade(WORK, "view_strides", every_view((0,), (0, 2), (3, 0), (2, 2, 0), strides=(1, 5)))


def test_random_views() -> None:
    random, cases = Random(0), []

    def grouped(factors: list[int]) -> list[int]:
        cuts = sorted(random.choices(range(len(factors) + 1), k=random.randrange(5)))
        ends = zip([0, *cuts], [*cuts, len(factors)], strict=True)
        return [math.prod(factors[start:stop]) for start, stop in ends]

    for _ in range(200):
        factors = random.choices((2, 2, 3, 5), k=random.randint(2, 6))
        sizes = grouped(factors)
        gaps = random.choices((1, 1, 1, 2), k=len(sizes))
        strides = [math.prod(sizes[d + 1 :] + gaps[d:]) for d in range(len(sizes))]
        cases.append((tuple(sizes), tuple(strides), tuple(grouped(factors))))
    grade(WORK, "view_strides", cases)
