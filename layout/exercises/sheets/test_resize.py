"""The tests of resize.py. Each lists its cases, and the model gives the right answers."""

from itertools import product
from pathlib import Path
from random import Random

from layout.exercises import grade

WORK = Path(__file__).with_name("resize.py")

INLINE = range(6)
ON_HEAP = [6, 7, 8, 11, 12, 13, *Random(0).sample(range(14, 70), 3)]


def test_inline_to_heap() -> None:
    grade(WORK, "inline_to_heap", product(INLINE, ON_HEAP))


def test_grow_on_heap() -> None:
    grade(WORK, "grow_on_heap", [(old, new) for old in ON_HEAP for new in ON_HEAP if old < new])


def test_shrink_on_heap() -> None:
    grade(WORK, "shrink_on_heap", [(old, new) for old in ON_HEAP for new in ON_HEAP if new < old])


def test_heap_to_inline() -> None:
    grade(WORK, "heap_to_inline", product(ON_HEAP, INLINE))
