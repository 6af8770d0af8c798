"""Answer gdb's questions with the decoder.

A question is a line on standard input, with a key of `_QUESTIONS` and a 64-bit word. The answer is
a line of JSON.
"""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from layout.abi import classes
from layout.api.read import tensor_at
from layout.api.targets import source_of
from layout.decode.columns import gather_with
from layout.decode.objects import decode_tensor
from layout.decode.snapshot import Region
from layout.decode.walker import Walker
from layout.errors import LayoutError, MemoryFault
from layout.render.one_line import one_line
from layout.render.places import sentences
from layout.render.terminal import printable
from layout.rules import words
from layout.scanning.contents import HeapContents
from layout.scanning.inventory import Inventory
from layout.scanning.places import places
from layout.scanning.vtables import TargetSource
from layout.sources.core_file import CoreFile
from layout.sources.process import Process
from layout.sources.safe_reads import through_descriptor


class OpenMemory:
    """A stopped process's memory, through the /proc/PID/mem that gdb has opened."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.gather = gather_with(self.read)

    def read(self, address: int, size: int) -> bytes:
        data = through_descriptor(self._descriptor, address, size)
        if data is None:
            raise MemoryFault(f"cannot read {size} bytes at {address:#x}", address)
        return data


def tensor(source: TargetSource, address: int) -> str:
    if not source.is_a(source.word(address), classes.TENSOR):
        raise LayoutError("no TensorImpl is there")
    snapshot = decode_tensor(source, address)
    return _with_problems(one_line(snapshot), snapshot.problems)


def sym_int(source: TargetSource, word: int) -> str:
    walker, word = Walker(source), words.signed(word)
    value = walker.sym_int(Region("SymInt", "", 0, b""), "data_", word)
    nodes = [f", in the node at {node.address:#x}" for node in walker.regions.values()]
    return _with_problems(f"{value}{''.join(nodes)}", tuple(walker.problems))


def byte_map(source: TargetSource, address: int) -> str:
    return str(tensor_at(source, address))


def whose(source: TargetSource, address: int) -> str:
    said = sentences(address, places(Inventory(HeapContents(source)), address))
    return "\n".join([*said, *(f"note: {note}" for note in source.target.notes)])


_QUESTIONS: dict[str, Callable[[TargetSource, int], str]] = {
    "tensor": tensor,
    "sym_int": sym_int,
    "map": byte_map,
    "whose": whose,
}


def _with_problems(text: str, problems: tuple[str, ...]) -> str:
    return "; PROBLEM: ".join([text, *problems[:1]])


def _opened(args: Namespace) -> TargetSource:
    target = CoreFile(args.core) if args.core else Process(args.pid, OpenMemory(args.memory))
    try:
        return source_of(target, args.torch, args.library)
    except LayoutError:
        target.close()
        raise


def main() -> None:
    parser = ArgumentParser()
    for name, type_ in {"core": Path, "library": Path, "pid": int, "memory": int}.items():
        parser.add_argument(f"--{name}", type=type_)
    parser.add_argument("--torch")
    args, source = parser.parse_args(), None
    for line in sys.stdin:
        question, word = line.split()
        if source and question in ("map", "whose"):  # These need the mappings as they are now.
            source.target.close()
            source = None
        try:
            source = source or _opened(args)
            key, text = "text", _QUESTIONS[question](source, int(word))
        except (LayoutError, OSError) as error:
            key, text = "error", str(error)
        print(json.dumps({key: "\n".join(map(printable, text.split("\n")))}), flush=True)


if __name__ == "__main__":
    main()
