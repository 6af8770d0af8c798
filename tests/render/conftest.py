import shutil
from pathlib import Path

import pytest

import layout

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. The test fails on any console message, dialog or further request."""
    trouble, pages = [], []

    def open_page(html, fragment="", **options):
        path = tmp_path / f"page{len(pages)}.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(**options)
        pages.append(page)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: trouble.append(str(event)))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or trouble.append(r.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def in_view():
    """Whether all of a locator's first node is on the screen, with nothing over it."""
    audit = Path(__file__).with_name("audit.js").read_text(encoding="utf-8")
    return lambda locator: locator.first.evaluate(f"node => {{ {audit}; return inView(node); }}")


@pytest.fixture
def traced(tmp_path):
    """The replay of some lines, with `sim` at hand from line 2 on."""

    def replay(*lines):
        script = tmp_path / "script.py"
        source = "\n".join(("import layout; sim = layout.Simulator()", *lines))
        script.write_text(source, encoding="utf-8")
        return layout.replay(script, "2.13")

    return replay
