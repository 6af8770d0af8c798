"""Show what changed between two releases or platforms: fields, encodings, enum
values and behaviour. Exits with 1 if anything did.

examples:
  c10-layout diff 2.9 2.13
  c10-layout diff 2.1 2.2 --struct TensorImpl
  c10-layout diff 2.13 2.13@macos-arm64
"""

from argparse import ArgumentParser, Namespace

from layout.abi import release
from layout.api.differences import diff
from layout.cli import options
from layout.render.differences import diff_lines
from layout.render.json_report import json_report
from layout.render.lines import print_lines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a release, such as 2.9 or 2.9@macos-arm64")
    parser.add_argument("new", metavar="NEW", help="the release to compare it with")
    parser.add_argument("--struct", metavar="NAME", help="only what bears on this struct or enum")
    parser.add_argument(
        "--abi",
        choices=("cxx11", "pre-cxx11"),
        help="the std::string ABI of both, on Linux (default: each wheel's)",
    )
    options.add_json(parser)


def run(args: Namespace) -> int:
    old, new = (
        release(each, cxx11_abi=options.chosen_abi(args)) if each.string_abi else each
        for each in (release(args.old), release(args.new))
    )
    found = diff(old, new, args.struct)
    if args.json:
        print(json_report(new, found.to_dict()))
    else:
        print_lines(diff_lines(old, new, found.struct, found.changes))
    return 1 if found else 0
