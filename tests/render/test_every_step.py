"""Every step of every lesson shows what it is about, on a phone and on a projector."""

import json
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import layout
from layout.lessons import LESSONS

pytestmark = pytest.mark.oracle

PHONE, PROJECTOR = (390, 844), (1280, 720)
FIREFOX_SETTINGS = {
    "browser.dom.window.dump.enabled": True,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.aboutwelcome.enabled": False,
}


def highlights(replay, count):
    """Selectors for what the bytes must show: what changed, came or went, or else was named."""
    step, before = replay.steps[count - 1], replay.blocks_at(count - 1)
    for change in step.changes:
        yield f"[data-block='{change.block}'] [data-offset='{change.offset}']"
    for block in step.blocks:
        if block.freed or block.number not in before:
            yield f"[data-block='{block.number}'] .head"
    if step.op == "print":
        paths = {row.path for block in before.values() for row in block.rows}
        for word in re.findall(r"\w+_\b|BeginX|vptr", step.text):
            if named := [path for path in paths if word in path.split(".")]:
                yield ",".join(f"[data-field='{path}']" for path in named)
    elif not step.blocks and step.subject and step.subject[0] in before:
        yield f"[data-block='{step.subject[0]}'] :is(.head, .named)"


def tensor_discussed(replay, count):
    """The first live tensor that the statement's source names."""
    step, live = replay.steps[count - 1], replay.tensors_at(count).values()
    by_block = {tensor.block: tensor for tensor in live}
    tensor = next((by_block[number] for number in step.subject if number in by_block), None)
    is_over = count - 1 in (statement[-1] for statement in replay.statements)
    if tensor and tensor.values and is_over:
        return {"name": tensor.name, "values": tensor.values.tolist()}
    return None


@pytest.fixture(scope="module")
def harness():
    """A page that holds all the lessons, with what is expected of each step."""
    lessons = []
    for name in LESSONS:
        replay = layout.lesson(name, "2.13")
        ends = {statement.stop for statement in replay.statements}
        steps = [
            {"line": step.line, "text": step.text, "account": step.account}
            | {
                "isLast": count in ends,
                "highlights": list(highlights(replay, count)),
                "tensor": tensor_discussed(replay, count),
            }
            for count, step in enumerate(replay.steps, 1)
        ]
        assert any(step["highlights" if replay.bytes_first else "tensor"] for step in steps)
        levels = [None] if replay.bytes_first else [None, "bytes"]
        lessons.append({"name": name, "html": replay.to_html(), "steps": steps, "levels": levels})
    audit = Path(__file__).with_name("audit.js").read_text(encoding="utf-8")
    data = json.dumps(lessons).replace("<", r"\u003c")
    return f"<!doctype html><meta charset=utf-8><body><script>{audit}; LESSONS = {data}</script>"


@pytest.mark.parametrize("screen", [PHONE, PROJECTOR])
def test_in_chromium(visit, harness, screen):
    page = visit(harness, viewport={"width": 1280, "height": 900})
    assert page.evaluate("screen => auditAll(LESSONS, screen)", screen) == []


def test_in_firefox(harness, tmp_path):
    """Playwright drives only its own build of Firefox, so the page reports on standard output."""
    firefox = shutil.which("firefox-esr") or pytest.skip("firefox-esr is not on PATH")
    settings = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in FIREFOX_SETTINGS.items())
    (tmp_path / "user.js").write_text("".join(settings), encoding="utf-8")
    report = f"""<script>
      auditAll(LESSONS.map((each) => ({{ ...each, levels: [null] }})), {json.dumps(PROJECTOR)})
        .catch((error) => [`${{error}}`])
        .then((found) => dump(`found ${{JSON.stringify(found)}}\\n`));
    </script>"""
    page = tmp_path / "audit.html"
    page.write_text(harness + report, encoding="utf-8")
    command = [firefox, "--headless", "--no-remote", "--profile", tmp_path, page.as_uri()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        patience = threading.Timer(300, process.terminate)
        patience.start()
        found = next((line for line in process.stdout if line.startswith("found ")), "found null")
        patience.cancel()
        process.terminate()
    assert json.loads(found.removeprefix("found ")) == []
