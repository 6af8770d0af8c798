"""Run a Python script that uses layout.Simulator, and replay what it did, step by step.

On a terminal it steps by key; in a pipe it prints straight through. If the script raises, the
steps up to there come first, then the error, and the exit status is 1.

examples:
  c10-layout trace mine.py
  c10-layout trace mine.py --torch 2.1 --html mine.html
  c10-layout trace --max-steps 100 mine.py -- its own arguments
"""

from argparse import ArgumentParser, Namespace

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
    page = chosen_page(args, args.script)
    result = replay(
        args.script,
        options.chosen_release(args),
        args=args.arguments,
        max_steps=args.max_steps,
        real_addresses=args.real_addresses,
    )
    return player.present(result, args, page)
