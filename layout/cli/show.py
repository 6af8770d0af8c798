"""Show the bytes of a simulated tensor, and what is unusual about its layout.

examples:
  c10-layout show 2,3,4
  c10-layout show 8x3x32x32 --dtype half --memory-format channels_last
  c10-layout show 4,4 --strides 0,1 --offset 2 --torch 2.1
  c10-layout show batch=8,3,32           (a symbolic dimension, with its hint)
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import cast

from layout.abi import Release
from layout.api.simulated import snapshot_of
from layout.api.simulator import Simulator
from layout.aten.tensor import Tensor
from layout.cli import html_option, options
from layout.decode.snapshot import TensorSnapshot
from layout.errors import LayoutError
from layout.explanation.compose import account
from layout.explanation.report import Finding
from layout.render.byte_map import byte_map
from layout.render.json_report import json_report
from layout.render.lines import hanging, print_lines
from layout.render.terminal import console
from layout.rules import arguments, formats


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shape", nargs="*", help="such as 2,3,4 or 2x3x4; () is a scalar")
    parser.add_argument("--dtype", default="float32", help="default: float32")
    parser.add_argument("--device", default="cpu", help="cpu, meta or cuda:N (default: cpu)")
    strides = parser.add_mutually_exclusive_group()
    strides.add_argument("--strides", nargs="+", help="written like a shape")
    strides.add_argument(
        "--memory-format", default="contiguous", help="channels_last or channels_last_3d"
    )
    parser.add_argument("--offset", type=int, default=0, help="the storage offset, in elements")
    parser.add_argument("--explain", action="store_true", help="explain every field")
    html_option.add_html(parser)
    options.add_release(parser)
    options.add_json(parser)


def _shape(args: Namespace, release: Release) -> str:
    """The shape as it was typed. A word that some option takes is refused as a missing flag."""
    if not args.shape:
        hint = "; put it first" if args.strides else ""
        raise ValueError(f"a shape is required, such as 2,3,4{hint}")
    parsers: dict[str, Callable[[str], object]] = {
        "--dtype": release.dtypes.named,
        "--device": release.devices.named,
        "--memory-format": formats.named,
    }
    for word in args.shape:
        for option, parse in parsers.items():
            try:
                parse(word)
            except LayoutError:
                continue
            raise ValueError(f"{word!r} is not a dimension; did you mean {option} {word}?")
    return " ".join(args.shape)


def _move(tensor: Tensor, offset: int) -> None:
    """Start the tensor `offset` elements into a storage that is larger by as many."""
    if offset < 0:
        raise ValueError(f"an offset cannot be negative, as {offset} is")
    storage, extra = tensor.storage(), arguments.int64(offset * tensor.itemsize())
    if tensor.has_symbolic_sizes_strides():
        storage.set_nbytes(storage.sym_nbytes() + extra)
    else:
        storage.resize_(arguments.int64(storage.nbytes() + extra))
    tensor.set_sizes_and_strides(tensor.sym_sizes(), tensor.sym_strides(), offset)


def _print_findings(findings: list[Finding]) -> None:
    lines = [line for each in findings for line in hanging(f"{each.kind}: ", "bold", each.text)]
    if lines:
        print_lines([[], *lines])


def run(args: Namespace) -> int:
    file = html_option.chosen_page(args)
    with Simulator(options.chosen_release(args)) as sim:
        sim.machine.allocates_data = False
        shape = _shape(args, sim.release)
        if args.strides:
            tensor = sim.empty_strided(
                shape, " ".join(args.strides), args.dtype, device=args.device
            )
        else:
            tensor = sim.empty(
                shape, args.dtype, memory_format=args.memory_format, device=args.device
            )
        if args.offset:
            _move(tensor, args.offset)
        snapshot = cast(TensorSnapshot, snapshot_of(tensor))
    findings = account({"": snapshot}).findings
    if file:
        from layout.render.page import capture, page

        remarks = [*(f"Note: {note}." for note in snapshot.notes), *map(str, findings)]
        html_option.write_page(file, page(capture({"": (snapshot, None)}, remarks)), sim.release)
    if args.json:
        listing = [finding.to_dict() for finding in findings]
        print(json_report(sim.release, snapshot.to_dict() | {"findings": listing}))
    elif not file:
        console().print(byte_map(snapshot, explain=args.explain))
        # The byte map has told the problems already.
        _print_findings([finding for finding in findings if finding.kind != "problem"])
    return 1 if snapshot.problems else 0
