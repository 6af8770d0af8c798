"""Write an exercise into the current folder, or list them all.

You get a stub to fill in, and its tests. `pytest` grades your work against the model, and needs no
torch. A file that is there already is never replaced.

examples:
  c10-layout exercise
  c10-layout exercise strides
  pytest test_strides.py
"""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from layout.exercises import EXERCISES, hand_out
from layout.render.lines import hanging, print_lines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help=", ".join(EXERCISES))


def run(args: Namespace) -> int:
    if args.name is None:
        print_lines(
            line for name, job in EXERCISES.items() for line in hanging(f"{name:12}", "bold", job)
        )
        print("\n`c10-layout exercise NAME` writes one into this folder.")
        return 0
    paths = []
    for path, is_new in hand_out(args.name, Path()):
        print(f"Wrote {path}." if is_new else f"Kept {path} as it is, since it was there already.")
        paths.append(path)
    stub, tests = paths
    print(f"\nFill in {stub}, and then run `pytest {tests}`.")
    if not find_spec("pytest"):
        print("That needs pytest, which `pip install pytest` adds.")
    return 0
