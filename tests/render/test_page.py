import builtins

import pytest

import layout
from layout.memory.heap import CheckedHeap
from layout.render.page import page as page_of

pytestmark = pytest.mark.oracle

WALK = """() => {
  const player = document.querySelector(".player"), seen = [];
  player.querySelector(".pane").style.display = "none"; // Only the text matters, so lay none out.
  for (let at = 0; at < +player.dataset.step; player.querySelector("[aria-label=next]").click()) {
    at = +player.dataset.step;
    const closed = ":is(.head, .more, .unfold)[aria-expanded=false]";
    for (let shut; (shut = player.querySelector(closed)); ) shut.click();
    const blocks = [...player.querySelectorAll(".block:not(.freed)")].map((block) => [
      block.querySelector(".about").textContent.match(/0x\\w+/)[0],
      [...block.querySelectorAll(".byte")].map((byte) => byte.textContent).join(""),
    ]);
    const line = +player.querySelector("[aria-current]").dataset.line;
    seen.push([line, player.querySelector(".story").textContent, Object.fromEntries(blocks)]);
  }
  return seen;
}"""
FOCUSED = """[
  document.activeElement.matches(".open-bits"),
  document.activeElement.matches("[data-block='2'] *"),
  document.querySelector(".readout").textContent,
]"""


def step_of(page):
    return int(page.get_attribute(".player", "data-step"))


def number_of(replay, wanted):
    return next(number for number, step in enumerate(replay.steps, 1) if wanted(step))


@pytest.mark.parametrize("name", ["resize", "storage", "symbolic"])
def test_the_bytes_on_screen_are_the_simulators(name, visit, monkeypatch):
    heaps, dumps = [], []
    construct, say = CheckedHeap.__init__, print

    def dump_and_say(text):
        """Each time that the lesson speaks, read the real memory, with no help from the tracer."""
        live = (b for heap in heaps for b in heap.live.values() if b.segment != "static")
        dumps.append({hex(block.address): bytes(block.buffer()).hex() for block in live})
        say(text)

    # A replay follows its user's files, and would show the lesson's words as printed in this one.
    dump_and_say.__code__ = dump_and_say.__code__.replace(co_filename="<probe>")
    with monkeypatch.context() as patch:
        patch.setattr(CheckedHeap, "__init__", lambda h, *a: (heaps.append(h), construct(h, *a))[1])
        patch.setattr(builtins, "print", dump_and_say)
        replay = layout.lesson(name, "2.13", real_addresses=True)
    seen = visit(replay.to_html(), "#step=1&level=bytes").evaluate(WALK)
    for count, (step, (line, story, blocks)) in enumerate(zip(replay.steps, seen, strict=True), 1):
        expected = replay.blocks_at(count).values()
        assert blocks == {hex(block.address): block.data.hex() for block in expected}
        assert line == step.line
        assert step.text in story
        if step.op == "print":
            static = {hex(block.address) for block in expected if block.segment == "static"}
            assert {at: blocks[at] for at in blocks.keys() - static} == dumps.pop(0)
    assert dumps == []


def test_stepping_by_key_slider_and_link(visit):
    replay = layout.lesson("resize", "2.13")
    page = visit(replay.to_html(), "#step=9")
    assert step_of(page) == 9
    page.keyboard.press("ArrowRight")
    assert (step_of(page), page.url.partition("#")[2]) == (10, "step=10")
    page.keyboard.press("Shift+ArrowRight")
    assert replay.steps[step_of(page) - 1].line == replay.steps[9].line
    assert replay.steps[step_of(page)].line != replay.steps[9].line
    page.get_by_role("slider").fill("20")
    page.keyboard.press("ArrowLeft")
    assert step_of(page) == 19
    page.keyboard.press("End")
    page.keyboard.press("ArrowRight")
    assert step_of(page) == len(replay.steps)
    for fragment, step in (("#step=3", 3), ("#step=9999", len(replay.steps)), ("#nonsense", 1)):
        page.evaluate("fragment => location.hash = fragment", fragment)
        page.wait_for_selector(f".player[data-step='{step}']")


def test_a_copy_is_marked_and_states_differ_without_colour(visit):
    replay = layout.lesson("resize", "2.13")
    number = number_of(replay, lambda step: step.op == "memmove")
    page, step = visit(replay.to_html(), f"#step={number}"), replay.steps[number - 1]
    for mark, (block, offset, nbytes) in (("source", step.source), ("dest", step.dest)):
        marked = page.locator(f"[data-block='{block}'] .byte.{mark}")
        offsets = marked.evaluate_all("bytes => bytes.map(byte => +byte.dataset.offset)")
        assert offsets == list(range(offset, offset + nbytes))
    page.wait_for_selector(f".arrows [data-from='1'][data-to='{step.dest.block}']")
    page.click(".freed .head")
    look = """byte => {
      const style = getComputedStyle(byte);
      return style.backgroundImage.split("(")[0] + style.textDecorationLine;
    }"""
    states = ("live:not(.changed)", "changed", "unwritten", "dead", "gone")
    assert len({page.locator(f".byte.{state}").first.evaluate(look) for state in states}) == 5


