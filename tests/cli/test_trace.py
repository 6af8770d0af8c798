import json
import os
import re
import select
import subprocess
import sys

import pytest

import layout
from layout.cli.player import step_through

SOURCE = (
    "import layout\ns = layout.Simulator().sizes_and_strides()\ns.resize(7)\nprint('caf\xe9')\n"
)


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(SOURCE, encoding="utf-8")
    return path


def test_a_pipe_gets_the_whole_replay(cli, script):
    status, out, err = cli("trace", script, "--torch", "2.1")
    assert (status, err) == (0, "")
    assert out.startswith("mine.py, on torch 2.1: ")
    for text in ("line 3: s.resize(7)", "malloc 112 bytes", "size_: 1 => 7", "why: ", "caf\xe9"):
        assert text in out
    assert "0x" not in out
    assert "at 0x" in cli("trace", script, "--real-addresses")[1]


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.rstrip().encode(),
    ],
)
def test_scripts_as_editors_save_them(cli, script, data):
    clean = cli("trace", script)
    script.write_bytes(data)
    assert cli("trace", script) == clean


@pytest.mark.parametrize(
    ("ending", "error", "expected"),
    [("1 / 0", "ZeroDivisionError", 1), ("raise SystemExit(3)", "SystemExit: 3", 3)],
)
def test_an_error_follows_the_steps(cli, script, ending, error, expected):
    script.write_text(SOURCE + ending, encoding="utf-8")
    status, out, _ = cli("trace", script)
    assert status == expected
    assert out.index("malloc 112") < out.index(error)
    page = script.with_suffix(".html")
    status, out, _ = cli("trace", script, "--html", page)
    assert status == expected
    assert error in page.read_text(encoding="utf-8")


def test_json_and_the_limit(cli, script):
    status, out, _ = cli("trace", script, "--json", "--max-steps", 4, "--torch", "2.13")
    report = json.loads(out)
    assert (status, report["release"], report["cut"], len(report["steps"])) == (0, "2.13", True, 4)
    assert report["steps"][-1]["line"] == 3


def test_arguments_reach_the_script_and_its_text_cannot_drive_the_terminal(cli, script):
    script.write_text("import sys\nprint(*sys.argv[1:])")
    _, out, _ = cli("trace", script, "--", "--flag", "\x1b[2J[bold]")
    assert "--flag \\x1b[2J[bold]" in out
    assert "no bytes to show" in out


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"def (", [], "line 1"),
        (SOURCE.encode("utf-16"), [], "UTF-8"),
        (None, [], "No such file"),
        (b"", ["--max-steps", "0"], "at least one step"),
        (b"", ["--html", "other.py"], "looks like a script"),
    ],
)
def test_bad_input_gets_a_message_and_keeps_the_old_page(cli, tmp_path, data, options, message):
    script, page = tmp_path / "bad.py", tmp_path / "page.html"
    page.write_text("old")
    if data is not None:
        script.write_bytes(data)
    status, out, err = cli("trace", script, "--html", page, *options)
    assert (status, out, page.read_text()) == (2, "", "old")
    assert message in err


def test_the_page_never_replaces_the_script(cli, script):
    bare = script.rename(script.with_suffix(""))
    assert cli("trace", bare, "--html", bare)[0] == 2
    assert bare.read_text(encoding="utf-8") == SOURCE


def test_keys(script, capsys):
    replay = layout.replay(script)
    step_through(replay, ["\n", "b", "?", "\x1b[C", "m", "l", "q"])
    out = capsys.readouterr().out
    last_of = {step.line: number for number, step in enumerate(replay.steps, 1)}
    places = [int(number) for number in re.findall(r"\[(\d+)/\d+\]", out)]
    assert places == [1, 2, 1, 1, 2, 2, last_of[3]]
    assert "inlineStorage_[1] (dead) = 0" in out
    assert "caf" not in out
    step_through(replay, "a")
    assert "caf" in capsys.readouterr().out


def test_a_statement_about_tensors_opens_on_request(script, capsys):
    script.write_text("import layout\nsim = layout.Simulator()\nt = sim.empty(2)\nv = t.view(1, 2)")
    replay = layout.replay(script, "2.13")
    step_through(replay, "\n\n")
    brief = capsys.readouterr().out
    assert ("v is a view of t" in brief, "malloc 176 bytes" in brief) == (True, False)
    step_through(replay, "\nd")
    assert capsys.readouterr().out.count("malloc 176 bytes") == 1


@pytest.mark.needs("posix")
def test_a_terminal_waits_for_keys_and_is_restored(script):
    import pty
    import termios

    ours, theirs = pty.openpty()
    settings = termios.tcgetattr(theirs)
    command = [sys.executable, "-m", "layout", "trace", script]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs) as child:
        seen = b""
        for prompt, key in ((b"[1/", b"\x1b[C"), (b"[2/", b"q")):
            while prompt not in seen:
                assert select.select([ours], [], [], 60)[0], seen
                seen += os.read(ours, 4096)
            os.write(ours, key)
        assert child.wait(30) == 0
    assert b"malloc" not in seen
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)


def test_an_audited_simulator_is_traced_too(cli, script):
    script.write_text(
        "from layout.testing import audited_simulator\n"
        "with audited_simulator() as sim:\n"
        "    sim.sizes_and_strides().resize(7)\n"
    )
    assert "malloc 112 bytes" in cli("trace", script)[1]


def test_a_bare_except_does_not_keep_a_script_running(cli, script):
    script.write_text(
        "import layout\ns = layout.Simulator().sizes_and_strides()\n"
        "for i in range(10**6):\n    try: s.resize(i % 9)\n    except: assert i < 100\n"
    )
    status, out, _ = cli("trace", script, "--max-steps", "20", "--stop")
    assert (status, "cut at 20 steps" in out) == (0, True)


def test_a_syntax_error_is_shown_as_python_shows_it(cli, script):
    script.write_text("x = 1\ndef f(:\n")
    status, _, err = cli("trace", script)
    assert (status, "UTF-8" in err) == (2, False)
    assert "line 2\n    def f(:\n" in err


def test_text_that_the_terminal_cannot_encode_is_escaped(script):
    script.write_text("print('caf\N{LATIN SMALL LETTER E WITH ACUTE}')", encoding="utf-8")
    command = [sys.executable, "-m", "layout", "trace", script]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"caf\xe9" in printed


def test_without_torch_a_torch_script_is_told_what_can_be_run(cli, script):
    script.write_text("import sys\nsys.modules['torch'] = None\nimport torch")
    status, out, _ = cli("trace", script)
    assert (status, "`c10-layout lesson` needs none" in " ".join(out.split())) == (1, True)
