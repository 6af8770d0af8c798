"""The tests of strides.py. Each lists its cases, and the model gives the right answers."""

from itertools import product
from pathlib import Path
from random import Random

from layout.exercises import grade

WORK = Path(__file__).with_name("strides.py")


def test_strides_of_ordinary_sizes() -> None:
    grade(WORK, "contiguous_strides", [((2,),), ((2, 3),), ((3, 2),), ((2, 3, 4),), ((2**40, 3),)])


def test_strides_of_no_dimensions() -> None:
    grade(WORK, "contiguous_strides", [((),)])


def test_strides_with_sizes_of_one_and_zero() -> None:
    shapes = (sizes for rank in (1, 2, 3) for sizes in product((0, 1, 2), repeat=rank))
    grade(WORK, "contiguous_strides", [(sizes,) for sizes in shapes])


def test_strides_of_random_sizes() -> None:
    random = Random(0)
    shapes = (random.choices(range(10), k=random.randint(1, 8)) for _ in range(100))
    grade(WORK, "contiguous_strides", [(tuple(sizes),) for sizes in shapes])


def test_offsets() -> None:
    cases = [
        ((), (), 0),
        ((), (), 3),
        ((2,), (1,), 0),
        ((2,), (3,), 1),
        ((2,), (0,), 1),  # After expand, every index is the same element.
        ((1, 2), (3, 1), 0),
        ((1, 2), (1, 3), 0),  # After a transpose.
    ]
    grade(WORK, "element_offset", cases)


def test_random_offsets() -> None:
    random = Random(0)

    def numbers(count: int) -> tuple[int, ...]:
        return tuple(random.choices(range(20), k=count))

    ranks = random.choices(range(1, 7), k=100)
    grade(WORK, "element_offset", [(numbers(n), numbers(n), random.randrange(9)) for n in ranks])
