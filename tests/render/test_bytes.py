"""The page's second level: rows are named and explained truly, and what matters is in view."""

import re

import pytest

import layout
from layout.render.field_docs import field_doc
from layout.render.page import page as page_of

pytestmark = pytest.mark.oracle

PHONE = {"width": 390, "height": 844}
ROWS = """all => all.map(row =>
  [row.querySelector('.name').textContent, row.querySelector('.value')?.textContent])"""


def number_of(replay, words):
    return next(number for number, step in enumerate(replay.steps, 1) if words in step.text)


def test_a_shapes_slots_are_named_for_what_they_hold_all_through_a_resize(visit, traced):
    replay = traced(
        "s = sim.sizes_and_strides()",
        *("s.set_sizes([1, 2, 3, 4])", "s.set_strides([11, 12, 13, 14])", "s.resize(6)"),
        *("s.set_sizes([1, 2, 3, 4, 5, 6])", "s.set_strides([11, 12, 13, 14, 15, 16])"),
        *("s.resize(8)", "s.resize(6)", "s.resize(2)"),
    )
    page, pointers = visit(replay.to_html(), viewport={"width": 1600, "height": 1600}), 0
    for number, step in enumerate(replay.steps, 1):
        if step.line not in (5, 8, 9, 10):
            continue
        page.get_by_role("slider").fill(str(number))
        for name, value in page.locator(".row.live").evaluate_all(ROWS):
            if slot := re.fullmatch(r"(size|stride)\[(\d)\]", name):
                assert value in ("0", str(int(slot[2]) + {"size": 1, "stride": 11}[slot[1]]))
            elif name == "outOfLineStorage_":
                assert value.startswith("→ #")
        if step.text.startswith("write outOfLineStorage_"):
            pointers += 1
            assert page.inner_text(".touched .name") == "outOfLineStorage_"
    assert pointers == 3


def test_a_comment_says_what_a_print_is_about(visit, traced, in_view):
    replay = traced(
        "t = sim.empty((2, 3))  # one step",
        "# about: storage_, StorageImpl.*refcount_, VersionCounter",
        "print('storage_ leads to a count, unlike numel_.', t.dim())",
    )
    page = visit(replay.to_html(), "#step=2", viewport=PHONE)
    named = page.locator(".named")
    read = (
        "all => all.map(n => [n.closest('.block').querySelector('b').innerText, n.dataset.field])"
    )
    assert [(kind.split()[1], field) for kind, field in named.evaluate_all(read)] == [
        ("TensorImpl", "storage_"),
        ("StorageImpl", "combined_refcount_"),
        ("VersionCounter", None),
    ]
    assert all(map(in_view, named.all()))
    assert page.locator(".said .field").all_inner_texts() == ["storage_"]
    assert "about:" not in page.inner_text(".script")


def test_a_false_flag_is_not_explained_as_if_true(visit, sim):
    page = visit(page_of(layout.inspect(sim.empty((2, 3)).t())), "#level=bytes")
    byte = sim.release.struct("TensorImpl")["is_contiguous_"].offset
    page.click(f"[data-key='1:{byte}']")
    page.hover(".flag[data-field='is_contiguous_']:has-text('false')")
    assert page.inner_text(".answer") == "is_contiguous_: whether it is row-major with no gaps."


@pytest.mark.parametrize(
    ("doc", "value", "worded"),
    [
        ("the setters may run", "false", "whether the setters may run"),
        ("strides ordered as NHWC", "true", "whether it has strides ordered as NHWC"),
        ("cached: it holds a pointer", "false", "caches whether it holds a pointer"),
        ("whether there is a device", "false", "whether there is a device"),
        ("the rank", "0", "the rank"),
    ],
)
def test_a_flags_explanation_is_a_question(doc, value, worded):
    assert field_doc(doc, value) == worded


def test_what_has_the_focus_or_was_just_opened_is_in_view(visit, in_view):
    page = visit(layout.lesson("history", "2.13").to_html(), "#step=2", viewport=PHONE)
    page.focus("[data-field='numel_']")
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        assert in_view(page.locator(":focus"))
    last = page.locator(".block").last
    if last.locator(".row").count():
        last.locator(".head").click()
    page.locator(".pane").evaluate("pane => pane.scrollTop = 0")
    last.locator(".head").evaluate("head => { head.scrollIntoView(false); head.click(); }")
    assert all(map(in_view, last.locator(".row").all()))
    assert last.locator(".row").count() > 2


def test_a_widget_keeps_only_its_own_keys_from_the_notebook(visit):
    listen = "<script>heard = []; addEventListener('keydown', (e) => heard.push(e.key))</script>"
    page = visit(f"<meta charset=utf-8>{layout.lesson('resize', '2.13')._repr_html_()}{listen}")
    page.get_by_role("button", name="next", exact=True).click()
    for key in ("ArrowRight", "Enter", "Control+s", "Shift+Enter"):
        page.keyboard.press(key)
    assert page.evaluate("heard") == ["Control", "s", "Shift", "Enter"]
    assert page.locator("[data-lm-suppress-shortcuts]").count() == 0  # JupyterLab obeys it.
