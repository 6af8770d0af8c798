"""Which of a project's code a replay follows, and how it shows several files and repeats."""

import gc
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import layout
from layout.tracing.recorder import Recorder
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded
from layout.tracing.variables import Scope, Search
from tests.tracing.runs import TRACE, both, project, run

FILES = {
    "main.py": """
        import layout, sys
        sys.path.append("venv/lib/site-packages")
        import installed
        from net import model
        x = layout.Simulator("2.13").empty(2, 3)
        y = model.Net().forward(x)
        z = installed.turn(x)
    """,
    "net/__init__.py": "",
    "net/model.py": """
        def helper(t):
            flat = t.view(-1)
            return flat[1:]
        class Net:
            def forward(self, t):
                u = t.unsqueeze(0)
                return helper(u)
    """,
    "venv/lib/site-packages/installed.py": """
        def turn(t):
            turned = t.t()
            return turned
    """,
}
FORWARD = ["model:6", "model:2", "model:3", "model:7"]


def places(report):
    """The lines whose statements made a view or a storage."""
    steps = (s for s in report["steps"] if {"view", "new"} & {t["effect"] for t in s["tensors"]})
    return [f"{Path(step['file']).stem}:{step['line']}" for step in steps]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["main:5", *FORWARD, "main:6", "main:7"]),
        (["--only", "helper"], ["model:2", "model:3"]),
        (["--only", "Net.forward"], FORWARD),
        (["--only", "net"], FORWARD),
        (["--only", os.path.join(".", "net", "model.py")], FORWARD),
        (["--only", "installed"], ["installed:2"]),
    ],
)
def test_the_users_files_are_followed_unless_only_says_otherwise(tmp_path, options, expected):
    done = run(project(tmp_path, FILES), *TRACE, "--json", *options, "main.py")
    report = json.loads(done.stdout)
    assert (places(report), report["notes"], done.returncode) == (expected, [], 0)


def test_a_name_that_never_ran_is_noted(tmp_path):
    done = run(project(tmp_path, FILES), *TRACE, "--only", "forwards", "main.py")
    assert "no function, file or package called forwards ran" in done.stdout


def test_the_terminal_shows_each_line_from_its_own_file(tmp_path):
    text = run(project(tmp_path, FILES), *TRACE, "main.py").stdout
    assert text.index("model.py, line 2: flat = t.view(-1)") < text.index("main.py, line 7: z =")


def test_a_module_runs_as_under_python_dash_m(tmp_path):
    source = "import sys\nfrom . import model\nprint(__name__, __spec__.name, sys.argv[1:])"
    files = FILES | {"net/__main__.py": source}
    plain, traced, _ = both(tmp_path, files, target=("-m", "net", "word"))
    assert (traced, plain.output) == (plain, "__main__ net.__main__ ['word']\n")


@pytest.fixture
def play(tmp_path):
    def run(body):
        source = f"import layout\nx = layout.Simulator().empty(2, 3)\n{body}"
        return recorded(project(tmp_path, source) / "main.py", "main.py", Options(layout.release()))

    return run


def test_repeats_fold_in_the_text_and_stay_in_the_steps(play):
    replay = play("for i in range(30):\n    y = x.t()\n    z = y[1:]\nw = x[0]")
    assert sum(step.account.startswith("y is a view") for step in replay.steps) == 30
    text = str(replay)
    assert text.count("y is a view") <= 3
    assert "more statements like those before, on lines 4 to 5" in text
    assert "w is a view" in text


def test_a_loop_without_tensors_is_soon_left_alone_but_a_late_change_is_told(play, monkeypatch):
    pauses, pause = [], Recorder.pause
    monkeypatch.setattr(Recorder, "pause", lambda *given: (pauses.append(1), pause(*given))[1])
    loop = "out = []\nfor i in range(5000):\n    out.append(i)\n    y = x.t() if i == 4000 else 0"
    replay = play(loop)
    assert len(pauses) < 200
    assert [s.line for s in replay.steps if "y is a view of x" in s.account] == [6]


def test_an_object_of_every_class_in_this_process_can_be_searched():
    nameless = eval("type('Nameless', (), {})()", {})
    examples = {type(each): each for each in (*gc.get_objects(), nameless)}
    variables = {f"v{i}": each for i, each in enumerate(examples.values())}
    held = SimpleNamespace(t=layout.Simulator().empty(1))
    modules = {str(vars(cls).get("__module__")) for cls in examples}
    search = Search([Scope(0, "", {"held": held} | variables)], modules)
    assert "held.t" in {name.path for name in search.handles}
    assert len(examples) > 200


@pytest.mark.parametrize(("body", "lines"), [("y = x.t()", [4]), ("i = x.t()", [4, 4])])
def test_a_loops_head_is_told_of_whenever_it_frees_a_tensor(play, body, lines):
    replay = play(f"i = x[0]\nfor i in range(2):\n    {body}")
    freed = (
        step
        for step in replay.steps
        if any(t.name == "i" and t.effect == "freed" for t in step.tensors)
    )
    assert [step.line for step in freed] == lines
