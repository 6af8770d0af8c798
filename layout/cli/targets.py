"""The options that say which core file or process to look into."""

from argparse import ArgumentParser

from layout.cli import options


def add_target(parser: ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--core", metavar="FILE", help="a core file, from the kernel or gcore")
    target.add_argument("--pid", metavar="N", type=int, help="a running process")
    add_build(parser)
    options.add_json(parser)


def add_build(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--library",
        metavar="PATH",
        help="the target's libc10.so, or its torch folder, if the core came from another machine",
    )
    parser.add_argument(
        "--torch", metavar="RELEASE", help="such as 2.13 (default: that of the target's libc10)"
    )
