"""Running the checks together, and what `verify` says when one cannot run."""

import json
import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from layout.verify import CheckResult, Mismatch, run, toolchain, verify


@pytest.fixture
def folder(tmp_path):
    header = tmp_path / "torch/include/c10/core/TensorImpl.h"
    header.parent.mkdir(parents=True)
    header.touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.9.1'")
    return tmp_path / "torch"


def answer(monkeypatch, *results):
    for result in results:
        monkeypatch.setitem(run.CHECKS, result.name, lambda build, workdir, result=result: result)


@pytest.mark.parametrize(
    ("statuses", "expected", "verdict"),
    [
        (("agree", "agree", "agree"), 0, "agrees with the model of 2.9."),
        (("agree", "not run", "not run"), 0, "2 checks did not run"),
        (("agree", "mismatch", "failed"), 1, "differs from the model"),
        (("agree", "failed", "agree"), 2, "a probe failed"),
        (("not run", "not run", "not run"), 2, "no check ran"),
    ],
)
def test_exit_status(cli, folder, monkeypatch, statuses, expected, verdict):
    pairs = zip(run.CHECKS, statuses, strict=True)
    answer(monkeypatch, *(CheckResult(name, status, f"why {name}") for name, status in pairs))
    status, out, err = cli("verify", folder)
    assert (status, err) == (expected, "")
    assert verdict in out
    assert all(f"why {name}" in out for name in run.CHECKS)


def test_a_difference_in_behaviour_lists_its_steps_as_plain_text(cli, folder, monkeypatch):
    mismatch = Mismatch("SymInt", "data_", "1", "[red]\x1b[2J", ("a = SymInt(1)", "a = -a"))
    answer(monkeypatch, CheckResult("binary", "mismatch", "", (mismatch,)))
    out = cli("verify", folder, "--check", "binary")[1]
    assert "SymInt::data_: model 1, real [red]\\x1b[2J\n     1. a = SymInt(1)\n     2." in out
    body = json.loads(cli("verify", folder, "--check", "binary", "--json")[1])
    assert body["checks"][0]["mismatches"][0]["steps"] == ["a = SymInt(1)", "a = -a"]


def test_checks_run_at_once_and_leave_nothing_behind(folder, monkeypatch):
    barrier, workdirs, messages = threading.Barrier(len(run.CHECKS), timeout=20), [], []

    def check(build, workdir):
        workdirs.append(workdir)
        barrier.wait()
        return CheckResult(workdir.name, "agree", "")

    monkeypatch.setattr(run, "CHECKS", dict.fromkeys(run.CHECKS, check))
    report = verify(folder, progress=messages.append)
    assert [each.name for each in report.checks] == ["compiler", "binary", "live"]
    assert "checking: compiler, binary, live" in messages
    assert not any(workdir.parent.exists() for workdir in workdirs)


@pytest.mark.needs("linux")
def test_without_a_compiler_it_says_how_to_get_one(folder, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(folder))
    report = verify(folder, checks=["compiler"])
    assert (report.exit_status, report.checks[0].status) == (2, "not run")
    assert "apt install g++" in report.checks[0].summary
    monkeypatch.setenv("CXX", "g++-99 -O1")
    assert "$CXX names 'g++-99'" in verify(folder, checks=["compiler"]).checks[0].summary


@pytest.mark.needs("linux")
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("kill -TERM $$", "crashed on probe.cpp: Terminated"),
        ("sleep 60", "did not finish in 1 seconds"),
        ("exit 3", "exit status 3"),
        ("exit 0", "cannot read what"),
    ],
)
def test_a_broken_compiler_is_reported(folder, monkeypatch, script, cause):
    compiler = folder / "my c++"
    compiler.write_text(f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setattr(toolchain, "TIMEOUT", 1 if "sleep" in script else 60)
    (check,) = verify(folder, checks=["compiler"]).checks
    assert check.status == "failed"
    assert cause in check.summary


def test_the_help_warns_that_the_library_is_run(cli, capsys):
    with pytest.raises(SystemExit):
        cli("verify", "--help")
    assert "runs the library" in capsys.readouterr().out.lower()


DEADLINE = 20

IN_A_FINALIZER = """
import signal, sys
from layout.verify import verify

class Garbage:
    def __del__(self):
        sys.stdin.readline()
        signal.raise_signal(signal.SIGINT)

verify(sys.argv[1], checks=["compiler"], progress=lambda text: "checking" in text and Garbage())
"""


@pytest.mark.needs("linux")
@pytest.mark.parametrize("in_a_finalizer", [False, True])
def test_one_ctrl_c_ends_the_compiler_and_its_children(folder, in_a_finalizer):
    compiler, alive = folder / "c++", folder / "alive"
    os.mkfifo(alive)
    compiler.write_text(f"#!/bin/sh\n(echo $$; exec sleep {10 * DEADLINE}) > {alive}\nexit\n")
    compiler.chmod(0o755)
    command = ["-m", "layout", "verify", "--check", "compiler"]
    with (
        subprocess.Popen(
            [sys.executable, *(["-c", IN_A_FINALIZER] if in_a_finalizer else command), folder],
            stdin=subprocess.PIPE,
            env=os.environ | {"CXX": str(compiler)},
            # A shell starts its background jobs with the signal ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as verifying,
        alive.open() as pipe,
    ):
        group = int(pipe.readline())
        if in_a_finalizer:
            verifying.stdin.close()
        else:
            verifying.send_signal(signal.SIGINT)
        if not select.select([pipe], [], [], DEADLINE)[0]:  # A closed pipe counts as readable.
            os.killpg(group, signal.SIGKILL)
            verifying.kill()
            pytest.fail("the compiler's child outlived Ctrl-C")
        assert verifying.wait(DEADLINE) in (130, -signal.SIGINT)
