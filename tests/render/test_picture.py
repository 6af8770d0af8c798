"""The page's first level: grids of values over the storage that they share."""

import numpy as np
import pytest

import layout

pytestmark = pytest.mark.oracle

PHONE, PROJECTOR = {"width": 390, "height": 844}, {"width": 1280, "height": 720}
CHARSET = "<meta charset=utf-8>"


@pytest.fixture
def show(visit, cli, tmp_path):
    def page_of(*argv, **options):
        assert cli("show", *argv, "--html", tmp_path / "show.html")[:2] == (0, "")
        return visit((tmp_path / "show.html").read_text(encoding="utf-8"), **options)

    return page_of


def at_end(visit, replay, **options):
    assert not replay.error
    return visit(replay.to_html(), f"#step={len(replay.steps)}", **options)


def places(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(cell => cell.dataset.place)")


def step_of(page):
    return int(page.get_attribute(".player", "data-step"))


def test_the_grid_agrees_with_numpy(visit, traced):
    replay = traced(
        "import numpy",
        "base = sim.tensor(numpy.arange(-20, 28).reshape(2, 2, 3, 4), 'float16')",
        "view = base[1:, :, ::2].permute(3, 1, 0, 2)",
    )
    page = at_end(visit, replay)
    expected = np.arange(-20, 28).reshape(2, 2, 3, 4)[1:, :, ::2].transpose(3, 1, 0, 2)
    cells = page.locator(".subject .cell")
    shown = dict(cells.evaluate_all("all => all.map(c => [c.dataset.index, +c.textContent])"))
    assert shown == {",".join(map(str, i)): value for i, value in np.ndenumerate(expected)}
    assert places(page, ".stored.reached") == [str(n + 20) for n in sorted(expected.flat)]
    page.hover(".subject [data-index='3,1,0,1']")
    arithmetic = "24 + 3*1 + 1*12 + 0*24 + 1*8 = 47".replace("*", "\N{MULTIPLICATION SIGN}")
    assert arithmetic in page.inner_text(".readout")
    assert page.locator(".pointed").all_text_contents() == ["27", "27", "2747"]


@pytest.mark.parametrize("viewport", [PHONE, PROJECTOR])
def test_an_elements_place_lights_up_in_view_and_names_it(show, in_view, viewport):
    page = show("2,3,4,5", "--memory-format", "channels_last", viewport=viewport, has_touch=True)
    for index, place in (("1,2,3,4", 119), ("0,0,0,0", 0), ("1,0,0,1", 63)):
        page.locator(f"[data-index='{index}']").tap()
        assert places(page, ".stored.pointed") == [str(place)]
        assert in_view(page.locator(".stored.pointed"))
        assert in_view(page.locator(".element.pointed"))
        assert in_view(page.locator(".answer"))
        assert f"holds tensor[{index.replace(',', ', ')}]" in page.inner_text(".readout")
    page.locator(".stored[data-place='64']").tap()
    assert page.inner_text(".readout").startswith("storage[64] holds tensor[1, 1, 0, 1].")


@pytest.mark.parametrize(
    ("sizes", "strides"),
    [((4, 16), (16, 1)), ((3, 4), (11, 2)), ((3, 5, 2), (7, 0, 3)), ((40, 40), (3, 3))],
)
def test_a_place_is_used_if_any_element_reaches_it_drawn_or_not(show, sizes, strides):
    page = show(str(sizes), "--strides", str(strides))
    reached = sorted({int(np.dot(index, strides)) for index in np.ndindex(sizes)})
    assert places(page, ".stored:not(.unused)") == list(map(str, reached))
    assert page.locator(".stored").count() == reached[-1] + 1
    assert ("Only the corner" in page.inner_text(".tensor")) == (np.prod(sizes) > 256)


@pytest.mark.parametrize(
    ("shape", "last_place"),
    [("()", 0), ("2,0", None), ("1,1,1,1,1,1,1,2,2", 3), (f"2,{2**59 + 1}", 2**59 + 8)],
)
def test_show_draws_any_shape(show, shape, last_place):
    page = show(shape)
    for kind in (".element", ".stored"):
        assert places(page, kind)[-1:] == ([] if last_place is None else [str(last_place)])


def test_a_simulated_tensor_in_a_notebook_has_its_values(visit, sim):
    tensors = {
        "123456.78 99999.5 ≈0.33": sim.tensor([123456.78, 99999.5, 1 / 3]),
        "205 205": sim.tensor([205, 205], "uint8"),
        "9007199254740993": sim.tensor([2**53 + 1]),
        "? ?": sim.empty((2,)),
        "@0 @1": sim.empty((2,), device="meta"),
    }
    page = visit(CHARSET + "".join(tensor._repr_html_() for tensor in tensors.values()))
    grids = page.locator(".slices").all_inner_texts()
    assert [" ".join(grid.split()) for grid in grids] == list(tensors)
    page.hover(".element:has-text('≈')")
    assert page.inner_text(".answer").startswith("tensor[2] = 0.33333334 ")


def test_a_write_is_marked_in_every_tensor_that_sees_it(visit, traced):
    replay = traced(
        "x = sim.tensor([[1, 2], [3, 4]])",
        "y = x.transpose(0, 1)",
        "z = y.contiguous()",
        "x.numpy()[0, 1] = 9",
    )
    page = at_end(visit, replay)
    assert [card.locator(".names").all_inner_texts() for card in page.locator(".card").all()] == [
        ["x", "y"],
        ["z"],
    ]
    assert places(page, ".card .changed") == ["1", "1", "1"]
    page.hover(".stored.changed")
    assert page.inner_text(".answer") == "storage[1] = 9 holds x[0, 1], y[1, 0]. It was 2."


def test_a_storage_outlives_a_name_and_is_then_freed(visit, traced):
    page = at_end(visit, traced("x = sim.tensor([1, 2, 3])", "y = x[1:]", "del x", "del y"))
    assert page.locator(".card.freed .tensor.freed .names").all_inner_texts() == ["y"]
    page.keyboard.press("ArrowLeft")
    assert page.locator(".card.freed").count() == 0
    assert page.locator(".tensor.freed .names").all_inner_texts() == ["x"]
    assert places(page, ".stored.unused") == ["0"]


def test_the_picture_goes_by_statements_and_the_bytes_by_steps(visit, traced):
    replay = traced("x = sim.tensor([1, 2, 3])", "y = x[1:]", "x.raw.numel_ = 7")
    first, second, third = (run for run in replay.statements if replay.steps[run[0]].line > 1)
    page = visit(replay.to_html())
    assert (step_of(page), page.get_attribute(".player", "data-level")) == (first.stop, "picture")
    page.keyboard.press("ArrowRight")
    assert step_of(page) == second.stop
    page.click(".deeper")
    page.keyboard.press("ArrowRight")
    assert page.url.endswith(f"#step={second.start + 2}&level=bytes")
    page.reload()
    assert page.locator(".block").count() > 0
    page.get_by_role("button", name="Picture").click()
    assert page.locator(".block").count() == 0
    page.click("[data-line='4']")  # No grid shows a write to a field, so the bytes come first.
    assert (step_of(page), page.get_attribute(".player", "data-level")) == (third.stop, "bytes")


def test_the_cells_never_trap_the_keys(visit):
    page = visit(layout.lesson("strides", "2.13").to_html(), "#step=2")
    page.click(".element")
    page.keyboard.press("ArrowRight")
    assert step_of(page) == 3
    page.keyboard.press("Tab")
    for key in ("ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    assert (step_of(page), page.inner_text(".answer b")) == (3, "t[1, 1] = 14")
    assert "Esc" in page.inner_text(".hint")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    assert (step_of(page), page.inner_text(".hint")) == (4, "")


def test_the_subject_is_in_view_among_many_tensors(visit, traced, in_view):
    lines = [f"t{n} = sim.tensor([[{n}] * 6] * 4)  # one step" for n in range(30)]
    page = at_end(visit, traced(*lines, "v = t3[1]"), viewport=PHONE)
    assert page.inner_text(".subject .names") == "v"
    assert in_view(page.locator(".subject .slices"))
    assert page.locator(".card").count() == 8
    page.click(".more")
    assert page.locator(".card").count() == 30


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_a_torch_script_is_drawn_through_every_dtype_that_reads_it(visit, traced, torch):
    replay = traced(
        "import torch",
        "sparse = torch.eye(2).to_sparse()",
        "packed = torch.quantize_per_tensor(torch.ones(6), 0.1, 0, torch.quint2x4)",
        "c = torch.tensor([1 + 2j, 3 - 4j])",
        "conjugate = c.conj()",
        "imaginary = c.imag",
        "imaginary[1] = 5",
    )
    page = at_end(visit, replay)
    grids = {
        tensor.locator(".names").inner_text(): tensor.locator(".cell").all_inner_texts()
        for tensor in page.locator(".tensor").all()
    }
    assert grids == {
        "sparse": [],
        "packed": [],
        "c": ["1+2j", "3+5j"],
        "conjugate": ["1-2j", "3-5j"],
        "imaginary": ["2", "5"],
    }
    page.hover(".stored.changed")
    assert page.inner_text(".answer") == (
        "storage[3] = 5 holds c[1], conjugate[1], imaginary[1]. It was -4."
    )


def colours(page, selector):
    read = "all => all.map(cell => getComputedStyle(cell).backgroundColor)"
    return page.locator(selector).evaluate_all(read)


@pytest.mark.usefixtures("torch")
def test_storages_over_one_memory_share_a_card_and_a_copy_has_other_colours(visit, traced):
    replay = traced(
        "import numpy, torch",
        "n = numpy.arange(4.0)",
        "a = torch.from_numpy(n)",
        "b = torch.as_tensor(n)",
        "c = torch.tensor(n)",
    )
    page = at_end(visit, replay)
    cards = [card.locator(".names").all_inner_texts() for card in page.locator(".card").all()]
    assert cards == [["a", "b"], ["c"]]
    a, b, c = (colours(page, f".tensor:has(.names:text-is('{name}')) .cell") for name in "abc")
    assert a == b
    assert len({*a, *c}) == 8
    page.hover(".stored[data-place='2']")
    assert "holds a[2], b[2]" in page.inner_text(".answer")


def test_a_clone_never_has_its_sources_colours(visit, traced):
    clones = [f"t{n} = t0.clone()" for n in range(1, 8)]
    page = at_end(visit, traced("t0 = sim.tensor([1, 2, 3])", *clones))
    source, *others = colours(page, ".element[data-index='0']")
    assert len(others) == 7
    assert source not in others


def test_colour_tells_the_channels_of_a_large_image_apart(show):
    page = show("8,3,32,32", "--memory-format", "channels_last")
    channels = [set(colours(page, f".element[data-index^='0,{c},']")) for c in range(3)]
    assert [len(each) for each in (*channels, set.union(*channels))] == [1, 1, 1, 3]
    assert colours(page, ".stored")[:6] == [each.pop() for each in channels] * 2


def test_a_wide_grid_turns_to_the_cell_that_changed(visit, traced, in_view):
    replay = traced("x = sim.arange(40).view(2, 20)", "x[1, 18] = -1")
    assert in_view(at_end(visit, replay, viewport=PHONE).locator(".element.changed"))


def test_the_picture_and_its_words_are_of_one_moment(visit):
    replay = layout.lesson("storage", "2.13")
    first = next(n for n, step in enumerate(replay.steps, 1) if step.op == "write")
    page = visit(replay.to_html(), f"#step={first}")
    page.get_by_role("button", name="Picture").click()
    assert "tail is freed" in page.inner_text(".account")
    assert page.locator(".tensor.freed .names").all_inner_texts() == ["tail"]
