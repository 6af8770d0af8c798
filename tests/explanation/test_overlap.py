"""The solver's answers, against listing every element."""

import itertools
import random

import pytest

from layout.rules import overlap
from layout.rules.geometry import Geometry
from layout.rules.overlap import Placed

HARD = Geometry([2] * 30, [random.Random(d).randrange(2**50, 2**51) for d in range(30)], 0)
"""A subset-sum problem."""


def geometries(seed):
    rng = random.Random(seed)
    while True:
        sizes = [rng.choice((0, 1, 2, 2, 2, 3, 3, 4, 5, 7)) for _ in range(rng.randrange(5))]
        yield Geometry(sizes, [rng.randint(-4, 24) for _ in sizes], rng.randrange(100, 120))


def elements(view):
    indices = itertools.product(*map(range, view.sizes))
    return {i: view.offset + sum(map(int.__mul__, i, view.strides)) for i in indices}


def test_overlap_within_a_view():
    answers = []
    for view in itertools.islice(geometries(0), 1000):
        at, pair = elements(view), overlap.within(view)
        assert (pair is not None) == (len(set(at.values())) < len(at)), view
        if pair:
            assert pair[0] < pair[1]
            assert at[pair[0]] == at[pair[1]]
        answers.append(bool(pair))
    assert 150 < sum(answers) < 850


def test_bits_in_common_between_views_of_any_width_and_address():
    def bits(placed, element):
        start = placed.address + element * placed.width
        return set(range(start, start + placed.width, 4))

    rng, views, answers = random.Random(1), geometries(1), []
    for _ in range(600):
        widths = [rng.choice((4, 8, 16, 32, 32, 32, 128)) for _ in range(2)]
        both = [Placed(next(views), 2**45 - 110 * w + 8 * rng.randrange(9), w) for w in widths]
        at = [elements(each.view) for each in both]
        a, b = (
            set().union(*(bits(p, e) for e in of.values())) for p, of in zip(both, at, strict=True)
        )
        pair = overlap.between(*both)
        assert (pair is not None) == bool(a & b), both
        if pair:
            assert bits(both[0], at[0][pair[0]]) & bits(both[1], at[1][pair[1]])
        answers.append(bool(pair))
    assert 100 < sum(answers) < 500


def test_a_billion_elements():
    view = Geometry([1000] * 3, [1_000_003, 1_000_033, 999_983], 0)
    first, second = overlap.within(view)
    assert first != second
    assert overlap.element_at(view, first) == overlap.element_at(view, second)
    assert overlap.within(Geometry([40_000, 25_000], [25_001, 40_003], 0)) is None


def test_work_is_bounded_but_an_easy_overlap_is_still_found():
    with pytest.raises(overlap.TooHard):
        overlap.within(HARD)
    with pytest.raises(overlap.TooHard):
        overlap.within(Geometry([3, 3], [2**61 + 1, 2**61 + 4], 0))
    assert overlap.within(Geometry([*HARD.sizes, 2], [*HARD.strides, 0], 0))
