"""The `c10-layout` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import errno
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, TextIO

import layout
from layout.errors import LayoutError, unknown_name

_ABOUT = """See inside PyTorch's tensors: what a script copies, whether an extension fits your
torch, what holds a job's memory, and the C++ structs underneath, byte for byte."""

COMMANDS = {
    "show": "the byte map of a simulated tensor, and all that it points to",
    "word": "what a 64-bit word means as a SymInt",
    "struct": "a struct's offsets, sizes, bit positions, holes and cache lines",
    "diff": "what changed between two releases",
    "export": "a release's declarations as JSON, C or ctypes",
    "verify": "check the model against a real torch",
    "fits": "which torch an extension was built for, and whether it is safe on this one",
    "scan": "list the tensors in a core file or a process",
    "read": "show one tensor in a core file or a process",
    "gdb": "the path of a file that lets gdb print tensors",
    "lesson": "play a lesson, step by step",
    "trace": "run a script, and tell which lines view, copy or write its tensors",
}

COULD_NOT_RUN = 2


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Words such as -0x10 and -1,-1 are values, not options.
        self._negative_number_matcher = re.compile(r"-\d")

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        raise ValueError(message)


def _overview() -> _Parser:
    listing = "".join(f"  {name:8}{summary}\n" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="c10-layout",
        usage="%(prog)s COMMAND [options]",
        description=f"{_ABOUT}\n\n{listing}",
        epilog="Exit status: 0 fine, 1 a difference or problem found, 2 could not run.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    return parser


def run_command(argv: list[str]) -> int:
    """As `main`, but errors are raised."""
    if argv[:1] == ["--torch"] and len(argv) > 2:  # The option may come before the command.
        argv = [argv[2], *argv[:2], *argv[3:]]
    elif len(argv) > 1 and argv[0].startswith("--torch="):
        argv = [argv[1], argv[0], *argv[2:]]
    if not argv or argv[0].startswith("-"):
        if _overview().parse_args(argv).version:
            print("c10-layout", layout.__version__)
        else:
            _overview().print_help()
        return 0
    name = argv[0]
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    command = import_module(f"layout.cli.{name}")
    parser = _Parser(
        prog=f"c10-layout {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    return int(command.run(parser.parse_args(argv[1:])))


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if sys.stderr is None:  # `print` would fall back on standard output.
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        return _could_not_run("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return run_command(list(sys.argv[1:] if argv is None else argv))
        finally:
            _flush(sys.stdout)
    except SystemExit as error:  # rich turns a closed pipe into exit status 1.
        if _is_closed_pipe(error.__context__):
            return 0
        raise
    except (LayoutError, ValueError, OverflowError, OSError) as error:
        return 0 if _is_closed_pipe(error) else _could_not_run(str(error))
    except KeyboardInterrupt:
        return 130


def _is_closed_pipe(error: BaseException | None) -> bool:
    """The reader, such as `head`, has seen enough. Windows calls that an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _flush(stream: TextIO) -> None:
    """What cannot be written is dropped, or Python would try again on its way out, and complain."""
    try:
        if not stream.closed:
            stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _could_not_run(reason: str) -> int:
    from layout.render.terminal import printable

    with suppress(OSError):
        try:
            lines = map(printable, reason.split("\n"))
            print("c10-layout: error:", "\n".join(lines), file=sys.stderr)
        finally:
            _flush(sys.stderr)
    return COULD_NOT_RUN
