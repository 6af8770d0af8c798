"""The `--html FILE` option: declare it, check its path, and write the page."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from layout.abi import Release
from layout.cli import outputs
from layout.render.terminal import printable


def add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write a self-contained web page instead")


def chosen_page(args: Namespace, script: str | None = None) -> Path | None:
    if args.html is None:
        return None
    if args.html.endswith(".py"):  # As from `trace --html script.py`.
        raise ValueError(f"--html names the page to write, and {args.html} looks like a script")
    return outputs.destination(args.html, script, "the script itself")


def write_page(path: Path, html: str, release: Release) -> None:
    with outputs.replacing(path) as draft:
        draft.write(html.encode())
    print(printable(f"wrote {path}, for torch {release}"), file=sys.stderr)
