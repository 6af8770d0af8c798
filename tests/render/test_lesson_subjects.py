"""A lesson's `about` comments put the block that its words are about on a phone's screen."""

import pytest

import layout
from layout.lessons import LESSONS, script_of
from layout.render.page.subjects import ABOUT, subjects


@pytest.mark.parametrize("name", LESSONS)
def test_all_that_a_comment_names_is_found(name):
    replay = layout.lesson(name, "2.13")
    lines = ["", "", *script_of(name).read_text(encoding="utf-8").splitlines()]
    for step, subject in zip(replay.steps, subjects(replay, replay.steps), strict=True):
        if step.op == "print" and (comment := ABOUT.fullmatch(lines[step.line])):
            assert len(subject.named) == len(comment[1].split(","))


@pytest.mark.oracle
@pytest.mark.parametrize(
    ("name", "words", "block", "row"),
    [
        ("storage", "its strong count: 2", "StorageImpl", "strong 2"),
        ("storage", "the count is 1", "StorageImpl", "strong 1"),
        ("symbolic", "A formula like that", "SymNodeImpl", "strong 2"),
        ("symbolic", "they spill", "SymInt[]", "[5]"),
    ],
)
def test_the_block_is_in_view(visit, in_view, name, words, block, row):
    replay = layout.lesson(name, "2.13")
    number = next(n for n, step in enumerate(replay.steps, 1) if words in step.text)
    page = visit(replay.to_html(), f"#step={number}", viewport={"width": 390, "height": 844})
    assert in_view(page.locator(f".block:has(b:has-text('{block}')) .highlight:has-text('{row}')"))
