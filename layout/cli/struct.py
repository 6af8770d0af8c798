"""Show a struct's offsets, sizes, bit positions, holes and cache lines.

examples:
  c10-layout struct TensorImpl --torch 2.9
  c10-layout struct StorageImpl --torch 2.13@macos-arm64
  c10-layout struct TensorImpl --history numel_
"""

from argparse import ArgumentParser, Namespace

from layout.abi import Release, platforms, releases, versions
from layout.abi.history import history
from layout.abi.release import struct_name
from layout.abi.unproven import unproven_in
from layout.cli import options
from layout.render.differences import history_lines
from layout.render.json_report import json_report
from layout.render.lines import hanging, print_lines
from layout.render.struct_table import described, field_dict, struct_dict, struct_lines
from layout.render.terminal import WIDTH, console


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="such as TensorImpl; leave it out for a list"
    )
    parser.add_argument("--history", metavar="FIELD", help="where this field is in every release")
    options.add_release(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    if args.history is not None:
        return _history(args)
    release = options.chosen_release(args)
    if args.name is None:
        return _listing(release, args.json)
    struct = release.struct(args.name)
    unproven = unproven_in(release, struct)
    if args.json:
        body = {"cxx11_abi": release.cxx11_abi, **struct_dict(struct), "unproven": unproven}
        print(json_report(release, body))
    else:
        columns = max(console().width, WIDTH)
        print_lines(struct_lines(struct, described(release), columns, unproven))
    return 0


def _listing(release: Release, as_json: bool) -> int:
    structs = [release.struct(name) for name in release.struct_names]
    if as_json:
        print(json_report(release, {"structs": {each.name: each.size for each in structs}}))
    else:
        rows = (line for s in structs for line in hanging(f"{s.name:23}{s.size:4}  ", "", s.doc))
        print_lines([[(f"The structs of {described(release)}, with their sizes", "bold")], *rows])
    return 0


def _history(args: Namespace) -> int:
    if args.name is None:
        raise ValueError("--history needs a struct, as in `struct TensorImpl --history numel_`")
    version, platform = versions.split(args.torch or "")
    if version:
        raise ValueError(
            "--history covers every release, so it takes no --torch, except one that names only "
            "a platform: --torch @macos-arm64"
        )
    platform = platform or platforms.DEFAULT
    name = struct_name(args.name)
    found = history(name, args.history, cxx11_abi=options.chosen_abi(args), platform=platform)
    if args.json:
        table = {key: field and field_dict(field, nested=False) for key, field in found.items()}
        print(json_report(releases(platform)[-1], {"name": name, "history": table}))
    else:
        print_lines(history_lines(name, platform, found))
    return 0
