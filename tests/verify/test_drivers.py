"""Which driver runs a build's steps, and what the check says when none can."""

import sys
from pathlib import Path

import pytest

import layout
from layout.abi import platforms
from layout.verify import binary
from layout.verify.binary.model import Episode
from layout.verify.binary.steps import Step
from layout.verify.build import TorchBuild


@pytest.mark.parametrize(
    ("platform", "needed"),
    [
        ("linux-aarch64", "qemu-aarch64 (`apt install qemu-user`)"),
        ("windows-x86_64", "$C10_WINDOWS_PYTHON"),
        ("macos-arm64", "no driver for libc10.dylib"),
    ],
)
def test_another_platform_says_what_it_would_need(platform, needed, tmp_path, monkeypatch):
    monkeypatch.setattr(platforms, "host", lambda: "linux-x86_64")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("C10_WINDOWS_PYTHON", raising=False)
    release = layout.release(f"2.13@{platform}")
    build = TorchBuild(tmp_path, tmp_path, Path(release.runtime.library), "2.13.0", release)
    result = binary.check(build, tmp_path)
    assert result.status == "not run"
    assert needed in result.summary
    if "WINDOWS" in needed:
        monkeypatch.setenv("C10_WINDOWS_PYTHON", "wien python.exe")
        assert "names 'wien', which is not a program" in binary.check(build, tmp_path).summary


def test_every_step_can_be_read_back_from_its_text():
    release = layout.release("2.16")
    for episode in binary.episodes(release, 1400):
        for step in episode.steps:
            again = Step.parse(str(step))
            assert (str(again), again.words(release)) == (str(step), step.words(release))
    with pytest.raises(ValueError, match="no step such as"):
        Step.parse("t0.transpose(0, 1)")


def test_a_crash_costs_only_its_own_episode_where_many_share_a_process():
    crashes_at_7 = """
import json, sys
print("ready")
for steps in json.load(sys.stdin)["episodes"]:
    for _, python in steps:
        if "7" in python:
            sys.exit(3)
        print("result", python[-2], "\\nend")
"""
    release = layout.release("2.13@windows-x86_64")
    played = [
        Episode.of(release, [Step.parse(f"n0 = sim.sym_int({n})") for n in numbers])
        for numbers in ((1, 2), (3, 7, 4), (5,))
    ]
    observed = binary.observe([sys.executable, "-c", crashes_at_7], played)
    results = [[each.result[0] for each in episode] for episode in observed]
    assert results == [["1", "2"], ["3", "a crash: 3"], ["5"]]
