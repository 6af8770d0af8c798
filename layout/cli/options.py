"""The options that commands share."""

import sys
from argparse import ArgumentParser, Namespace

from layout.abi import Release, release
from layout.abi.release import fallback, fallback_note, unsupported_install


def add_release(
    parser: ArgumentParser, default: str = "the installed torch's, else the newest"
) -> None:
    parser.add_argument(
        "--torch",
        metavar="RELEASE",
        help=f"such as 2.13, 2.13.0+cu128 or 2.13@macos-arm64 (default: {default})",
    )
    parser.add_argument(
        "--abi",
        choices=("cxx11", "pre-cxx11"),
        help="the std::string ABI (default: the library's if there is one, else PyPI's)",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def chosen_abi(args: Namespace) -> bool | None:
    return None if args.abi is None else bool(args.abi == "cxx11")


def chosen_release(args: Namespace) -> Release:
    """Choose the release to simulate, with a note if the installed torch is not supported."""
    version = args.torch
    if version is None and (installed := unsupported_install()):
        print("note:", fallback_note(installed), file=sys.stderr)
        version = fallback()
    return release(version, cxx11_abi=chosen_abi(args))
