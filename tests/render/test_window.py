"""The part of a large tensor that is drawn follows a write."""

import numpy as np
import pytest

pytestmark = pytest.mark.oracle

PHONE = {"width": 390, "height": 844}
CELLS = """(all, mark) =>
    all.map(cell => [cell.dataset.index, +cell.textContent, cell.matches(mark)])"""
COMPARED = [((28, 28), (20, 20)), ((2, 3, 9, 40), (1, 2, 0, 39)), ((5000,), (4321,))]
TOO_LARGE_TO_COMPARE = [((600, 600), (300, 500)), ((2, 4, 512, 64), np.s_[:, 1:, 400, 7::2])]


def check_writes(visit, traced, in_view, maker, cases):
    lines = ["import torch" if maker == "torch" else "pass"]
    for shape, index in cases:
        turned = tuple(reversed(range(len(shape))))
        lines += [
            f"x = {maker}.arange({np.prod(shape)}).view{shape[::-1]}.permute{turned}",
            f"x[{index}] = -5",
        ]
    replay = traced(*lines)
    assert str(replay).count("[-5]") >= len(cases)
    page = visit(replay.to_html(), viewport=PHONE)
    for number, (shape, index) in enumerate(cases):
        expected = np.arange(np.prod(shape)).reshape(shape[::-1]).T.copy()
        expected[index] = -5
        mark = ".changed" if (shape, index) in COMPARED else ".written"
        page.locator(f"[data-line='{4 + 2 * number}']").dispatch_event("click")
        cells = page.locator(".subject .cell").evaluate_all(CELLS, mark)
        shown = {tuple(map(int, at.split(","))): (value, is_hit) for at, value, is_hit in cells}
        assert shown == {at: (expected[at], expected[at] == -5) for at in shown}
        assert in_view(page.locator(f".subject {mark}"))


@pytest.mark.usefixtures("torch")
def test_a_written_element_is_drawn_among_its_neighbours(visit, traced, in_view):
    check_writes(visit, traced, in_view, "torch", COMPARED + TOO_LARGE_TO_COMPARE)


def test_so_is_a_simulated_one(visit, traced, in_view):
    check_writes(visit, traced, in_view, "sim", COMPARED[:1])
