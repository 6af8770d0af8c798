"""What `lesson` and `trace` share: their options, and stepping through a replay by key."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from layout.cli import options
from layout.cli.pages import add_html, write_page
from layout.render import replay_text
from layout.render.json_report import json_report
from layout.render.lines import print_lines
from layout.timeline.steps import Replay

_HELP = "Enter: next  b: back  l: rest of line  m: memory  a: all  q: quit"
_KEYS = {
    **dict.fromkeys(("\n", "\r", " ", "n", "\x1b[C", "\x1bOC"), "next"),
    **dict.fromkeys(("b", "p", "\x7f", "\x1b[D", "\x1bOD"), "back"),
    **dict.fromkeys(("l", "\x1b[B", "\x1bOB"), "line"),
    **dict.fromkeys(("q", "\x04"), "quit"),
    "m": "memory",
    "a": "all",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_html(parser)
    parser.add_argument(
        "--real-addresses", action="store_true", help="show real addresses, which vary by run"
    )
    options.add_release(parser)
    options.add_json(parser)


def present(replay: Replay, args: Namespace, page: Path | None) -> int:
    """Show the replay as the options ask, and give the exit status."""
    if page:
        write_page(page, replay.to_html(), replay.release)
    if args.json:
        print(json_report(replay.release, replay.to_dict()))
    elif page:
        print_lines(replay_text.ending_lines(replay))
    elif sys.stdin.isatty() and sys.stdout.isatty():
        with _keyboard() as keys:
            step_through(replay, keys)
    else:
        print_lines(replay_text.replay_lines(replay))
    return 1 if replay.error else 0


def step_through(replay: Replay, keys: Iterable[str]) -> None:
    steps, keys = replay.steps, iter(keys)
    print_lines(replay_text.heading_lines(replay))
    shown, action = 0, "next"
    while shown < len(steps) and action != "quit":
        if action == "memory":
            print_lines(replay_text.memory_lines(replay, shown))
        elif action == "back":
            shown = max(shown - 1, 1)
            print_lines(replay_text.step_lines(replay, shown - 1, alone=True))
        elif action:
            same_line = (i for i in range(shown, len(steps)) if steps[i].line != steps[shown].line)
            stops = {"next": shown + 1, "line": next(same_line, len(steps)), "all": len(steps)}
            for index in range(shown, stops[action]):
                print_lines(replay_text.step_lines(replay, index))
            shown = stops[action]
        if shown < len(steps):
            print(f"[{shown}/{len(steps)}] {_HELP}", end="", flush=True)
            action = _KEYS.get(next(keys, "q"), "")
            print("\r\x1b[K", end="", flush=True)
    print_lines(replay_text.ending_lines(replay))


@contextlib.contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed. An arrow key is an escape sequence."""
    import termios
    import tty

    terminal = sys.stdin.fileno()
    settings = termios.tcgetattr(terminal)
    tty.setcbreak(terminal, termios.TCSANOW)
    chunks = iter(lambda: os.read(terminal, 64).decode("latin-1"), "")
    try:
        yield (key for chunk in chunks for key in re.findall(r"(?s)\x1b[\[O].|.", chunk))
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, settings)
