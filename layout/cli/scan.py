"""List the live tensors in a core file or a process, and show what held the memory.

The target is neither stopped nor changed. This needs no torch, no debug information and no gdb.

examples:
  c10-layout scan --core core.1234
  c10-layout scan --pid 1234 --all
  c10-layout scan --pid 1234 --json > before.json
  c10-layout scan --pid 1234 --since before.json --top 30
  c10-layout scan --core core.1234 --library copy/of/torch --json
"""

import sys
from argparse import ArgumentParser, Namespace

from layout.abi.folders import typed_path
from layout.api.targets import opened
from layout.cli.targets import add_target
from layout.render.inventory import TOP, changes, findings, heading, listing, overview
from layout.render.inventory_json import json_pieces
from layout.render.lines import print_lines
from layout.render.progress import byte_progress
from layout.scanning.contents import HeapContents
from layout.scanning.growth import growth
from layout.scanning.inventory import Inventory
from layout.scanning.scan_summary import summary_in, summary_of


def add_arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--all", action="store_true", help="a line for every tensor, not totals")
    view.add_argument("--since", metavar="FILE", help="what grew since `scan --json` wrote FILE")
    parser.add_argument(
        "--top", metavar="N", type=int, default=TOP, help=f"rows in each table (default: {TOP})"
    )


def run(args: Namespace) -> int:
    if args.top < 1:
        raise ValueError(f"--top takes a number of rows, at least 1, not {args.top}")
    before = None if args.since is None else summary_in(typed_path(args.since))
    with (
        opened(args.core, args.pid, args.torch, args.library) as source,
        byte_progress("Searching") as progress,
    ):
        inventory = Inventory(HeapContents(source, progress))
    grown = before and growth(before, summary_of(inventory))
    if args.json:
        sys.stdout.writelines(json_pieces(inventory, grown))
    elif args.all:
        print_lines(heading(inventory))
        sys.stdout.writelines(listing(inventory))
        print_lines(findings(inventory))
    elif grown:
        print_lines(changes(inventory, grown, args.top))
    else:
        print_lines(overview(inventory, args.top))
    return 1 if inventory.contents.problems or source.target.missing_bytes else 0
