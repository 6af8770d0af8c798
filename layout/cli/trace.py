"""Run a Python script that uses torch or layout.Simulator, and replay what it did to its tensors.

On a terminal it steps by key; in a pipe it prints straight through. If the script raises, the
steps up to there come first, then the error, and the exit status is 1.

examples:
  c10-layout trace mine.py
  c10-layout trace mine.py --detail
  c10-layout trace mine.py --html mine.html
  c10-layout trace --max-steps 100 mine.py -- its own arguments
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import TextIO

from layout.api.replay import replay
from layout.cli import options, player
from layout.cli.pages import chosen_page
from layout.timeline.steps import MAX_STEPS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("script", help="a Python file, which is run as `python` would run it")
    parser.add_argument("arguments", nargs="*", default=[], help="for the script")
    parser.add_argument(
        "--max-steps",
        type=int,
        default=MAX_STEPS,
        metavar="N",
        help=f"stop the script after this many steps (default: {MAX_STEPS})",
    )
    player.add_arguments(parser)


def run(args: Namespace) -> int:
    page, release = chosen_page(args, args.script), options.chosen_release(args)
    with _reserved_output() if args.json else nullcontext() as output:
        result = replay(
            args.script,
            release,
            args=args.arguments,
            max_steps=args.max_steps,
            real_addresses=args.real_addresses,
        )
        is_real = any(step.stands_alone for step in result.steps if step.blocks)
        if args.torch and is_real and result.release != release:
            note = f"--torch is for simulators; real tensors are the installed {result.release}'s"
            print("note:", note, file=sys.stderr)
        return player.present(result, args, page, output)


def _reserved_output() -> AbstractContextManager[TextIO | None]:
    """Standard output, for us alone. What the script prints after its end, as from a thread or
    `atexit`, then goes to standard error. A caller who has redirected `sys.stdout` needs none."""
    if sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        return nullcontext()
    output = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    return output
