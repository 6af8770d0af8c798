"""Reading keys from a real terminal, and knowing when there is none."""

import os
import subprocess
import sys

import pytest

from layout.cli import keyboard

ASK = "from layout.cli.keyboard import is_interactive; exit(is_interactive() + 10)"


def test_the_null_device_is_no_terminal():
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    assert subprocess.run([sys.executable, "-c", ASK], **streams).returncode == 10


def test_closed_input_is_no_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert not keyboard.is_interactive()


@pytest.mark.needs("posix")
def test_keys_need_no_enter_and_the_terminal_is_put_back(monkeypatch):
    import termios

    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as typist, open(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        monkeypatch.setattr(sys, "stdout", terminal)
        before = termios.tcgetattr(theirs)
        assert keyboard.is_interactive()
        with keyboard.keyboard() as keys:
            typist.write(b"n\x1b[Dq")
            assert [next(keys) for _ in range(3)] == ["n", "\x1b[D", "q"]
        assert termios.tcgetattr(theirs) == before
