"""Write a release's structs and enums to standard output.

formats:
  json    every field table, enum and trait
  c       a header for C and C++ that stands alone, with static assertions
  ctypes  a Python module that needs only the standard library
"""

from argparse import ArgumentParser, Namespace

from layout.cli import options
from layout.render.bindings import c_header, ctypes_module, release_dict
from layout.render.json_report import json_report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("json", "c", "ctypes"),
        default="json",
        help="(default: json)",
    )
    options.add_release(parser)


def run(args: Namespace) -> int:
    release = options.chosen_release(args)
    if args.format == "json":
        print(json_report(release, release_dict(release)))
    else:
        print(c_header(release) if args.format == "c" else ctypes_module(release))
    return 0
