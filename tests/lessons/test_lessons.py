import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

import layout
from layout.lessons import LESSONS

lesson = cache(layout.lesson)


def actions(replay):
    return [step for step in replay.steps if step.op != "print"]


def narration(name, release):
    return " ".join(step.text for step in lesson(name, release).steps if step.op == "print")


PLATFORMS = ("linux-aarch64", "macos-arm64", "windows-x86_64")
ELSEWHERE = [f"{name}@{platform}" for platform in PLATFORMS for name in ("1.13", "2.16")]


@pytest.mark.parametrize("release", [*map(str, layout.releases()), *ELSEWHERE])
@pytest.mark.parametrize("name", LESSONS)
def test_every_lesson_plays_on_every_release(name, release):
    replay = lesson(name, release)
    assert (replay.error, replay.cut) == ("", False)
    assert str(replay.release) == release
    assert release in replay.heading
    assert replay.steps[-1].text.startswith("Answer: ")
    assert "Question: " in narration(name, release)
    assert replay.bytes_first or narration(name, release) == narration(name, "2.13")
    assert all(step.account or (step.why and step.method) for step in actions(replay))
    assert not any(
        "print(" in replay.sources[step.file][step.line] for step in actions(replay) if step.blocks
    )
    assert all(step.line in replay.sources[step.file] for step in replay.steps)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_repeatable_narrow_and_small(name):
    replay = lesson(name, "2.13")
    assert max(len(line) for line in str(replay).splitlines()) <= 80
    assert replay.to_html() == layout.lesson(name, "2.13").to_html()
    assert len(replay.to_html().encode()) < 300_000


@pytest.mark.parametrize(
    ("name", "release", "text"),
    [
        ("strides", "2.13", "the strides are (12, 1, 6, 3)"),
        ("resize", "2.13", "Answer: 112,"),
        ("symint", "1.13", "starts with the tag 10,"),
        ("symint", "2.0", "torch 2.0 has no promotion"),
        ("symint", "2.1", "promoted: -4611686018427387905"),
        ("storage", "2.0", "size_bytes_is_symbolic_ caches"),
        ("storage", "2.13", "Answer: it throws"),
        ("symbolic", "1.13", "allocate ExtraMeta, 144 bytes"),
        ("symbolic", "2.1", "torch 2.1 has no lazy facts"),
        ("symbolic", "2.13", "ExtraMeta and SymbolicShapeMeta, 392 bytes"),
        ("guards", "2.13", "x[2] assumed n > 2."),
        ("guards", "2.1", "guards that the views themselves do not need"),
        ("dispatch", "2.13", "torch 2.13 does not have it"),
        ("history", "2.13", "In 2.3 it drops from 192 to 184"),
        ("history", "2.1", "In 2.13 it drops from 184 to 176"),
    ],
)
def test_the_narration_follows_the_release(name, release, text):
    assert text in narration(name, release)


def test_resize_takes_all_four_slow_paths():
    branches = {step.branch for step in lesson("resize", "2.13").steps}
    assert branches >= {"inline to heap", "grow on heap", "shrink on heap", "heap to inline"}


@pytest.mark.parametrize("name", LESSONS)
def test_directions_are_offsets_since_the_page_draws_higher_ones_lower(name):
    words = " ".join(f"{step.text} {step.why}" for step in lesson(name, "2.13").steps)
    assert not re.search(r"\b(move[sd]?|shifts?|safely) (up|down)\b", words)


def test_lessons_read_the_same_without_docstrings():
    program = f"import layout\nfor name in {[*LESSONS]}: print(layout.lesson(name, '2.13'))"
    command = [sys.executable, "-X", "utf8", "-OO", "-c", program]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert printed == "".join(f"{lesson(name, '2.13')}\n" for name in LESSONS)


def test_a_printed_lesson_can_be_changed_and_traced(cli, tmp_path: Path):
    path = tmp_path / "mine.py"
    source = cli("lesson", "resize", "--source")[1]
    path.write_text(source)
    assert [replace(s, file="") for s in layout.replay(path, "2.13").steps] == [
        replace(s, file="") for s in lesson("resize", "2.13").steps
    ]
    path.write_text(source.replace("s.resize(7)", "s.resize(9)"))
    assert "Answer: 144," in cli("trace", path)[1]


def test_the_command_lists_plays_and_corrects(cli):
    assert [line.split()[0] for line in cli("lesson")[1].splitlines() if line[:1].isalpha()] == [
        *LESSONS
    ]
    assert [each["name"] for each in json.loads(cli("lesson", "--json")[1])["lessons"]] == [
        *LESSONS
    ]
    assert cli("lesson", "Resize", "--torch", "2.1")[1] == f"{lesson('resize', '2.1')}\n"
    for argv, message in ((["stride"], "did you mean strides"), (["--source"], "name a lesson")):
        status, _, err = cli("lesson", *argv)
        assert status == 2
        assert message in err
