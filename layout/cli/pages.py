"""The `--html FILE` option."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from layout.abi import Release
from layout.render.terminal import printable


def add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write a self-contained web page instead")


def chosen_page(args: Namespace) -> Path | None:
    """Checked before the work starts, and absolute, as a script may change directory."""
    if args.html is None:
        return None
    path = Path(args.html).expanduser().absolute()
    if path.suffix == ".py":  # As from `trace --html script.py`.
        raise ValueError(f"--html names the page to write, and {args.html} looks like a script")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--html needs a file name in a folder that exists, not {args.html!r}")
    return path


def write_page(path: Path, html: str, release: Release) -> None:
    path.write_text(html, encoding="utf-8")
    print(printable(f"wrote {path}, for torch {release}"), file=sys.stderr)
