"""Every script in examples/ runs, and prints what it is there to show."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_no_script_lacks_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= globals().keys()


@pytest.mark.oracle
def test_extension_author(torch, capsys):
    output = output_of("extension_author.py", capsys)
    assert f"there it reads {7 * 11 * 13}" in output
    assert "numel_ moves from byte 160 to 152" in output


@pytest.mark.oracle
def test_debugger(torch, capsys):
    lines = output_of("debugger.py", capsys).splitlines()
    broken = [line.split()[0] for line in lines[:5] if "outruns its storage" in line]
    assert broken == ["1.weight", "cached"]


def test_teacher(capsys):
    output = output_of("teacher.py", capsys)
    assert "rank 3 to 7: malloc 112, memcpy 24, memset 32, memcpy 24, memset 32\n" in output
    assert "sizes (2, 3, 4), strides (12, 4, 1)" in output


@pytest.mark.oracle
def test_test_author(tmp_path):
    command = [sys.executable, EXAMPLES / "test_author.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "5 passed" in done.stdout


@pytest.mark.oracle
def test_views(torch, cli):
    output = cli("trace", EXAMPLES / "views.py")[1]
    assert "y is a view of x: sizes (3, 2), strides (1, 3). Nothing was copied." in output
    assert "z is a copy of y, made by contiguous" in output
    assert "x changed in place, and y sees it. Their version is now 1." in output