def test_words_and_flags_open_into_bits_by_keyboard(visit, sim):
    t = sim.empty("n=2,3")
    page, snapshot = visit(page_of(layout.inspect(t))), layout.inspect(t)
    byte = sim.release.struct("TensorImpl")["sizes_strides_policy_"].offset
    page.focus(f"[data-key='1:{byte}']")
    page.keyboard.press("Enter")
    assert page.inner_text(".flag:has-text('sizes_strides_policy_')").split() == [
        "····10··",
        "sizes_strides_policy_",
        "2",
    ]
    page.keyboard.press("Enter")  # The focus has stayed on the button.
    assert page.locator(".flag").count() == 0
    page.click(".row:has-text('tag 101') .open-bits")
    storage = next(region for region in snapshot.regions if region.kind == "StorageImpl")
    word = storage.struct["size_bytes_"].read(storage.data) % 2**64
    assert page.inner_text(".word").replace(" ", "") == f"{word:064b}"


def test_every_field_is_explained_to_a_keyboard_and_a_finger(visit, sim, in_view):
    html = page_of(layout.inspect(sim.empty((2, 3))))
    page = visit(html, "#level=bytes", viewport={"width": 390, "height": 844}, has_touch=True)
    docs = {field.path: field.doc for field in sim.release.struct("TensorImpl") if not field.fields}
    page.locator("[data-field='numel_']").tap()
    assert page.inner_text(".answer").startswith(f"numel_: {docs['numel_']}")
    assert in_view(page.locator(".answer"))
    page.focus(".head")
    answers, is_past = set(), False
    while not is_past:
        page.keyboard.press("Tab")
        is_button, is_past, answer = page.evaluate(FOCUSED)
        if is_button:
            page.keyboard.press("Enter")
        answers.add(answer.strip())
    explained = {answer.partition(": ")[0]: answer for answer in answers}
    assert [path for path, doc in docs.items() if not explained[path].endswith(f" {doc}.")] == []


@pytest.mark.parametrize("size", [(390, 844), (800, 600), (1280, 720)])
def test_long_words_show_whole_and_from_their_top(visit, traced, in_view, size):
    replay = traced(
        "t = sim.empty((2,))  # one step",
        "print('word ' * 900)",
        "print('short')",
        *[""] * 40,
        "raise ValueError('why\\n' * 80)",
        "print('never')",
    )
    page = visit(replay.to_html(), "#step=2", viewport={"width": size[0], "height": size[1]})
    top = "node => node.getBoundingClientRect().top"
    for words in ("word", "short", "Traceback"):
        said = page.locator(".said")
        assert said.inner_text().startswith(words)
        assert 0 < said.evaluate(top) < size[1] / 2
        page.evaluate("scrollTo(0, 1e6)")
        assert said.evaluate("node => node.getBoundingClientRect().bottom") <= size[1]
        page.keyboard.press("ArrowRight")
    page.evaluate("scrollTo(0, 0)")
    assert "raise ValueError" in page.inner_text(".line.failed")
    assert in_view(page.locator(".line.failed"))


def test_users_text_stays_text(visit, tmp_path):
    text = "</script><img src=x onerror=alert(1)><!--<script>"
    script = tmp_path / '"><img src=x onerror=alert(1)>.py'
    script.write_text(
        f"import layout\nn = layout.Simulator().symbol({text!r})\nprint(n)\n{text!r}/0"
    )
    replay = layout.replay(script)
    page = visit(replay.to_html(), f"#step={len(replay.steps)}")
    for part in (".script", ".story", ".board"):
        assert text in page.text_content(part)
    assert script.name in page.title()
    assert script.name in page.inner_text("h1")
    page.keyboard.press("End")
    assert "TypeError" in page.inner_text(".story")
    assert page.locator("img").count() == 0


def test_a_phone_needs_no_sideways_scrolling_and_dark_is_dark(visit):
    html = layout.lesson("symbolic", "2.13").to_html()
    page = visit(html, "#step=17", viewport={"width": 360, "height": 740}, color_scheme="dark")
    for part in ("html", ".pane"):
        assert page.locator(part).evaluate("node => node.scrollWidth <= node.clientWidth")
    colour = page.locator(".c10").evaluate("node => getComputedStyle(node).backgroundColor")
    assert max(map(int, colour[4:-1].split(","))) < 64


def test_a_long_trace_draws_only_so_much_at_each_step(visit, tmp_path):
    script = tmp_path / "long.py"
    script.write_text(
        "import layout\nheap = layout.Simulator().heap\n"
        "for _ in range(200): last = heap.malloc(16)\n"
        "for i in range(9999): heap.memset(last, i, 16)"
    )
    page = visit(layout.replay(script, max_steps=2000).to_html(), "#step=2000")
    assert page.locator("[data-block='200'] .byte").all_inner_texts() == [f"{1799 % 256:02x}"] * 16
    assert page.locator(".board *").count() < 500
    page.keyboard.press("End")
    assert "2,000 steps" in page.inner_text(".story")


def test_widgets_share_a_document_and_need_no_scripts(visit, sim):
    resize = layout.lesson("resize", "2.13")._repr_html_()
    html = "<meta charset=utf-8>" + resize + resize + sim.empty((2, 3))._repr_html_()
    page = visit(html)
    first, second, _ = page.locator(".player").all()
    second.get_by_role("button", name="next", exact=True).click()
    page.keyboard.press("ArrowRight")
    assert [each.get_attribute("data-step") for each in (first, second)] == ["1", "3"]
    assert "#" not in page.url
    static = visit(html, java_script_enabled=False).inner_text("body")
    assert "malloc 96 bytes" in static
    assert "numel_ = 6" in static
