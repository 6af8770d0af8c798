"""Print the path of a file for gdb's `source`, after which gdb can show tensors.

`print`, `info args` and `bt` then show an at::Tensor in one line, and a SymInt as its meaning.
`c10-map TENSOR` gives the byte map, and `c10-whose [ADDRESS]` says whose an address is.

examples:
  gdb -x "$(c10-layout gdb)" --args python train.py
  gdb -x "$(c10-layout gdb)" python core.1234
"""

import hashlib
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import layout
from layout.abi.folders import typed_path
from layout.cli import outputs
from layout.cli.targets import add_build
from layout.sources.memory import require_linux

_LOADER = """\
# Written by `c10-layout gdb`. It tells the code that runs in gdb which Python has the package.
import importlib.util

_spec = importlib.util.spec_from_file_location("c10_layout_in_gdb", {inside!a})
c10_layout_in_gdb = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(c10_layout_in_gdb)
c10_layout_in_gdb.register({command!a}, {search_path!a})
"""


def add_arguments(parser: ArgumentParser) -> None:
    add_build(parser)


def run(args: Namespace) -> int:
    require_linux()
    command = [sys.executable, "-m", f"{__name__}.helper"]
    if args.torch is not None:
        command.append(f"--torch={layout.release(args.torch)}")
    if args.library is not None:
        command.append(f"--library={typed_path(args.library).resolve(strict=True)}")
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    text = _LOADER.format(
        inside=str(Path(__file__).with_name("inside.py")),
        command=command,
        search_path=os.pathsep.join(map(os.path.abspath, folders)),
    ).encode()
    cache = outputs.cache_folder()
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / f"gdb-{hashlib.sha256(text).hexdigest()[:12]}.py"
    with outputs.replacing(path) as draft:
        draft.write(text)
    print(path)
    return 0
