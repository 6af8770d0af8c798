"""Play a lesson, step by step, or list them all.

On a terminal it steps by key; in a pipe it prints straight through.

examples:
  c10-layout lesson
  c10-layout lesson resize
  c10-layout lesson symint --torch 2.0 --html symint.html
  c10-layout lesson strides --source > mine.py      (then change it, and `c10-layout trace mine.py`)
"""

from argparse import ArgumentParser, Namespace

from layout.cli import options, player
from layout.cli.html_option import chosen_page
from layout.lessons import LESSONS, lesson, script_of
from layout.render.json_report import json_report
from layout.render.lines import hanging, print_lines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help=", ".join(LESSONS))
    parser.add_argument("--source", action="store_true", help="print the lesson's script instead")
    player.add_arguments(parser)


def run(args: Namespace) -> int:
    page, release = chosen_page(args), options.chosen_release(args)
    if args.name is None:
        if page or args.source:
            raise ValueError(f"name a lesson: {', '.join(LESSONS)}")
        if args.json:
            listed = [{"name": name, "summary": summary} for name, summary in LESSONS.items()]
            print(json_report(release, {"lessons": listed}))
        else:
            print_lines(
                line for name in LESSONS for line in hanging(f"{name:12}", "bold", LESSONS[name])
            )
            print(f"\n`c10-layout lesson NAME` plays one, on torch {release} unless given --torch.")
        return 0
    if args.source:
        print(script_of(args.name).read_text(encoding="utf-8"), end="")
        return 0
    return player.present(
        lesson(args.name, release, real_addresses=args.real_addresses), args, page
    )
