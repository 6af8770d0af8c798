"""Say what a 64-bit word means as a SymInt, and how that integer would be stored in one.

examples:
  c10-layout word 0xa00055d0c0de1230
  c10-layout word -4611686018427387905
  c10-layout word '$1 = {data_ = -6917434682537209296}'      (as pasted from gdb)
"""

import dataclasses
from argparse import ArgumentParser, Namespace

from layout.cli import options
from layout.cli.numbers import parse_word
from layout.decode.word import read_word
from layout.render.json_report import json_report
from layout.render.word import word_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("value", nargs="+", help="decimal, negative or 0x hexadecimal")
    options.add_release(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    release = options.chosen_release(args)
    word = read_word(release, parse_word(" ".join(args.value)))
    print(json_report(release, dataclasses.asdict(word)) if args.json else word_text(release, word))
    return 0
