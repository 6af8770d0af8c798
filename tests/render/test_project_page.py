"""The page of a project: several files, lines that copy, repeats, and errors with a cause."""

from dataclasses import replace

import pytest

from layout.timeline.copies import Copy, Place

pytestmark = pytest.mark.oracle

PHONE, PROJECTOR = {"width": 390, "height": 844}, {"width": 1280, "height": 720}
MODEL = "/project/model.py"
DEEDS = {4: ("view",), 5: ("copy",), 6: ("write",)}
REASON = "contiguous copied <b>k</b>, since line 4 transposed it"


@pytest.fixture
def project(traced):
    """A loop of five rounds, whose body is said to be in another file. A statement is one step."""
    replay = traced(
        "x = sim.tensor([[1, 2, 3], [4, 5, 6]])  # one step",
        "for i in range(5):",
        "    k = x.t()  # one step",
        "    y = k.contiguous()  # one step",
        "    y[0, 0] = 7  # one step",
        "z = y[0]  # one step",
    )
    ((script, lines),) = replay.sources.items()
    steps = [
        replace(step, file=MODEL if step.line in DEEDS else script, did=DEEDS.get(step.line, ()))
        for step in replay.steps
    ]
    steps[-1] = replace(steps[-1], culprit=Place(MODEL, 6))
    model = {number: lines.get(number, "pass") for number in range(1, 200)}
    return replace(
        replay,
        steps=tuple(steps),
        sources={script: lines, MODEL: model},
        copies=[
            Copy(MODEL, 5, "contiguous", 5, 3 << 20, "layout", REASON),
            Copy(MODEL, 150, "to", 1, 96, "conversion", "past the last step"),
            Copy("", 0, "clone", 1, 8, "explicit", "on a library's own thread"),
        ],
        notes=("A debugger had the line events.",),
    )


def place_of(page):
    file = page.locator(".file option:checked").inner_text()
    return file, int(page.get_attribute(".line[aria-current]", "data-line"))


def step_of(page):
    return int(page.get_attribute(".player", "data-step"))


def marks(page):
    read = "all => all.map(mark => [+mark.closest('.line').dataset.line, mark.textContent])"
    return page.locator(".deed").evaluate_all(read)


@pytest.mark.parametrize("viewport", [PHONE, PROJECTOR])
def test_each_step_is_in_its_own_file_whose_lines_are_marked(visit, project, in_view, viewport):
    page = visit(project.to_html(), viewport=viewport)
    assert (place_of(page), marks(page)) == (("script.py", 2), [])
    page.keyboard.press("ArrowRight")
    assert place_of(page) == ("model.py", 4)
    assert in_view(page.locator("[aria-current] .deed"))
    assert marks(page) == [[4, "view"], [5, "copy"], [6, "write"], [150, "copy"]]
    page.select_option(".file", label="script.py")
    page.click("[data-line='7']")
    assert (place_of(page), step_of(page)) == (("script.py", 7), len(project.steps))
    assert page.locator("html").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_the_copies_are_one_click_away_and_lead_to_their_lines(visit, project, in_view):
    page = visit(project.to_html())
    assert not page.get_by_text(project.notes[0]).is_visible()
    page.get_by_role("button", name="Copies").click()
    page.reload()
    first = " ".join(page.inner_text(".copies tbody tr").split())
    assert first.startswith("3 MiB 5 times line 5 of model.py contiguous, layout y = k.contiguous")
    assert first.endswith(REASON)
    assert in_view(page.get_by_text(project.notes[0]))
    assert "outside your files clone" in page.inner_text(".copies")
    page.get_by_role("button", name="line 150 of").click()
    assert in_view(page.locator(".sought[data-line='150']"))
    page.get_by_role("button", name="line 5 of").click()
    assert (place_of(page), page.inner_text(".subject .names")) == (("model.py", 5), "y")


def test_next_passes_a_repeat_in_one_move_unless_it_is_opened(visit, project):
    page, seen = visit(project.to_html()), []
    while not seen or seen[-1] < len(project.steps):
        page.keyboard.press("ArrowRight")
        seen.append(step_of(page))
    *_, before, folded, _ = seen
    assert (seen[: before - 1], folded) == (list(range(2, before + 1)), len(project.steps) - 1)
    assert folded - before >= 9
    page.keyboard.press("Shift+ArrowLeft")
    assert page.inner_text(".repeat").startswith(f"{folded - before} more statements")
    page.keyboard.press("Shift+ArrowLeft")
    assert step_of(page) == before
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="Go through them").click()
    page.keyboard.press("ArrowRight")
    assert step_of(page) == before + 2
    page.get_by_role("button", name="Skip to the last").click()
    assert step_of(page) == folded


def test_the_culprit_is_one_click_away_at_its_latest_run(visit, project):
    page = visit(project.to_html(), "#step=999")
    page.get_by_role("button", name="The write: line 6 of model.py").click()
    assert (place_of(page), step_of(page)) == (("model.py", 6), len(project.steps) - 1)


def test_a_method_has_its_upstream_file_beside_it(visit, traced):
    replay = traced("n = sim.sym_int(5)")
    object.__setattr__(replay.steps[0], "upstream", "c10/core/SymInt.h")
    where = visit(replay.to_html()).inner_text(".where")
    assert where == f"{replay.steps[0].method} c10/core/SymInt.h"


@pytest.mark.usefixtures("torch")
def test_the_end_of_a_failed_script_explains_that_error_and_no_other(visit, traced, in_view):
    start = ("import torch", "y = torch.ones(2, 3).t()")
    page = visit(traced(*start, "y.view(6)").to_html(), viewport=PROJECTOR)
    page.keyboard.press("End")
    assert "dimensions 0 and 1 cannot merge" in page.inner_text(".why")
    assert in_view(page.locator(".why"))
    page.click(".ending summary")
    assert "y.view(6)" in page.inner_text(".ending")
    caught = traced(*start, "try: y.view(6)", "except RuntimeError: pass", "1 / 0")
    assert "cannot merge" not in visit(caught.to_html(), "#step=999").inner_text(".story")
