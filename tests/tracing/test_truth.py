"""No account is false and no change goes untold, on random scripts."""

from dataclasses import replace

import pytest

import layout
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded
from tests.tracing.truth import PlainRun, faults

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore")]


def traced(torch, seed, path):
    run = PlainRun(torch, seed, 60)
    path.write_text(run.source)
    return run, recorded(path, "script", Options(layout.release()))


@pytest.mark.parametrize("seed", range(12))
def test_a_plain_run_bears_out_every_account(torch, tmp_path, seed):
    run, replay = traced(torch, seed, tmp_path / "script.py")
    assert (replay.error, replay.notes) == ("", ())
    assert list(faults(run, replay)) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda step: replace(step, account=f"{step.account} Nothing was copied."),
        lambda step: replace(step, tensors=tuple(t for t in step.tensors if t.effect != "changed")),
        lambda step: replace(step, tensors=tuple(replace(t, effect="freed") for t in step.tensors)),
        lambda step: replace(step, redrawn=tuple(replace(t, version=0) for t in step.redrawn)),
    ],
)
def test_the_judge_sees_a_false_replay(torch, tmp_path, spoil):
    run, replay = traced(torch, 0, tmp_path / "script.py")
    assert list(faults(run, replace(replay, steps=tuple(map(spoil, replay.steps)))))
