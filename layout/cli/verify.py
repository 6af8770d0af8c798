"""Check the model against a real torch.

This compiles against the headers and RUNS THE LIBRARY that it is given, so give
it only a build that you would be willing to import.

checks:
  compiler  every size, offset, bit position and enum value
            (needs the headers, and $CXX, g++ or clang++)
  binary    the same bytes, allocations and errors over seeded operations
            (needs those, and libc10.so; another processor's needs qemu-user,
            and c10.dll needs Windows, or $C10_WINDOWS_PYTHON under Wine)
  live      real tensors decode to what torch's public API says
            (needs an importable torch)

Exits with 0 if all that ran agree, 1 on a mismatch, and 2 if a probe failed or
nothing could run. An unknown release is compared against the nearest one.
"""

from argparse import ArgumentParser, Namespace

from layout.cli import options
from layout.render.json_report import json_report
from layout.render.lines import print_lines
from layout.render.terminal import console
from layout.verify.report import report_dict, report_lines
from layout.verify.run import CHECKS, verify


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        help="a .whl, or a torch or libtorch folder (default: the installed torch)",
    )
    parser.add_argument(
        "--check",
        action="append",
        choices=CHECKS,
        help="run only this check; may be repeated",
    )
    options.add_release(parser, default="the build's own")
    options.add_json(parser)


def run(args: Namespace) -> int:
    with console(stderr=True).status("") as status:  # Draws nothing unless on a terminal.
        report = verify(
            args.path,
            args.torch,
            cxx11_abi=options.chosen_abi(args),
            checks=args.check,
            progress=status.update,
        )
    if args.json:
        print(json_report(report.release, report_dict(report)))
    else:
        print_lines(report_lines(report))
    return report.exit_status
