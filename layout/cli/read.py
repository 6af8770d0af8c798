"""Show one tensor in a core file or a process: its byte map, and its values.

The address is a TensorImpl's, as `scan` lists them, or that of an at::Tensor in a gdb frame.
Given an address in a tensor's data, it says whose that is, and which element.

examples:
  c10-layout read 0x55d0c0de1230 --core core.1234
  c10-layout read 0x55d0c0de1230 --pid 1234 --save weight.npy
  c10-layout read '$1 = (c10::TensorImpl *) 0x55d0c0de1230' --core core.1234
"""

import math
import re
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from layout.api.read import noted, tensor_at
from layout.api.targets import opened
from layout.cli import outputs
from layout.cli.numbers import parse_word
from layout.cli.targets import add_target
from layout.errors import LayoutError
from layout.render.byte_map import brief, byte_map
from layout.render.json_report import json_report
from layout.render.lines import print_lines
from layout.render.terminal import console
from layout.render.values import json_values, values_text
from layout.rules import words
from layout.sources.elements import Elements, NoValues

_MOST_IN_BRIEF = 50
_MOST_IN_JSON = 2**18


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("address", nargs="+", help="0x hexadecimal, decimal, or pasted from gdb")
    add_target(parser)
    parser.add_argument("--brief", action="store_true", help="one line in place of the byte map")
    parser.add_argument("--save", metavar="FILE", help="write the values as .npy")


def parse_address(text: str) -> int:
    return words.unsigned(parse_word(re.sub(r"<[^<>]*>\s*$|@(?=0x)", "", text)))


def run(args: Namespace) -> int:
    address = parse_address(" ".join(args.address))
    destination = (
        None if args.save is None else outputs.destination(args.save, args.core, "the core file")
    )
    shown: Any = None
    with opened(args.core, args.pid, args.torch, args.library) as source:
        snapshot = tensor_at(source, address)
        if snapshot.owners and not (args.json or destination):
            print_lines([(line, "")] for line in snapshot.notes if line not in source.target.notes)
            return 0
        try:
            elements = Elements(source.target, snapshot)
            snapshot = noted(snapshot, elements.note)
            if destination:
                with outputs.replacing(destination) as draft:
                    np.save(draft, elements.all())
                snapshot, destination = noted(snapshot, f"saved the values in {destination}"), None
            if not args.json:
                shown = values_text(
                    *(elements.corners(_MOST_IN_BRIEF) if args.brief else elements.corners())
                )
            elif math.prod(elements.sizes) <= _MOST_IN_JSON:
                shown = json_values(elements.all())
            else:
                snapshot = noted(snapshot, "there are too many values for JSON; use --save")
        except NoValues as reason:
            if destination:
                raise LayoutError(f"nothing was saved of the tensor, as {reason}") from None
            snapshot = noted(snapshot, str(reason))
    if args.json:
        print(json_report(snapshot.release, snapshot.to_dict() | {"values": shown}))
    else:
        console().print(brief(snapshot) if args.brief else byte_map(snapshot))
        if shown is not None:
            print(f"\nvalues:\n{shown}")
    return 1 if snapshot.problems else 0
