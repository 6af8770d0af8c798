"""Tell which torch an extension was built for, and whether it is safe on this
one. Nothing is loaded or imported, and any system's libraries can be read.

examples:
  c10-layout fits                        every extension in this environment
  c10-layout fits flash-attn             an installed package
  c10-layout fits dist/*.whl --torch 2.13
  c10-layout fits _ZN3c104impl3cow23materialize_cow_storageERNS_11StorageImplE
  python train.py 2>&1 | c10-layout fits -

Exits with 1 if anything will not load or has a wrong layout, and otherwise with
2 if a file could not be read.
"""

import sys
from argparse import ArgumentParser, Namespace

from layout.abi.release import fallback
from layout.cli import options
from layout.extensions import builds, pasted
from layout.extensions.check import check
from layout.render.json_report import json_report
from layout.render.lines import print_lines
from layout.render.progress import byte_progress
from layout.render.terminal import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        metavar="WHAT",
        nargs="*",
        help="a library, a wheel, a folder, an installed package, a mangled symbol, "
        "an error message, or - to read one from standard input",
    )
    options.add_release(parser, default="the installed torch; a torch folder will do too")
    options.add_json(parser)


def run(args: Namespace) -> int:
    targets = args.targets
    if targets == ["-"]:
        targets = [pasted.from_log(sys.stdin.buffer.read())]
    torch = builds.chosen(args.torch, options.chosen_abi(args))
    if args.torch is None and isinstance(torch, builds.NamedTorch):
        print(f"note: no torch is installed, so this uses {torch.name}", file=sys.stderr)
    with byte_progress("reading") as progress:
        report = check(targets, torch, progress)
    if args.json:
        # The report names its own release, which is null for a nightly.
        print(json_report(fallback(), report.to_dict()))
    else:
        print_lines(report.lines())
    for error in report.errors:
        print("c10-layout: error:", printable(str(error)), file=sys.stderr)
    return report.exit_status
