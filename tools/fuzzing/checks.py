"""The fuzz targets. Each takes any bytes, as a list of edits to something healthy."""

from __future__ import annotations

import contextlib
import io
import json
import struct
from pathlib import Path

import layout
from layout.cli import run_command
from layout.decode.objects import decode
from layout.decode.source import Source
from layout.errors import MemoryFault
from tools.fuzzing.cores import HEAP, LIBRARY, PAGE, MadeUpProcess

RELEASES = ("1.13", "2.1", "2.9", "2.13", "2.16")
_STRUCTS = ("TensorImpl", "TensorImpl", "TensorImpl", "StorageImpl", "SymInt", "SizesAndStrides")
_EDIT = struct.Struct("<HBB")
_EDGES = (
    0,
    1,
    2,
    5,
    6,
    17,
    300,
    65536,
    2**31,
    2**32 + 1,
    2**57,
    2**60,
    2**63 - 1,
    2**63,
    2**64 - 1,
)


class Subject:
    """A made-up process that has a tensor of each shape that the decoder treats differently."""

    def __init__(self, folder: Path, release: str) -> None:
        self.process = process = MadeUpProcess(folder / release, release)
        self.path = folder / release / "core"
        with layout.Simulator(release) as sim:
            base = sim.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
            tensors = [base, base.transpose(0, 1), sim.tensor([[[[[[[1, 2]]]]]]])]
            tensors += [sim.empty((2, 3), "bfloat16", device="meta"), sim.tensor([True, False])]
            tensors += [sim.empty((sim.symbol("s0", hint=4), 3), device="meta")]
            self.addresses = [process.add(tensor) for tensor in tensors]
        process.add_autograd(self.addresses[0], grad=self.addresses[2])
        process.add_autograd(self.addresses[1], base=self.addresses[0], has_grad_fn=True)
        self.core = process.core()
        self.memory = {
            HEAP: bytes(process.heap),
            LIBRARY: self.core[-len(process.heap) - 3 * PAGE : -len(process.heap)],
        }

    def edited(self, healthy: bytes, edits: bytes, places: list[int]) -> bytes:
        """Each edit puts a byte, a telling number or a pointer at one of the `places`."""
        data = bytearray(healthy)
        vptrs = [*self.process.vptrs.values()]
        for place, kind, n in _EDIT.iter_unpack(edits[: len(edits) // 4 * 4]):
            at, pointer = places[place % len(places)], HEAP + 16 * n
            if kind % 2:
                data[at + kind // 2 % 8] = n
            else:
                edge = _EDGES[n % len(_EDGES)]
                choices = (edge, edge, pointer, 0b101 << 61 | pointer, vptrs[n % len(vptrs)])
                data[at : at + 8] = choices[kind // 2 % len(choices)].to_bytes(8, "little")
        return bytes(data)


class Checks:
    def __init__(self, folder: Path) -> None:
        self.subjects = [Subject(folder, release) for release in RELEASES]

    def decoder(self, data: bytes) -> None:
        """Whatever the bytes, there is a snapshot, and it prints safely."""
        release, which, kind = data[:3].ljust(3, b"\0")
        subject = self.subjects[release % len(self.subjects)]
        heap = subject.memory[HEAP]
        memory = subject.memory | {HEAP: subject.edited(heap, data[3:], [*range(0, len(heap), 8)])}

        def read(address: int, size: int) -> bytes:
            for start, block in memory.items():
                if start <= address and address + size <= start + len(block):
                    return block[address - start : address - start + size]
            raise MemoryFault("unreadable", address)

        address = subject.addresses[which % len(subject.addresses)]
        source = Source(subject.process.release, read)
        snapshot = decode(source, _STRUCTS[kind % len(_STRUCTS)], address)
        json.dumps(snapshot.to_dict())
        if kind >= 192:  # Printing takes much longer than decoding.
            _assert_safe(str(snapshot))

    def core(self, data: bytes) -> None:
        """Whatever the file, the commands end with a report or with a message."""
        release, command, where, cut = data[:4].ljust(4, b"\0")
        subject = self.subjects[release % len(self.subjects)]
        healthy, heap = subject.core, len(subject.core) - len(subject.memory[HEAP])
        library = heap - 3 * PAGE
        places = [
            [*range(heap, len(healthy), 8)],
            [*range(heap, len(healthy), 8)],
            [*range(0, library - 8, 4)],
            [*range(library, library + 640, 8), *range(library + PAGE, library + PAGE + 720, 8)],
        ][where % 4]
        core = subject.edited(healthy, data[4:], places)
        subject.path.write_bytes(core[: len(core) * (cut - 199) // 57] if cut >= 200 else core)
        read = ["read", hex(subject.addresses[command // 8 % len(subject.addresses)])]
        argv = [
            ["scan"],
            ["scan", "--all"],
            ["scan", "--json"],
            read,
            [*read, "--json"],
            [*read, "--brief"],
            ["read", hex(HEAP + 4 * where)],
            [*read, "--save", str(subject.path.with_name("values.npy"))],
        ][command % 8]
        out = io.StringIO()
        with contextlib.redirect_stdout(out):
            # Not through main(), which would turn a stray ValueError into a message.
            try:
                run_command([*argv, "--core", str(subject.path)])
            except layout.LayoutError:
                return
        _assert_safe(out.getvalue())
        if "--json" in argv:
            json.loads(out.getvalue(), parse_constant=_not_json)


def _assert_safe(text: str) -> None:
    assert text.replace("\n", "").isprintable(), text


def _not_json(constant: str) -> None:
    raise AssertionError(f"{constant} is not JSON")
