"""The part of a large tensor that is drawn follows a write."""

import numpy as np
import pytest

pytestmark = pytest.mark.oracle

CELLS = "all => all.map(cell => [cell.dataset.index, +cell.textContent, cell.matches('.changed')])"


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(
    ("maker", "shape", "index"),
    [
        ("torch", (28, 28), (20, 20)),
        ("torch", (2, 3, 9, 40), (1, 2, 0, 39)),
        ("torch", (5000,), (4321,)),
        ("sim", (28, 28), (27, 3)),
    ],
)
def test_the_changed_element_is_drawn_among_its_neighbours(
    visit, traced, in_view, maker, shape, index
):
    expected = np.arange(np.prod(shape)).reshape(shape[::-1]).T.copy()
    turned = tuple(reversed(range(len(shape))))
    replay = traced(
        "import torch",
        f"x = {maker}.arange({expected.size}).view{shape[::-1]}.permute{turned}",
        f"x[{index}] = -5",
    )
    expected[index] = -5
    page = visit(replay.to_html(), "#step=9999", viewport={"width": 390, "height": 844})
    cells = page.locator(".subject .cell").evaluate_all(CELLS)
    shown = {tuple(map(int, at.split(","))): (value, changed) for at, value, changed in cells}
    assert index in shown
    assert shown == {at: (expected[at], at == index) for at in shown}
    assert in_view(page.locator(".subject .changed"))
    assert "[-5]" in str(replay)
