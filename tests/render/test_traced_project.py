"""The page of a real run: attention layers in their own file, and a backward pass that fails."""

import pytest

import layout

pytestmark = pytest.mark.oracle

MODEL = """\
def attend(x, heads):
    k = x.view(x.size(0), x.size(1), heads, x.size(2) // heads).transpose(1, 2)
    weights = (k @ k.transpose(-2, -1)).softmax(-1)
    return (weights @ k).transpose(1, 2).contiguous().view(x.shape)

def spoil(y):
    y += 1
"""
TRAIN = """\
import torch
from model import attend, spoil
x = first = torch.ones(2, 4, 6, requires_grad=True)
for layer in range(5):
    x = attend(x, 2)
x.sum().backward()
y = first.exp()
spoil(y)
y.sum().backward()
"""
MARKS = "all => all.map(mark => [+mark.closest('.line').dataset.line, mark.textContent])"


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("project")
    (folder / "model.py").write_text(MODEL)
    (folder / "train.py").write_text(TRAIN)
    return layout.replay(folder / "train.py").to_html()


def place_of(page):
    file = page.locator(".file option:checked").inner_text()
    return file, int(page.get_attribute(".line[aria-current]", "data-line"))


def test_the_lines_that_copy_are_marked_and_the_table_leads_to_them(visit, html):
    page = visit(html)
    page.get_by_role("button", name="Copies").click()
    page.locator("tr:has-text('contiguous, layout') .link").click()
    assert place_of(page) == ("model.py", 4)
    marks = page.locator(".deed").evaluate_all(MARKS)
    assert all(each in marks for each in ([2, "view"], [3, "copy"], [4, "copy"], [7, "write"]))
    assert [4, "copy in backward"] in marks
    assert [2, "copy"] not in marks


def test_next_walks_one_layer_and_passes_most_of_the_others(visit, html):
    page, places = visit(html), []
    while page.get_attribute("[aria-label=next]", "aria-disabled") == "false":
        page.keyboard.press("ArrowRight")
        places.append(place_of(page))
    start = places.index(("model.py", 2))
    assert places[start : start + 4] == [*(("model.py", n) for n in (2, 3, 4)), ("train.py", 5)]
    assert places.count(("model.py", 3)) <= 2


def test_the_failure_leads_to_the_write_in_the_other_file(visit, html, in_view):
    page = visit(html, "#step=999", viewport={"width": 390, "height": 844})
    assert place_of(page) == ("train.py", 9)
    assert in_view(page.locator(".subject .names"))
    page.get_by_role("button", name="The write: line 7 of model.py").click()
    assert place_of(page) == ("model.py", 7)


def test_long_lines_get_room_and_next_stays_put(visit, html):
    page = visit(html, viewport={"width": 1280, "height": 720})
    script, forward = page.locator(".script"), page.locator("[aria-label=next]")
    width, box = script.bounding_box()["width"], forward.bounding_box()
    page.get_by_role("button", name="Bytes", exact=True).click()
    assert script.bounding_box()["width"] < 0.7 * width
    assert forward.bounding_box() == pytest.approx(box, abs=1)
