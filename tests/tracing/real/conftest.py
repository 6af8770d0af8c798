"""Fixtures that save a torch script and record it."""

import textwrap

import pytest

import layout
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded


@pytest.fixture
def save(tmp_path):
    """A script whose own lines start at line 2."""

    def run(body):
        path = tmp_path / "script.py"
        path.write_text(f"import torch\n{textwrap.dedent(body).strip()}\n", encoding="utf-8")
        return path

    return run


@pytest.fixture
def play(save):
    return lambda body, **options: recorded(
        save(body), "script.py", Options(layout.release(), **options)
    )
