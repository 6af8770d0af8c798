"""What `lesson` and `trace` share: their options, and stepping through a replay by key."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from layout.cli import options
from layout.cli.html_option import add_html, write_page
from layout.cli.keyboard import is_interactive, keyboard
from layout.render import replay_text
from layout.render.json_report import json_report
from layout.render.lines import print_lines
from layout.timeline.steps import Replay

_HELP = "Enter: next  b: back  d: detail  l: line  m: memory  a: all  q: quit"
_KEYS = {
    **dict.fromkeys(("\n", "\r", " ", "n", "\x1b[C", "\x1bOC"), "next"),
    **dict.fromkeys(("b", "p", "\x7f", "\x1b[D", "\x1bOD"), "back"),
    **dict.fromkeys(("l", "\x1b[B", "\x1bOB"), "line"),
    **dict.fromkeys(("q", "\x04"), "quit"),
    "d": "detail",
    "m": "memory",
    "a": "all",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_html(parser)
    parser.add_argument(
        "--detail", action="store_true", help="show every step and byte under each statement"
    )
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
        print_lines(replay_text.warning_lines(replay))
    elif is_interactive():
        with keyboard() as keys:
            step_through(replay, keys, args.detail)
    else:
        print_lines(replay_text.replay_lines(replay, detail=args.detail))
    return replay.status


def step_through(replay: Replay, keys: Iterable[str], detail: bool = False) -> None:
    """Print a replay piece by piece, as the user presses keys.

    A key moves by a whole statement where its steps are folded away, and otherwise by one step.
    """
    reader, keys = replay_text.Reader(replay), iter(keys)
    parts = reader.parts(detail)
    lines = [replay.steps[part.start].place for part in parts]
    print_lines(replay_text.heading_lines(replay))
    shown, action = 0, "next"
    while parts and action != "quit":
        if action == "memory":
            print_lines(replay_text.memory_lines(replay, parts[shown - 1].stop))
        elif action == "detail":
            steps = (range(index, index + 1) for index in parts[shown - 1])
            print_lines(line for step in steps for line in reader.lines(step, detail=True))
        elif action == "back":
            shown = max(shown - 1, 1)
            print_lines(reader.lines(parts[shown - 1], detail, alone=True))
        elif action:
            other_line = (i for i in range(shown, len(parts)) if lines[i] != lines[shown])
            stops = {"next": shown + 1, "line": next(other_line, len(parts)), "all": len(parts)}
            if shown == len(parts):
                break
            for part in parts[shown : stops[action]]:
                print_lines(reader.lines(part, detail))
            shown = stops[action]
            # The last statement's detail can still be asked for.
            if shown == len(parts) and (action == "all" or not reader.is_closed(parts[-1])):
                break
        print(f"[{parts[shown - 1].stop}/{len(replay.steps)}] {_HELP}", end="", flush=True)
        action = _KEYS.get(next(keys, "q"), "")
        print("\r\x1b[K", end="", flush=True)
    print_lines(replay_text.ending_lines(replay))
