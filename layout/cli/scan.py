"""List the live tensors in a core file or a process, and show what held the memory.

The target is neither stopped nor changed. This needs no torch, no debug information and no gdb.

examples:
  c10-layout scan --core core.1234
  c10-layout scan --pid 1234 --all
  c10-layout scan --core core.1234 --library copy/of/torch --json
"""

import sys
from argparse import ArgumentParser, Namespace

from layout.api.targets import opened
from layout.cli.targets import add_target
from layout.render.inventory import findings, heading, listing, overview
from layout.render.inventory_json import json_pieces
from layout.render.lines import print_lines
from layout.render.progress import byte_progress
from layout.scanning.census import Census
from layout.scanning.inventory import Inventory


def add_arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--all", action="store_true", help="a line for every tensor, not totals")


def run(args: Namespace) -> int:
    with (
        opened(args.core, args.pid, args.torch, args.library) as source,
        byte_progress("Searching") as progress,
    ):
        inventory = Inventory(Census(source, progress))
    if args.json:
        sys.stdout.writelines(json_pieces(inventory))
    elif args.all:
        print_lines(heading(inventory))
        sys.stdout.writelines(listing(inventory))
        print_lines(findings(inventory))
    else:
        print_lines(overview(inventory))
    return 1 if inventory.census.problems or source.target.missing_bytes else 0
