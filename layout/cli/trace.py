"""Run a Python script that uses torch or layout.Simulator, and replay what it did to its tensors.

The script runs as `python` would run it, and its exit status is the command's. On a terminal the
replay steps by key; in a pipe it prints straight through.

examples:
  c10-layout trace mine.py
  c10-layout trace mine.py --detail
  c10-layout trace mine.py --html mine.html
  c10-layout trace --summary train.py -- its own arguments
  c10-layout trace --only Attention.forward -m project.train
"""

import sys
from argparse import ArgumentParser, Namespace

from layout.abi.folders import typed_path
from layout.cli import options, player
from layout.cli.html_option import chosen_page
from layout.render.copies_table import summary_lines
from layout.render.lines import print_lines
from layout.timeline.steps import MAX_STEPS
from layout.tracing.recording import Options
from layout.tracing.script.parent import Audience, traced


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [-- the script's own arguments]"
    parser.add_argument("script", nargs="?", help="a Python file")
    parser.add_argument("arguments", nargs="*", default=[], help="for the script, after --")
    parser.add_argument("-m", dest="module", help="run a module, as `python -m` does")
    parser.add_argument(
        "--only", metavar="NAME", default="", help="record only this function, file or package"
    )
    parser.add_argument(
        "--summary", action="store_true", help="record no steps, only the whole run's copies"
    )
    parser.add_argument(
        "--max-steps",
        type=int,
        default=MAX_STEPS,
        metavar="N",
        help=f"record at most so many steps; the script runs on (default: {MAX_STEPS})",
    )
    parser.add_argument("--stop", action="store_true", help="end the script at that limit")
    player.add_arguments(parser)


def run(args: Namespace) -> int:
    words = [*([] if args.script is None else [args.script]), *args.arguments]
    if not (args.module or words):
        raise ValueError("name a script, or a module with -m")
    if args.summary and args.stop:
        raise ValueError("--summary records no steps, so --stop has no limit to stop at")
    target, *arguments = [args.module, *words] if args.module else words
    target = target if args.module else str(typed_path(target))
    page, release = chosen_page(args, None if args.module else target), options.chosen_release(args)
    chosen = Options(
        release, args.max_steps, args.stop, args.only.strip(), args.summary, args.real_addresses
    )
    reads_replay = not (args.summary or page or args.json)
    audience = Audience(sys.stderr if args.json else sys.stdout, reads_replay, is_command=True)
    replay = traced(target, bool(args.module), arguments, chosen, audience)
    if args.stop and replay.cut:
        _note(f"the script was stopped after {len(replay.steps):,} steps, before its end")
    is_real = any(step.stands_alone for step in replay.steps if step.blocks)
    if args.torch and is_real and replay.release != release:
        _note(f"--torch is for simulators; real tensors are the installed {replay.release}'s")
    if args.summary and not (page or args.json):
        print_lines(summary_lines(replay))
    else:
        player.present(replay, args, page)
    return replay.status


def _note(text: str) -> None:
    print("note:", text, file=sys.stderr)
